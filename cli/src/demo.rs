//! `demo`: a connector, a receiver and a sender in one process, talking over loopback sockets.

use std::{net::Ipv4Addr, time::Duration};

use ilp_stream_tokio::{
    Asset, Client, Config, CredentialOptions, Credentials, Goal, Order, RateFloor, Ratio, Server,
    Totals, rng, sans_io::rand_core::Rng,
};

use crate::{
    amount::{Amount, real_units},
    failure::Failure,
    input,
    link::{self, LinkArgs},
    net::{self, Network},
    output::Output,
    pay,
    signals::Signals,
};

const DATA_LEN: usize = 1 << 20;
/// Euros for a dollar.
const PRICE: Ratio = Ratio::percent(92);
const DELAY: Duration = Duration::from_millis(20);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to pay, in USD at scale 9. Each cent takes a packet
    #[arg(long, value_name = "AMOUNT", default_value = "12.50USD")]
    send: Amount,
}

pub(crate) async fn run(args: Args, output: Output) -> Result<(), Failure> {
    let (usd, eur) = (Asset::new("USD", 9), Asset::new("EUR", 6));
    let goal = Goal::Send(args.send.in_base_units(&usd)?);
    let mut signals = Signals::catch()?;
    let network = start_network(&usd, &eur).await?;
    let (alice, bob) = (join(&network, "alice").await?, join(&network, "bob").await?);
    let server = bob.server().config(Config::new().receive_max(u64::MAX)).listen()?;
    output.row("network", network.url());
    output.row(
        "path",
        format_args!("{PRICE} EUR per USD less 0.5%, a cent a packet, {DELAY:?} each way"),
    );
    output.row("from", format_args!("{} in {usd}", alice.address()));
    output.row("to", format_args!("{} in {eur}", bob.address()));
    output.line("");

    let credentials = server.credentials(&CredentialOptions::new())?;
    let echo = async { tokio::try_join!(send_data(&alice, &credentials), echo_data(&server)) };
    let (bytes_sent, bytes_received) =
        signals.or_interrupted(echo).await.map_err(|failure| failure.totals(Totals::default()))?;

    let credentials = server.credentials(&CredentialOptions::new())?;
    let order = Order::from(goal).rate_floor(RateFloor::Price(PRICE));
    let mut outcome =
        pay::watch(alice.pay(&credentials, order), goal, alice.asset(), &mut signals, output).await;
    output.line("The sender");
    let mut fields = outcome.summarize(output);
    outcome.check(&fields)?;
    output.row("data", format_args!("{bytes_sent} bytes sent, and echoed back intact"));

    let (totals, receiver, books) = (outcome.totals, server.close().await, network.books());
    link::close(&alice).await;
    output.line("");
    output.line("The receiver");
    let received = real_units(receiver.received, &eur);
    output.row("received", format_args!("{received} in {} packets", receiver.packets));
    output.row("data", format_args!("{bytes_received} bytes"));
    output.line("");
    fields["received"] = receiver.received.to_string().into();
    fields["packets"] = receiver.packets.into();
    fields["bytes"] = bytes_received.into();

    let ends = (totals.sent.into(), totals.delivered.into(), receiver.received, bytes_sent);
    if ends != (books.sent, books.delivered, books.delivered, bytes_received) {
        let mismatch = format_args!("the totals do not match; the connector has {books:?}");
        return Err(Failure::new(mismatch).fields(fields));
    }
    output.line("The totals of the sender, the connector and the receiver match.");
    output.event("done", fields);
    Ok(())
}

async fn start_network(usd: &Asset, eur: &Asset) -> Result<Network, Failure> {
    Network::start(&net::Args {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        address: input::address("test.demo").map_err(Failure::new)?,
        asset: usd.clone(),
        accounts: vec![net::Account { token: "bob".into(), asset: eur.clone(), price: PRICE }],
        rate: input::ratio("0.995").map_err(Failure::new)?,
        max_packet: Some("0.01USD".parse().map_err(Failure::new)?),
        delay: DELAY,
        faults: net::FaultArgs::default(),
    })
    .await
}

async fn join(network: &Network, token: &str) -> Result<Client, Failure> {
    let (link, token) = (network.url().parse().ok(), token.parse().ok());
    Ok(LinkArgs { link, token, ..LinkArgs::default() }.open(Config::new()).await?.client)
}

/// Sends random bytes, checks their echo, and gives their number.
async fn send_data(client: &Client, credentials: &Credentials) -> Result<usize, Failure> {
    let mut data = vec![0; DATA_LEN];
    rng().fill_bytes(&mut data);
    let connection = client.open_connection(credentials).await?;
    let stream = connection.open_stream().await?;
    let read_echo = async {
        let (mut echo, mut filled) = (vec![0; DATA_LEN], 0);
        while filled < DATA_LEN {
            match stream.read(&mut echo[filled..]).await? {
                0 => break,
                len => filled += len,
            }
        }
        Ok(echo)
    };
    let ((), echo) = tokio::try_join!(stream.write_all(&data), read_echo)?;
    connection.close().await?;
    if echo == data { Ok(data.len()) } else { Err(Failure::new("the echo differs from the data")) }
}

/// Echoes one stream, and gives the number of its bytes.
async fn echo_data(server: &Server) -> Result<usize, Failure> {
    let left = || Failure::new("the sender left before it opened a stream");
    let stream = server.accept().await.ok_or_else(left)?.accept_stream().await.ok_or_else(left)?;
    let (mut buffer, mut total) = (vec![0; 1 << 16], 0);
    loop {
        match stream.read(&mut buffer).await? {
            0 => return Ok(total),
            len => {
                stream.write_all(&buffer[..len]).await?;
                total += len;
            }
        }
    }
}
