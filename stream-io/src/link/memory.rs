use async_channel::{Receiver, Sender};
use ilpv4_packet::{Prepare, Reply};

use super::{Incoming, Link, LinkError, SendError};

/// The Prepares that may wait for one end to receive them. Past it, `send` waits.
const MAX_INBOX: usize = 1024;

/// One end of a link inside this process, with no sockets, tasks or encoding.
///
/// Closing or dropping either end closes both. Prepares not yet received then get T99.
#[derive(Debug)]
pub struct MemoryLink {
    peer: Sender<Incoming>,
    inbox: Receiver<Incoming>,
}

impl MemoryLink {
    /// Two ends: each receives what the other sends.
    pub fn pair() -> (Self, Self) {
        let (to_left, left) = async_channel::bounded(MAX_INBOX);
        let (to_right, right) = async_channel::bounded(MAX_INBOX);
        (Self { peer: to_right, inbox: left }, Self { peer: to_left, inbox: right })
    }

    fn shut(&self) {
        self.peer.close();
        self.inbox.close();
        while let Ok(incoming) = self.inbox.try_recv() {
            incoming.turn_away();
        }
    }
}

impl Link for MemoryLink {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let (incoming, reply) = Incoming::awaited(prepare);
        self.peer.send(incoming).await.map_err(|_| LinkError::closed().unsent())?;
        Ok(reply.await)
    }

    fn can_receive(&self) -> bool {
        true
    }

    async fn receive(&self) -> Option<Incoming> {
        self.inbox.recv().await.ok()
    }

    async fn close(&self) {
        self.shut();
    }
}

impl Drop for MemoryLink {
    fn drop(&mut self) {
        self.shut();
    }
}
