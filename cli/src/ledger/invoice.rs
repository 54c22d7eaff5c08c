//! `ilp-stream invoice`: creates a limit on a tag, or shows, cancels or waits for one.

use std::time::Duration;

use ilp_stream_ledger::{ErrorKind, Invoice, InvoiceStatus, Ledger, Terms};
use ilp_stream_tokio::{Asset, Ratio};
use serde_json::{Value, json};

use super::{LedgerArg, cannot_use, text::quoted};
use crate::{
    amount::{Amount, real_units},
    failure::Failure,
    input,
    output::Output,
};

pub(crate) const EXAMPLES: &str = "\
Examples:
  ilp-stream invoice order-17 --ledger books.db --amount 12.50USD --asset USD:9 --expires-in 900
  ilp-stream invoice order-17 --ledger books.db
  ilp-stream invoice order-17 --ledger books.db --wait --timeout 900
  ilp-stream invoice order-17 --ledger books.db --cancel";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The invoice's name, such as an order number. Payers give it as the path of your SPSP URL
    #[arg(value_parser = tag)]
    tag: String,
    /// A SQLite file or a postgres:// URL
    #[arg(long, value_name = "PATH_OR_URL", env = "ILP_STREAM_LEDGER", hide_env_values = true)]
    ledger: LedgerArg,
    /// Create the invoice, for this much. Without it, the invoice is shown
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true, requires = "asset")]
    amount: Option<Amount>,
    /// The asset of the receiver's link, as `receive` prints it
    #[arg(long, value_name = "CODE:SCALE", value_parser = input::asset, requires = "amount")]
    asset: Option<Asset>,
    /// How long it stays open [default: for ever]
    #[arg(long, value_name = "SECONDS", value_parser = input::positive_seconds)]
    #[arg(requires = "amount", allow_negative_numbers = true)]
    expires_in: Option<Duration>,
    /// The share of the amount by which the last packet may pass it [default: 0.01]
    #[arg(long, value_name = "F", value_parser = input::share)]
    #[arg(requires = "amount", allow_negative_numbers = true)]
    tolerance: Option<Ratio>,
    /// Close it for good, unless it is paid
    #[arg(long, conflicts_with_all = ["amount", "wait"])]
    cancel: bool,
    /// Wait until it is no longer open, and exit with 0 only if it is paid
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = input::positive_seconds)]
    #[arg(requires = "wait", allow_negative_numbers = true)]
    timeout: Option<Duration>,
}

/// What is pasted around a tag would make an invoice that nobody's pointer names.
fn tag(text: &str) -> Result<String, &'static str> {
    match input::trim(text) {
        "" => Err("expected a tag"),
        tag if tag.len() > Invoice::MAX_TAG_LEN => Err("a tag has at most 256 bytes"),
        tag if tag.contains(char::is_control) => Err("a tag cannot have control characters"),
        tag if tag.starts_with('/') || tag.ends_with('/') => {
            Err("leave out the outer slashes, as SPSP does when it takes a tag from a path")
        }
        tag => Ok(tag.into()),
    }
}

impl Args {
    fn terms(&self) -> Result<Option<Terms>, Failure> {
        let (Some(amount), Some(asset)) = (&self.amount, &self.asset) else { return Ok(None) };
        if amount.is_zero() {
            return Err(Failure::usage("an invoice needs an amount above zero"));
        }
        if matches!(&*self.tag, "." | "..") {
            return Err(Failure::usage("no path can name the tag . or .., so choose another"));
        }
        let terms = Terms::new(amount.in_base_units(asset)?, asset.clone());
        let terms = self.tolerance.into_iter().fold(terms, Terms::tolerance);
        Ok(Some(self.expires_in.into_iter().fold(terms, Terms::expires_in)))
    }
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let (terms, ledger) = (args.terms()?, args.ledger.open().await?);
    let found = match terms {
        Some(terms) => ledger.create_invoice(&args.tag, &terms).await.map(Some),
        None if args.cancel => match ledger.cancel_invoice(&args.tag).await {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(Failure::new(error)),
            cancelled => cancelled,
        },
        None => ledger.invoice(&args.tag).await,
    };
    let mut invoice =
        found.map_err(|error| cannot_use(ledger.location(), &error))?.ok_or_else(|| {
            Failure::new(format_args!("the tag {} has no invoice", quoted(&args.tag)))
                .hint("create one with --amount and --asset")
        })?;
    output.row("tag", quoted(&invoice.tag));
    invoice.path().into_iter().for_each(|path| output.row("path", path));
    if args.wait {
        invoice = wait(&ledger, &invoice.tag, args.timeout).await?.unwrap_or(invoice);
    }
    show(&invoice, output);
    let fields = invoice_json(&invoice);
    match invoice.status {
        InvoiceStatus::Open if args.wait => {
            Err(Failure::new("the invoice is still open").retryable(true).fields(fields))
        }
        status if args.wait && status != InvoiceStatus::Paid => {
            Err(Failure::new(format_args!("the invoice is {status}, and not paid")).fields(fields))
        }
        _ => {
            output.event("done", fields);
            Ok(())
        }
    }
}

/// Gives the invoice as it stands when the wait ends.
async fn wait(
    ledger: &Ledger,
    tag: &str,
    timeout: Option<Duration>,
) -> Result<Option<Invoice>, Failure> {
    let waiting = ledger.wait_for_invoice(tag);
    let found = match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), waiting).await {
        Ok(found) => found,
        Err(_) => ledger.invoice(tag).await,
    };
    found.map_err(|error| cannot_use(ledger.location(), &error))
}

fn show(invoice: &Invoice, output: Output) {
    let Invoice { asset, .. } = invoice;
    output.row("status", invoice.status);
    output.row("amount", real_units(invoice.amount, asset));
    output.row("tolerance", real_units(invoice.tolerance, asset));
    output.row("received", real_units(invoice.received, asset));
    invoice.expires_at.into_iter().for_each(|expiry| output.row("expires", expiry));
    invoice.paid_at.into_iter().for_each(|at| output.row("paid", at));
}

pub(super) fn invoice_json(invoice: &Invoice) -> Value {
    json!({
        "tag": invoice.tag,
        "status": invoice.status.to_string(),
        "amount": invoice.amount.to_string(),
        "received": invoice.received.to_string(),
        "tolerance": invoice.tolerance.to_string(),
        "asset": invoice.asset.code(),
        "scale": invoice.asset.scale(),
        "created_at": invoice.created_at.to_string(),
        "expires_at": invoice.expires_at.map(|expiry| expiry.to_string()),
        "paid_at": invoice.paid_at.map(|at| at.to_string()),
        "path": invoice.path(),
    })
}
