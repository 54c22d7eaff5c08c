//! A payment's report does not wait for its goodbye, and nothing cuts that goodbye off.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_channel::oneshot;
use futures_util::FutureExt;
use ilp_stream_conformance::{on_every_runtime, on_runtimes};
use ilp_stream_tokio::{Config, Link, Order, Server, link::MemoryLink};

use crate::{
    Rt,
    ends::{Ends, credentials},
    faults::tap,
};

on_every_runtime!(
    the_next_sender_to_the_same_credentials_waits_for_the_goodbye,
    closing_the_client_waits_for_the_goodbye,
);
// So short a stall timeout holds only in virtual time.
on_runtimes!([simulated on_simulator] waiting_for_a_goodbye_is_no_stall);

/// A greeting, a probe and the money come before it.
const GOODBYE: usize = 3;
/// Well within the time that a goodbye is waited for.
const MOMENT: Duration = Duration::from_millis(50);

/// Two ends between which the first payment's goodbye is held up.
struct Held {
    ends: Ends,
    server: Server,
    prepares: Arc<AtomicUsize>,
    release: oneshot::Sender<()>,
}

async fn held(runtime: &Rt) -> Held {
    let ((near, far), (release, released)) = (MemoryLink::pair(), oneshot::channel());
    let (prepares, released) = (Arc::new(AtomicUsize::new(0)), released.shared());
    let count = prepares.clone();
    let near = tap(near, move |prepare, link| {
        let hold = (count.fetch_add(1, Ordering::SeqCst) == GOODBYE).then(|| released.clone());
        async move {
            if let Some(hold) = hold {
                hold.await.ok();
            }
            link.send(prepare).await
        }
    });
    let ends = Ends::over(runtime, (near, far)).await;
    let server = ends.open_server().listen().unwrap();
    Held { ends, server, prepares, release }
}

async fn the_next_sender_to_the_same_credentials_waits_for_the_goodbye(runtime: Rt) {
    let Held { ends, server, prepares, release } = held(&runtime).await;
    let to = credentials(&server);
    assert_eq!(ends.alice.pay(&to, Order::send(100)).await.unwrap().totals().sent, 100);
    let second = ends.alice.pay(&to, Order::send(20));
    let mut connecting = pin!(ends.alice.open_connection(&to));
    assert!(runtime.timeout(MOMENT, &mut connecting).await.is_none());
    assert!(prepares.load(Ordering::SeqCst) <= GOODBYE + 1);
    second.cancel();
    assert_eq!(second.await.unwrap_err().totals().unwrap().sent, 0);

    // Another receiver has nothing to wait for.
    ends.alice.pay(&credentials(&server), Order::send(3)).await.unwrap();
    release.send(()).unwrap();
    connecting.await.unwrap().open_stream().await.unwrap().pay(4000).await.unwrap();
    assert_eq!(server.totals().received, 4103);
}

async fn waiting_for_a_goodbye_is_no_stall(runtime: Rt) {
    let Held { ends, server, prepares, release } = held(&runtime).await;
    let to = credentials(&server);
    ends.alice.pay(&to, Order::send(100)).await.unwrap();
    let hasty = ends.alice.with_config(Config::new().stall_timeout(2 * MOMENT));
    let second = hasty.pay(&to, Order::send(20));
    runtime.sleep(4 * MOMENT).await;
    assert!(prepares.load(Ordering::SeqCst) <= GOODBYE + 1);
    release.send(()).unwrap();
    assert_eq!(second.await.unwrap().totals().sent, 20);
}

async fn closing_the_client_waits_for_the_goodbye(runtime: Rt) {
    let Held { ends, server, release, .. } = held(&runtime).await;
    ends.alice.pay(&credentials(&server), Order::send(100)).await.unwrap();
    let connection = server.accept().await.unwrap();
    let mut closing = pin!(ends.alice.close());
    assert!(runtime.timeout(MOMENT, &mut closing).await.is_none());
    release.send(()).unwrap();
    closing.await;
    connection.closed().await.unwrap();
}
