//! The threads that commands run on.

use std::{env, io, num::NonZero, thread};

use tokio::runtime::{Builder, Runtime};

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

fn address_space_limit() -> Option<u64> {
    #[cfg(target_os = "linux")]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(target_os = "linux"))]
    None
}
