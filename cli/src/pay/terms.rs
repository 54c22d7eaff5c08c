//! The flags that `pay` and `quote` share, and the order that they make.

use ilp_stream_tokio::{Asset, Client, Goal, Order, RateFloor, Ratio, ReceiptKey};

use crate::{
    amount::Amount,
    destination::{Destination, DestinationArgs, Receiver},
    failure::Failure,
    input,
    link::LinkArgs,
    output::Output,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    goal: GoalArgs,
    #[command(flatten)]
    destination: DestinationArgs,
    /// The asset that the receiver must have, as Open Payments gives it. With another, no money moves
    #[arg(long, value_name = "CODE:SCALE", value_parser = input::asset)]
    receiver_asset: Option<Asset>,
    /// Ask the receiver for signed receipts, and verify the last. Needs SPSP
    #[arg(long)]
    pub(super) receipts: bool,
    /// Send no more than this in all, in our asset, whatever the rate floor allows
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    max_send: Option<Amount>,
    /// Have no more than this in flight, in our asset. It bounds what a kill leaves in doubt
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    max_in_flight: Option<Amount>,
    /// Text for the receiver, of at most 2,048 bytes. It rides on the first packet with money
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = memo)]
    memo: Option<String>,
    #[command(flatten)]
    floor: FloorArgs,
    /// How far below par or --price the rate may be, as 0.01 or 1%
    #[arg(long, value_name = "F", default_value = "0.01", value_parser = input::share)]
    #[arg(help_heading = "Exchange rate")]
    slippage: Ratio,
    #[command(flatten)]
    link: LinkArgs,
    #[arg(skip)]
    skips_probes: bool,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct GoalArgs {
    /// Send exactly this: base units (1250), or a decimal with our asset's code (12.50USD)
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    send: Option<Amount>,
    /// Deliver this, in the receiver's asset
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    deliver: Option<Amount>,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct FloorArgs {
    /// What one whole unit of our asset is worth in the receiver's
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    price: Option<Ratio>,
    /// The fewest of the receiver's base units for each of ours. No slippage applies
    #[arg(long, value_name = "F", value_parser = input::positive_ratio)]
    #[arg(help_heading = "Exchange rate")]
    min_rate: Option<Ratio>,
    /// Accept whatever rate the path gives
    #[arg(long, help_heading = "Exchange rate")]
    any_rate: bool,
}

fn memo(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= Order::MAX_APPLICATION_DATA_LEN;
    fits.then(|| text.to_owned()).ok_or("a memo has at most 2,048 bytes")
}

/// Everything that comes before money moves.
pub(super) struct Prepared {
    pub(super) client: Client,
    pub(super) receiver: Receiver,
    pub(super) goal: Goal,
    pub(super) order: Order,
}

impl Args {
    /// Fails unless the floor is known before the receiver has answered.
    ///
    /// A packet's minimum names no asset, so a receiver takes it in whichever it has. An asset that
    /// was asked for can therefore be checked only by an answer that comes before the money.
    pub(super) fn without_probes(self, output: Output) -> Result<Self, Failure> {
        if self.receiver_asset.is_some() {
            output.note("note: --receiver-asset is checked before money moves, so this probes despite --no-probe");
            return Ok(self);
        }
        if matches!(self.floor.floor(), RateFloor::Par | RateFloor::Price(_)) {
            return Err(Failure::usage("--no-probe needs a floor that is known before any answer")
                .hint("give --min-rate or --any-rate, or leave out --no-probe"));
        }
        Ok(Self { skips_probes: true, ..self })
    }

    /// What a journal knows the payee by. Credentials from a pointer differ with each query.
    pub(super) fn destination_name(&self) -> Result<String, Failure> {
        Ok(match self.destination.parse()? {
            Destination::Spsp { pointer, .. } => pointer.url().to_owned(),
            Destination::Known(credentials) => credentials.address().to_string(),
        })
    }

    /// The goal in base units, unless that takes the receiver's asset and it is not given.
    pub(super) fn goal(
        &self,
        ours: &Asset,
        theirs: Option<&Asset>,
    ) -> Result<Option<Goal>, Failure> {
        Ok(match (self.amount()?, self.receiver_asset.as_ref().or(theirs)) {
            (amount, _) if self.goal.send.is_some() => {
                Some(Goal::Send(amount.in_base_units(ours)?))
            }
            (Amount::BaseUnits(units), _) => Some(Goal::Deliver(*units)),
            (amount, Some(theirs)) => Some(Goal::Deliver(amount.in_base_units(theirs)?)),
            (_, None) => None,
        })
    }

    fn amount(&self) -> Result<&Amount, Failure> {
        let amount = self.goal.send.as_ref().or(self.goal.deliver.as_ref());
        let amount = amount.filter(|amount| !amount.is_zero());
        amount.ok_or_else(|| Failure::usage("the amount must be more than zero"))
    }

    pub(super) async fn prepare(&self, receipts: Option<&ReceiptKey>) -> Result<Prepared, Failure> {
        let (destination, amount) = (self.destination.parse()?, self.amount()?);
        if [&self.max_send, &self.max_in_flight].into_iter().flatten().any(Amount::is_zero) {
            return Err(Failure::usage("--max-send and --max-in-flight must be more than zero"));
        }
        let receiver = destination.resolve(&self.link, receipts).await?;
        let config = self.destination.config();
        let client = self.link.open(config.clone()).await?.client;
        let [max_send, max_in_flight] = [&self.max_send, &self.max_in_flight]
            .map(|cap| cap.as_ref().map_or(Ok(u64::MAX), |cap| cap.in_base_units(client.asset())));

        let mut receiver_asset = self.receiver_asset.clone();
        let goal = match self.goal(client.asset(), None)? {
            Some(goal) => goal,
            None => {
                let inquiry = Order::deliver(1).rate_floor(RateFloor::Probed);
                let quote = client.quote(&receiver.credentials, inquiry).await?;
                let asset = quote.receiver_asset().ok_or_else(|| {
                    Failure::new("the receiver did not name its asset")
                        .hint("give --receiver-asset CODE:SCALE, or --deliver in its base units")
                })?;
                Goal::Deliver(amount.in_base_units(receiver_asset.insert(asset.clone()))?)
            }
        };
        let mut order = Order::from(goal).rate_floor(self.floor.floor()).slippage(self.slippage);
        order = order.max_send(max_send?).application_data(self.memo.clone().unwrap_or_default());
        let client = client.with_config(config.max_amount_in_flight(max_in_flight?));
        if let Some(asset) = receiver_asset {
            // It was asked for, or the amount was read in it, so no other will do.
            order = order.receiver_asset(asset);
        }
        let order = if self.skips_probes { order.no_probe() } else { order };
        Ok(Prepared { client, receiver, goal, order })
    }
}

impl FloorArgs {
    fn floor(&self) -> RateFloor {
        let given = self.price.map(RateFloor::Price).or(self.min_rate.map(RateFloor::Exact));
        given.unwrap_or(if self.any_rate { RateFloor::Any } else { RateFloor::Par })
    }
}
