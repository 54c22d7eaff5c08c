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
    pin::pin,
    sync::Arc,
};

pub(crate) use args::Args;
use arrivals::Printer;
use hook::Hook;
use ilp_stream_ledger::Bookkeeper;
use ilp_stream_tokio::{
    Config, CredentialOptions, Credentials, Decline, ServerBuilder, runtime,
    spsp::{CredentialRequest, Refusal, SpspListener, SpspListenerConfig},
};
use memory::MemoryTotals;
use metrics::Metrics;
use monitor::Monitor;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    failure::Failure, ledger::cannot_use, output::Output, signals::Signals, threads::spawning_on,
};

/// Where a receiver listens, by the names that it prints.
type Listeners = Vec<(&'static str, String)>;

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let mut signals = Signals::catch()?;
    let (monitor, listeners) = signals.or_interrupted(listen(&args, output)).await?;
    // Money may be arriving already, so even a failure from here on ends in a safe shutdown.
    let started = announce(&monitor, listeners, &args, output).await;
    shutdown::serve_and_stop(&monitor, started, &args, &mut signals, output).await
}

/// It awaits nothing once the server takes packets, so it can be interrupted.
async fn listen(args: &Args, output: Output) -> Result<(Arc<Monitor>, Listeners), Failure> {
    let (given, retired) = (args.secrets.given()?, args.secrets.retired()?);
    let mut bookkeeper = None;
    if let Some(ledger) = &args.books.ledger {
        let ledger = ledger.open().await?;
        let builder = ledger.bookkeeper().max_batch(args.books.max_batch.into());
        let builder = if args.books.invoices_only { builder.invoices_only() } else { builder };
        let started = spawning_on(args.link.threads().await?, pin!(builder.start())).await;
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
    let builder = if args.stateless { builder.stateless() } else { builder };
    let hook = Arc::new(Hook {
        bookkeeper: bookkeeper.clone(),
        totals: args.stateless.then(MemoryTotals::new),
        metrics: Metrics::new(opened.client.asset()).map_err(Failure::new)?,
        arrivals: Arc::default(),
    });
    let shared = hook.clone();
    let decide = move |ticket| shared.clone().decide(ticket);
    let server = match bookkeeper {
        Some(bookkeeper) => bookkeeper.attach_with(builder, decide).listen()?,
        None => builder.should_fulfill(decide).listen()?,
    };
    let monitor =
        Arc::new(Monitor { client: opened.client, server, hook, is_stopping: false.into() });
    let mut listeners = Listeners::from_iter(opened.listen.map(|it| ("listen", it.to_string())));
    if let Some(listener) = metrics {
        listeners.extend(listener.local_addr().map(|it| ("metrics", it.to_string())));
        tokio::spawn(monitor.clone().serve(listener));
    }
    Ok((monitor, listeners))
}

/// Starts the SPSP listener if there is to be one, prints `ready`, and only then starts the printer.
async fn announce(
    monitor: &Arc<Monitor>,
    mut listeners: Listeners,
    args: &Args,
    output: Output,
) -> Result<(Option<SpspListener>, Printer), Failure> {
    let options = CredentialOptions::new().tag(args.tag.as_deref().unwrap_or_default());
    let (credentials, asset) = (monitor.server.credentials(&options)?, monitor.client.asset());
    let mut spsp = None;
    if let Some(address) = args.spsp {
        let listener = spsp.insert(open_spsp(monitor.clone(), address, args).await?);
        listeners.insert(0, ("spsp", listener.url().into()));
    }
    let (address, secret) = (credentials.address().as_str(), credentials.secret().to_base64());
    let mut fields = json!({
        "address": address, "secret": secret, "asset": asset.code(), "scale": asset.scale(),
    });
    output.row("address", address);
    // A service's stdout is a log, and with SPSP nobody needs the secret from there.
    if spsp.is_none() || io::stdout().is_terminal() {
        output.row("secret", &secret);
    }
    output.row("asset", asset);
    for (name, address) in listeners {
        output.row(name, &address);
        fields[name] = address.into();
    }
    output.event("ready", fields);
    let printer = Printer::start(monitor.hook.arrivals.clone(), asset.clone(), output);
    Ok((spsp, printer.map_err(|why| Failure::new(format_args!("cannot start a thread: {why}")))?))
}

async fn open_spsp(
    monitor: Arc<Monitor>,
    address: SocketAddr,
    args: &Args,
) -> Result<SpspListener, Failure> {
    let (certificate, invoices_only) =
        (args.link.variables().server_tls()?, args.books.invoices_only);
    if certificate.is_none() && !address.ip().is_loopback() {
        tracing::warn!("SPSP carries secrets: end TLS in front, or give --tls-cert");
    }
    let config =
        certificate.into_iter().fold(SpspListenerConfig::new(address), SpspListenerConfig::tls);
    let config = args
        .link
        .variables()
        .keep_alive()?
        .into_iter()
        .fold(config, SpspListenerConfig::keep_alive);
    let issue = move |request| issue(monitor.clone(), invoices_only, request);
    Ok(SpspListener::bind_async(runtime(), config, issue).await?)
}

/// A mistyped tag of an invoice gets no credentials, and with `invoices_only` only a tag whose invoice
/// is open does. Those for doubts are always given.
async fn issue(
    monitor: Arc<Monitor>,
    invoices_only: bool,
    request: CredentialRequest,
) -> Result<Credentials, Refusal> {
    // A ledger that is down takes no money, so it need not hold up a query that it has no say in.
    let has_a_say =
        |it: &&Bookkeeper| !request.is_for_doubts() && (invoices_only || it.is_healthy());
    if let Some(bookkeeper) = monitor.hook.bookkeeper.as_ref().filter(has_a_say) {
        let room = bookkeeper.room(request.tag(), monitor.client.asset()).await;
        let reason = room.map_err(|_| Refusal::Unavailable)?.closed_because();
        if let Some(reason) = reason.filter(|&it| invoices_only || it == Decline::Unknown) {
            return Err(reason.into());
        }
    }
    monitor.server.credentials(&request.options()).map_err(|_| Refusal::UnknownReceiver)
}
