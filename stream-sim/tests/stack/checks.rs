//! What fails a simulation, and what a seed decides.

use std::{
    collections::BTreeSet,
    future::{pending, poll_fn},
    sync::{Arc, Mutex},
    task::Poll,
    time::Duration,
};

use futures_util::future::join_all;
use ilp_stream_sim::stack::{
    Connector, Simulation, World,
    io::{CredentialOptions, Order, ServerSecret},
};

use crate::SECOND;

fn reason(test: impl AsyncFnOnce(World)) -> String {
    Simulation::new(1).run(test).unwrap_err().reason().to_owned()
}

#[test]
fn a_wait_that_nothing_can_end_is_a_hang() {
    assert!(reason(async |_| pending().await).starts_with("hang"));
}

#[test]
fn the_time_limit_ends_a_test_that_is_still_going() {
    let sleep_for = |time| async move |world: World| world.runtime().sleep(time).await;
    assert!(reason(sleep_for(3601 * SECOND)).starts_with("hang"));
    Simulation::new(1).time_limit(Duration::MAX).run(sleep_for(Duration::MAX)).unwrap();
}

#[test]
fn a_task_that_never_waits_is_a_spin_even_beside_a_timer() {
    let reason = reason(async |world| {
        world.start_faults();
        drop(world.host("busy").spawn(poll_fn(|cx| {
            cx.waker().wake_by_ref();
            Poll::<()>::Pending
        })));
        world.runtime().sleep(60 * SECOND).await;
    });
    assert!(reason.starts_with("spin") && reason.contains("busy"), "{reason}");
}

#[test]
fn a_task_that_outlives_the_test_is_named_and_dropped() {
    let held = Arc::new(());
    let reason = reason(async |world| {
        let held = (held.clone(), world.clone());
        drop(world.host("leaky").spawn(async move {
            pending::<()>().await;
            drop(held);
        }));
    });
    assert!(reason.starts_with("task left") && reason.contains("leaky"), "{reason}");
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn a_panic_in_any_task_gives_its_seed_and_the_trace_so_far() {
    let failure = Simulation::new(41).traced().run(async |world| {
        world.runtime().sleep(SECOND).await;
        world.note("about to fail");
        world.host("other").spawn(async { panic!("a planted bug") }).await;
    });
    let failure = failure.unwrap_err();
    assert_eq!((failure.seed(), failure.reason()), (41, "panic: a planted bug"));
    assert_eq!(failure.trace(), ["   1.000000 test: about to fail"]);
}

#[test]
fn the_seed_picks_the_order_of_ready_tasks() {
    let order = |seed| {
        let order = Arc::new(Mutex::new(Vec::new()));
        let run = Simulation::new(seed).run(async |world| {
            let task = |number| {
                let order = order.clone();
                world.host("host").spawn(async move { order.lock().unwrap().push(number) })
            };
            join_all((0..3).map(task)).await;
        });
        run.unwrap();
        order.lock().unwrap().clone()
    };
    assert!((0..100).all(|seed| order(seed) == order(seed)));
    assert_eq!((0..100).map(order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn keys_and_nonces_do_not_follow_the_seed() {
    let run = |to: &mut Option<_>, secret| {
        let run = Simulation::new(5).run(async |world| {
            let connector = Connector::builder().start(world.runtime()).unwrap();
            let bob = connector.client("bob").await.unwrap();
            let server = bob.server().stateless().secret(secret).listen().unwrap();
            let fresh = server.credentials(&CredentialOptions::new()).unwrap();
            let to = to.get_or_insert(fresh.clone());
            connector.client("alice").await.unwrap().pay(to, Order::send(10)).await.unwrap();
            (fresh.secret().to_base64(), connector.transfers()[0].condition)
        });
        run.unwrap()
    };
    // With one secret and one plaintext, only the nonce can make the conditions differ.
    let secret = ServerSecret::new([7; 32]);
    let mut to = None;
    let (first, second) = (run(&mut to, secret.clone()), run(&mut to, secret));
    assert!(first.0 != second.0 && first.1 != second.1);
}
