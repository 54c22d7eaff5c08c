//! Reads what arrives on streams, and sends it back if asked to.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use ilp_stream_tokio::{Connection, Server, Stream};
use tokio::task::JoinSet;

/// A stream's buffer starts small, since most carry only money, and grows while reads fill it.
const FIRST_BUFFER_LEN: usize = 256;
const MAX_BUFFER_LEN: usize = 256 * 1024;

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) echoes: bool,
    pub(super) bytes: Arc<AtomicU64>,
}

impl Reader {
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

    async fn serve_stream(self, stream: Stream) {
        let (mut buffer, mut echoes) = (vec![0; FIRST_BUFFER_LEN], self.echoes);
        while let Ok(len @ 1..) = stream.read(&mut buffer).await {
            self.bytes.fetch_add(len as u64, Relaxed);
            // What has arrived still counts after the peer has stopped reading.
            echoes = echoes && stream.write_all(&buffer[..len]).await.is_ok();
            if len == buffer.len() {
                buffer.resize((len * 4).min(MAX_BUFFER_LEN), 0);
            }
        }
    }
}
