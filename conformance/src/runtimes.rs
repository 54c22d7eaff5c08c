//! Runs one test on each adapter.

use std::{sync::Arc, time::Duration};

use ilp_stream_tokio::Runtime;

/// Turns a hang into a failure. No test comes near it, even on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(90);

/// Makes three tests of each named `async fn(Arc<dyn Runtime>)`: `name::tokio`, `name::smol` and
/// `name::async_std`. Attributes before a name go on all three.
#[macro_export]
macro_rules! on_every_runtime {
    ($($(#[$attribute:meta])* $test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            $(#[$attribute])*
            fn tokio() {
                $crate::on_tokio(super::$test);
            }

            #[test]
            $(#[$attribute])*
            fn smol() {
                $crate::on_smol(super::$test);
            }

            #[test]
            $(#[$attribute])*
            fn async_std() {
                $crate::on_async_std(super::$test);
            }
        }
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

async fn limited(runtime: Arc<dyn Runtime>, test: impl AsyncFnOnce(Arc<dyn Runtime>)) {
    let test = Box::pin(test(runtime.clone()));
    runtime.timeout(TIME_LIMIT, test).await.expect("the test hung");
}
