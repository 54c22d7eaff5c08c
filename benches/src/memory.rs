//! Allocations and heap bytes, counted on the calling thread.

use allocation_counter::measure;
use chacha20::ChaCha12Rng;
use ilp_stream_core::rand_core::SeedableRng;

use crate::pair::{Pair, Receiver, Sender, rest, start};

/// The allocations of a money packet in steady state, at the sender and at the receiver.
pub fn allocations_a_packet() -> (f64, f64) {
    const PACKETS: u64 = 2000;
    let mut pair = Pair::new(0, 0);
    // The replay memory reaches its full size first.
    pair.pay(8000);
    let Pair { mut sender, mut receiver, .. } = pair;
    sender.queue(2 * PACKETS);
    let (mut sending, mut receiving) = (0, 0);
    for _ in 0..PACKETS {
        let (mut prepare, mut reply) = (None, None);
        sending += measure(|| prepare = sender.send()).count_total;
        let (id, prepare) = prepare.expect("a Prepare");
        receiving +=
            measure(|| reply = Some(receiver.answer(start(), prepare, ChaCha12Rng::from_rng)))
                .count_total;
        sending += measure(|| sender.land(id, reply.expect("a reply"))).count_total;
    }
    (sending as f64 / PACKETS as f64, receiving as f64 / PACKETS as f64)
}

/// The bytes of an idle connection with one stream that has been paid on, at the server (with
/// its routing table and the caller's) and at the client. The caller's generator is left out.
pub fn idle_core_bytes() -> (i64, i64) {
    const CONNECTIONS: usize = 1000;
    let (mut receiver, mut clients) = (Receiver::new(), Vec::with_capacity(CONNECTIONS));
    let both = measure(|| {
        for _ in 0..CONNECTIONS {
            let mut sender = Sender::connect(&mut receiver, 0);
            sender.queue(1);
            sender.exchange(&mut receiver);
            rest(&mut sender.connection);
            clients.push(Box::new(sender.connection));
        }
        receiver.rest();
    });
    let client = -measure(|| clients.clear()).bytes_current;
    let each = |bytes: i64| bytes / CONNECTIONS as i64 - size_of::<ChaCha12Rng>() as i64;
    (each(both.bytes_current - client), each(client))
}

/// The mean of both ends with their tasks and handles, on a tokio runtime on this thread.
#[cfg(feature = "sockets")]
pub fn idle_driven_bytes(connections: usize) -> i64 {
    use ilp_stream_tokio::CredentialOptions;

    use crate::sockets::{Conditions, client_and_server};

    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let runtime = ilp_stream_tokio::runtime_on(tokio.handle().clone());
    let (client, server) = tokio.block_on(client_and_server(&runtime, Conditions::default()));
    let mut streams = Vec::with_capacity(connections);
    let both = measure(|| {
        tokio.block_on(async {
            for _ in 0..connections {
                let credentials =
                    server.credentials(&CredentialOptions::new()).expect("credentials");
                let near = client
                    .connect(credentials.address().clone(), credentials.secret().clone())
                    .await
                    .expect("a stream");
                near.pay(1000).await.expect("a payment");
                streams.push((
                    near,
                    server.accept().await.expect("a connection").accept_stream().await,
                ));
            }
            runtime.sleep(std::time::Duration::from_secs(6)).await;
        });
    });
    both.bytes_current / (2 * connections) as i64
}
