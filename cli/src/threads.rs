//! The threads that commands run on.

use std::{
    env,
    future::{pending, poll_fn},
    io,
    num::NonZero,
    pin::Pin,
    thread,
};

use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::{OnceCell, oneshot},
};

use crate::failure::Failure;

/// glibc reserves 64 MiB of address space for each thread that allocates. Under `ulimit -v`, a
/// thread for each of many cores would use it all up while holding next to no memory.
const ADDRESS_SPACE_PER_WORKER: u64 = 256 << 20;

/// A worker for each core, or as many as a limit on the address space has room for.
pub(crate) fn start() -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if let Some(bytes) = address_space_limit() {
        let asked = env::var("TOKIO_WORKER_THREADS").ok().and_then(|count| count.parse().ok());
        let wanted = asked.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
        builder.worker_threads((bytes / ADDRESS_SPACE_PER_WORKER).clamp(1, wanted as u64) as usize);
    }
    builder.enable_all().build()
}

/// The one thread for BTP's sockets and for the tasks that their packets pass through.
///
/// It runs tasks in the order in which they are woken, so packets that came together share a commit
/// and a write. A worker would run the socket's task at once after each reply. It is not the
/// command's own thread, which a full stdout may hold up.
pub(crate) async fn for_btp() -> Result<Handle, Failure> {
    static THREAD: OnceCell<Handle> = OnceCell::const_new();
    let start = async || {
        let (sender, started) = oneshot::channel();
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                sender.send(Ok(runtime.handle().clone())).ok();
                runtime.block_on(pending())
            }
            Err(why) => drop(sender.send(Err(why))),
        };
        thread::Builder::new().name("btp".into()).spawn(run)?;
        started.await.map_err(io::Error::other)?
    };
    let thread = THREAD.get_or_try_init(start).await.cloned();
    thread.map_err(|why| Failure::new(format_args!("cannot start a thread: {why}")))
}

/// Awaits `work` here, and has the tasks that it spawns run on `threads`.
pub(crate) async fn spawning_on<F: Future>(threads: Handle, mut work: Pin<&mut F>) -> F::Output {
    poll_fn(|cx| {
        let _context = threads.enter();
        work.as_mut().poll(cx)
    })
    .await
}

fn address_space_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(target_os = "linux"))]
    None
}
