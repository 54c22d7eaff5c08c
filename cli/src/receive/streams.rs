//! Reads what arrives on streams, and sends it back if asked to.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use futures_util::FutureExt;
use ilp_stream_tokio::{Connection, Server, Stream};
use tokio::{sync::Semaphore, task::JoinSet};

/// What a stream waits with. Most carry only money, and there may be hundreds of thousands.
const SMALL_BUFFER_LEN: usize = 128;
/// What a stream borrows for as long as it has more to read.
const LARGE_BUFFER_LEN: usize = 64 * 1024;
/// The large buffers together take one part in this many of `--max-memory`. An echo that its peer
/// does not read keeps one, so when none is left the others go on with their small ones.
const MEMORY_DIVISOR: usize = 16;

#[derive(Clone)]
pub(super) struct Reader {
    echoes: bool,
    bytes: Arc<AtomicU64>,
    large_buffers: Arc<Semaphore>,
}

impl Reader {
    /// It adds what it reads to `bytes`.
    pub(super) fn new(echoes: bool, max_memory: usize, bytes: Arc<AtomicU64>) -> Self {
        let large_buffers = Semaphore::new(max_memory / MEMORY_DIVISOR / LARGE_BUFFER_LEN);
        Self { echoes, bytes, large_buffers: Arc::new(large_buffers) }
    }

    /// Serves connections until the server or its link closes. Gives the tasks that remain.
    pub(super) async fn serve(self, server: Server) -> JoinSet<()> {
        let mut connections = JoinSet::new();
        while let Some(connection) = server.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().serve_connection(connection));
        }
        connections
    }

    async fn serve_connection(self, connection: Connection) {
        let mut streams = JoinSet::new();
        while let Some(stream) = connection.accept_stream().await {
            while streams.try_join_next().is_some() {}
            streams.spawn(self.clone().serve_stream(stream));
        }
        while streams.join_next().await.is_some() {}
        let (tag, received) = (connection.tag(), connection.totals().received);
        tracing::info!(?tag, received, "a connection ended");
    }

    async fn serve_stream(mut self, stream: Stream) {
        let (mut small, large_buffers) = ([0; SMALL_BUFFER_LEN], self.large_buffers.clone());
        while let Ok(len @ 1..) = stream.read(&mut small).await {
            self.take(&stream, &small[..len]).await;
            if len == small.len()
                && let Ok(_permit) = large_buffers.try_acquire()
            {
                let mut large = vec![0; LARGE_BUFFER_LEN];
                while let Some(Ok(len @ 1..)) = stream.read(&mut large).now_or_never() {
                    self.take(&stream, &large[..len]).await;
                }
            }
        }
    }

    async fn take(&mut self, stream: &Stream, bytes: &[u8]) {
        self.bytes.fetch_add(bytes.len() as u64, Relaxed);
        // What has arrived still counts after the peer has stopped reading.
        self.echoes = self.echoes && stream.write_all(bytes).await.is_ok();
    }
}
