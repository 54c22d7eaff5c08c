//! A server that sells pages and a client that buys them, tested over a lossy path.
//!
//! Run it with `cargo run -p ilp-stream-sim --example pay_per_page`.

use std::{task::Poll, time::Duration};

use ilp_stream_sim::{
    Action, Connector, Direction, Event, Failure, Network, Site,
    stream::{
        self, Config, Connection,
        packet::{ErrorCode, Reject},
    },
};

const PRICE: u64 = 25;
const PAGES: usize = 8;
const PAGE: [u8; 2000] = [b'.'; 2000];

/// Charges for a page, and writes it once it is paid for.
fn sell(connection: &mut Connection, event: stream::Event) -> Result<(), stream::Error> {
    match event {
        stream::Event::StreamOpened(id) => connection.charge(id, PRICE).map(drop),
        stream::Event::CallEnded(call, report) if report.error().is_none() => {
            assert_eq!(connection.write(call.stream(), &PAGE)?, Poll::Ready(PAGE.len()));
            connection.charge(call.stream(), PRICE).map(drop)
        }
        _ => Ok(()),
    }
}

/// Pays for each page when it has read the one before.
fn buy(
    connection: &mut Connection,
    event: stream::Event,
    read: &mut usize,
) -> Result<(), stream::Error> {
    match event {
        stream::Event::Connected => {
            if let Poll::Ready(id) = connection.open_stream()? {
                connection.pay(id, PRICE)?;
            }
        }
        stream::Event::Readable(id) => {
            while let Poll::Ready(len @ 1..) = connection.read(id, &mut [0; PAGE.len()])? {
                *read += len;
                if read.is_multiple_of(PAGE.len()) && *read < PAGES * PAGE.len() {
                    connection.pay(id, PRICE)?;
                }
            }
        }
        _ => {}
    }
    Ok(())
}

fn main() -> Result<(), Failure> {
    for loss_gap in [3, 5, 50] {
        let connector = Connector::new().max_packet(10).delay(Duration::from_millis(20));
        let mut network = Network::builder(1).connector(connector).traced().build();
        network.intercept(move |sighting| match sighting.number() % loss_gap {
            0 => Action::Reject(Reject::new(ErrorCode::T01_PEER_UNREACHABLE, "flaky")),
            _ => Action::Pass,
        });
        network.connect(Config::new());

        let mut read = 0;
        network.run_until(Duration::from_secs(60), |network, event| {
            let Event::Connection(end, event) = event else { return None };
            let acted = match network.site(end) {
                Site::Receiver => sell(network.connection(end), event),
                Site::Clients => buy(network.connection(end), event, &mut read),
            };
            acted.expect("the stream stays open");
            (read == PAGES * PAGE.len()).then_some(())
        })?;

        let paid = network.books(Direction::Forward).delivered;
        assert_eq!(paid, u128::from(PRICE) * PAGES as u128);
        println!(
            "one Prepare in {loss_gap} fails: {PAGES} pages for {paid} in {:?}",
            network.elapsed()
        );
    }
    Ok(())
}
