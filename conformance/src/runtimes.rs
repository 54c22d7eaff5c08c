//! Runs one test on each adapter, and on the simulator.

use std::{sync::Arc, time::Duration};

use ilp_stream_sim::stack::Simulation;
use ilp_stream_tokio::Runtime;

/// Turns a hang into a failure. No test comes near it, even on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(90);

/// Makes four tests of each named `async fn(Arc<dyn Runtime>)`: `name::tokio`, `name::smol`,
/// `name::async_std` and `name::simulated`. Attributes before a name go on all four.
#[macro_export]
macro_rules! on_every_runtime {
    ($($tests:tt)+) => {
        $crate::on_runtimes!([tokio on_tokio smol on_smol async_std on_async_std simulated on_simulator] $($tests)+);
    };
}

/// As [`on_every_runtime`] without the simulator, for a test that needs real sockets or threads.
#[macro_export]
macro_rules! on_every_adapter {
    ($($tests:tt)+) => {
        $crate::on_runtimes!([tokio on_tokio smol on_smol async_std on_async_std] $($tests)+);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! on_runtimes {
    (@one $test:ident $attributes:tt [$($name:ident $run:ident)+]) => {
        mod $test {
            $($crate::on_runtimes!(@test $test $attributes $name $run);)+
        }
    };
    (@test $test:ident [$($attribute:tt)*] $name:ident $run:ident) => {
        #[test]
        $($attribute)*
        fn $name() {
            $crate::$run(super::$test);
        }
    };
    ($runtimes:tt $($(#[$attribute:meta])* $test:ident),+ $(,)?) => {$(
        $crate::on_runtimes!(@one $test [$(#[$attribute])*] $runtimes);
    )+};
}

/// Runs `test` on a new tokio runtime with two worker threads.
pub fn on_tokio(test: impl AsyncFnOnce(Arc<dyn Runtime>)) {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    tokio.unwrap().block_on(async { limited(ilp_stream_tokio::runtime(), test).await });
}

/// Runs `test` on smol.
pub fn on_smol(test: impl AsyncFnOnce(Arc<dyn Runtime>)) {
    smol::block_on(limited(ilp_stream_smol::runtime(), test));
}

/// Runs `test` on async-std.
pub fn on_async_std(test: impl AsyncFnOnce(Arc<dyn Runtime>)) {
    async_std::task::block_on(limited(ilp_stream_async_std::runtime(), test));
}

/// Runs `test` on the simulator, with no faults. Its name picks the seed, and so the schedule.
pub fn on_simulator<F: AsyncFnOnce(Arc<dyn Runtime>)>(test: F) {
    let seed = std::any::type_name::<F>().bytes().map(u64::from).sum();
    let simulation = Simulation::new(seed).run(async |world| {
        let host = world.host("localhost");
        limited(host.runtime(), test).await;
        // As on the other runtimes, a test need not end the relays and peers that it has started.
        host.kill();
    });
    simulation.unwrap();
}

async fn limited(runtime: Arc<dyn Runtime>, test: impl AsyncFnOnce(Arc<dyn Runtime>)) {
    let test = Box::pin(test(runtime.clone()));
    runtime.timeout(TIME_LIMIT, test).await.expect("the test hung");
}
