//! `ilp-stream receive`: takes money until a signal, and books it first if there is a ledger.

mod args;
mod arrivals;
mod hook;
mod memory;
mod metrics;
mod monitor;
mod secret;
mod shutdown;
mod streams;

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    sync::Arc,
};

pub(crate) use args::Args;
use arrivals::{Arrivals, Printer};
use hook::{Books, Hook};
use ilp_stream_ledger::Bookkeeper;
use ilp_stream_tokio::{
    Client, Config, CredentialOptions, Credentials, Decline, Server, ServerBuilder, runtime,
    spsp::{CredentialRequest, Refusal, SpspListener, SpspListenerConfig},
};
use monitor::Monitor;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{failure::Failure, ledger::cannot_use, output::Output, signals::Signals};

/// A receiver that is taking packets.
struct Receiver {
    server: Server,
    monitor: Arc<Monitor>,
    arrivals: Arc<Arrivals>,
    /// Started after `ready` is printed, which must come first.
    printer: Option<Printer>,
    listeners: Listeners,
}

struct Listeners {
    link: Option<SocketAddr>,
    spsp: Option<SpspListener>,
    metrics: Option<SocketAddr>,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let mut signals = Signals::catch()?;
    let prepared = signals.or_interrupted(prepare(&args, output)).await?;
    let mut receiver = prepared.listen(&args)?;
    // Money may be arriving already, so even a failure from here on ends in a safe shutdown.
    let served = async {
        let credentials = receiver.open_spsp(&args).await?;
        receiver.announce(&credentials, output);
        let asset = receiver.monitor.client.asset().clone();
        let printer = Printer::start(receiver.arrivals.clone(), asset, output);
        receiver.printer = Some(
            printer
                .map_err(|error| Failure::new(format_args!("cannot start a thread: {error}")))?,
        );
        Ok(())
    };
    let started = served.await;
    receiver.serve_and_stop(started, &args, &mut signals, output).await
}

/// All that can be set up before the first packet is taken.
struct Prepared {
    client: Client,
    builder: ServerBuilder,
    bookkeeper: Option<Bookkeeper>,
    link: Option<SocketAddr>,
    metrics: Option<TcpListener>,
}

async fn prepare(args: &Args, output: Output) -> Result<Prepared, Failure> {
    let (given, retired) = (args.secrets.given()?, args.secrets.retired()?);
    let mut bookkeeper = None;
    if let Some(ledger) = &args.books.ledger {
        let ledger = ledger.open().await?;
        let builder = ledger.bookkeeper().max_batch(args.books.max_batch.into());
        let builder = if args.books.invoices_only { builder.invoices_only() } else { builder };
        let started = builder.start().await;
        bookkeeper = Some(started.map_err(|error| cannot_use(ledger.location(), &error))?);
    }
    let location = bookkeeper.as_ref().map(|bookkeeper| bookkeeper.ledger().location());
    let secret = given.map_or_else(|| args.secrets.stored(location, output), Ok)?;
    let mut metrics = None;
    if let Some(address) = args.metrics {
        metrics = Some(TcpListener::bind(address).await.map_err(|error| {
            Failure::new(format_args!("cannot listen on {address} for --metrics: {error}"))
        })?);
    }
    let opened = args.link.open(Config::new()).await?;
    let link = &args.link;
    let has_login = link.link.as_ref().is_some_and(|url| url.expose().contains('@'));
    if bookkeeper.is_none() {
        output.note("note: this receiver keeps no records; give --ledger to book each packet");
    } else if link.token.is_none()
        && link.jwt_secret.is_none()
        && link.address.is_none()
        && !has_login
    {
        output.note("warning: without --token a restart may change the address, and so void all credentials");
    }
    let builder = opened.client.server().config(args.config(opened.client.asset())?).secret(secret);
    let builder = retired.into_iter().fold(builder, ServerBuilder::retired_secret);
    Ok(Prepared { client: opened.client, builder, bookkeeper, link: opened.listen, metrics })
}

impl Prepared {
    fn listen(self, args: &Args) -> Result<Receiver, Failure> {
        let bookkeeper = self.bookkeeper;
        let builder = if args.stateless { self.builder.stateless() } else { self.builder };
        let books = match &bookkeeper {
            Some(bookkeeper) => Books::Ledger(bookkeeper.clone()),
            None if args.stateless => Books::Memory(Default::default()),
            None => Books::None,
        };
        let (metrics, arrivals) = (Arc::<metrics::Metrics>::default(), Arc::<Arrivals>::default());
        let hook = Arc::new(Hook { books, metrics: metrics.clone(), arrivals: arrivals.clone() });
        let hook = move |ticket| hook.clone().decide(ticket);
        let server = match &bookkeeper {
            Some(bookkeeper) => bookkeeper.attach_with(builder, hook).listen()?,
            None => builder.should_fulfill(hook).listen()?,
        };
        let is_stopping = false.into();
        let monitor = Arc::new(Monitor {
            client: self.client,
            server: server.clone(),
            bookkeeper,
            metrics,
            is_stopping,
        });
        let metrics = self.metrics.and_then(|listener| {
            let address = listener.local_addr().ok();
            tokio::spawn(monitor.clone().serve(listener));
            address
        });
        let listeners = Listeners { link: self.link, spsp: None, metrics };
        Ok(Receiver { server, monitor, arrivals, printer: None, listeners })
    }
}

impl Receiver {
    /// Starts the SPSP listener if there is to be one, and gives the credentials to print.
    async fn open_spsp(&mut self, args: &Args) -> Result<Credentials, Failure> {
        let options = CredentialOptions::new().tag(args.tag.as_deref().unwrap_or_default());
        let credentials = self.server.credentials(&options)?;
        let Some(address) = args.spsp else { return Ok(credentials) };
        let config = match args.link.server_tls()? {
            Some(certificate) => SpspListenerConfig::new(address).tls(certificate),
            None => {
                if !address.ip().is_loopback() {
                    tracing::warn!("SPSP carries secrets: end TLS in front, or give --tls-cert");
                }
                SpspListenerConfig::new(address)
            }
        };
        let config = args.link.keep_alive.into_iter().fold(config, SpspListenerConfig::keep_alive);
        let server = self.server.clone();
        let (books, invoices_only) = (self.monitor.bookkeeper.clone(), args.books.invoices_only);
        let listener = SpspListener::bind_async(runtime(), config, move |request| {
            issue(server.clone(), books.clone(), invoices_only, request)
        });
        self.listeners.spsp = Some(listener.await?);
        Ok(credentials)
    }

    fn announce(&self, credentials: &Credentials, output: Output) {
        let asset = self.server.issuer().account().asset();
        let (address, secret) = (credentials.address().as_str(), credentials.secret().to_base64());
        let mut fields = json!({
            "address": address, "secret": secret, "asset": asset.code(), "scale": asset.scale(),
        });
        output.row("address", address);
        // A service's stdout is a log, and with SPSP nobody needs the secret from there.
        if self.listeners.spsp.is_none() || io::stdout().is_terminal() {
            output.row("secret", &secret);
        }
        output.row("asset", asset);
        let Listeners { link, spsp, metrics } = &self.listeners;
        let listeners = [
            ("spsp", spsp.as_ref().map(|listener| listener.url().to_owned())),
            ("listen", link.map(|address| address.to_string())),
            ("metrics", metrics.map(|address| address.to_string())),
        ];
        for (name, address) in listeners.into_iter().filter_map(|(name, at)| Some((name, at?))) {
            output.row(name, &address);
            fields[name] = address.into();
        }
        output.event("ready", fields);
    }
}

/// A mistyped tag of an invoice gets no credentials, and with `invoices_only` only a tag whose invoice
/// is open does. Those for doubts are always given.
async fn issue(
    server: Server,
    books: Option<Bookkeeper>,
    invoices_only: bool,
    request: CredentialRequest,
) -> Result<Credentials, Refusal> {
    // A ledger that is down takes no money, so it need not hold up a query that it has no say in.
    let has_a_say =
        |it: &Bookkeeper| !request.is_for_doubts() && (invoices_only || it.is_healthy());
    if let Some(bookkeeper) = books.filter(has_a_say) {
        let room = bookkeeper.room(request.tag(), server.issuer().account().asset()).await;
        let reason = room.map_err(|_| Refusal::Unavailable)?.closed_because();
        if let Some(reason) = reason.filter(|&it| invoices_only || it == Decline::Unknown) {
            return Err(reason.into());
        }
    }
    server.credentials(&request.options()).map_err(|_| Refusal::UnknownReceiver)
}
