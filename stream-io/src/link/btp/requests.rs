//! The Prepares that a link has been given and that await a reply.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bytes::Bytes;
use foldhash::fast::FixedState;
use futures_channel::oneshot::Sender;
use ilpv4_packet::Reply;

use crate::link::{LinkError, LinkErrorKind, SendError};

/// The most Prepares that may await a reply. Past it, `send` fails as not sent.
const MAX_REQUESTS: usize = 65_536;

/// `ready` waits while this many bytes of Prepares are queued.
const READY_BELOW: usize = 256 * 1024;

/// The most bytes of queued Prepares. Past it, `send` fails as not sent.
const MAX_QUEUED_BYTES: usize = 12 << 20;

/// What became of a request.
pub(super) enum Ending {
    Reply(Reply),
    /// The peer answered with a BTP Error.
    Error(LinkError),
    /// It was never written.
    Unsent(LinkError),
    /// It was written, and no readable answer will come.
    Lost(LinkError),
}

impl Ending {
    /// What it means for a Prepare of `amount`.
    pub(super) fn outcome(self, amount: u64) -> Result<Reply, SendError> {
        match self {
            Self::Reply(reply) => Ok(reply),
            Self::Error(cause) => Err(cause.unproven(amount)),
            Self::Unsent(cause) => Err(cause.unsent()),
            Self::Lost(cause) => Err(SendError::lost(cause)),
        }
    }
}

pub(super) struct Request {
    /// `None` once it has been written.
    message: Option<Bytes>,
    ending: Sender<Ending>,
}

/// Each id is drawn at random. `ilp-plugin-mini-accounts` copies every reply to all the sockets of
/// a token, and only the id tells ours from another process's. Counters that once met would stay
/// in step, wherever they had started.
#[derive(Default)]
pub(super) struct Requests {
    /// The keys are our own random numbers, so a peer cannot make them collide.
    table: HashMap<u32, Request, FixedState>,
    /// Ids in sending order. Those that were withdrawn are skipped.
    queue: VecDeque<u32>,
    queued_bytes: usize,
}

impl Requests {
    /// Queues `message` under the random `id`, or under the next id that is free.
    pub(super) fn add(
        &mut self,
        mut id: u32,
        mut message: Vec<u8>,
        ending: Sender<Ending>,
    ) -> Result<u32, LinkError> {
        if self.table.len().max(self.queue.len()) >= MAX_REQUESTS
            || self.queued_bytes >= MAX_QUEUED_BYTES
        {
            let message = "too many Prepares await a reply on this link";
            return Err(LinkError::new(LinkErrorKind::Unavailable, message));
        }
        while self.table.contains_key(&id) {
            id = id.wrapping_add(1);
        }
        ilpv4_packet::btp::set_request_id(&mut message, id);
        self.queued_bytes += message.len();
        self.table.insert(id, Request { message: Some(message.into()), ending });
        self.queue.push_back(id);
        Ok(id)
    }

    pub(super) fn has_room(&self) -> bool {
        self.queued_bytes < READY_BELOW
    }

    /// The next message to write. From here on its money is in doubt until a reply comes.
    pub(super) fn next_to_write(&mut self) -> Option<Bytes> {
        loop {
            let request = self.table.get_mut(&self.queue.pop_front()?);
            if let Some(message) = request.and_then(|request| request.message.take()) {
                self.queued_bytes -= message.len();
                return Some(message);
            }
        }
    }

    /// Takes out a request that the peer can have answered. Any other id is ignored.
    pub(super) fn take_written(&mut self, id: u32) -> Option<Sender<Ending>> {
        self.table.get(&id).filter(|request| request.message.is_none())?;
        self.table.remove(&id).map(|request| request.ending)
    }

    /// Takes out a request, to be dropped outside the lock. One that is still queued is never written.
    pub(super) fn withdraw(&mut self, id: u32) -> Option<Request> {
        let request = self.table.remove(&id)?;
        self.queued_bytes -= request.message.as_ref().map_or(0, Bytes::len);
        Some(request)
    }

    /// Ends every request, because the socket is gone. They end in the order of their ids, so that
    /// a simulation repeats.
    pub(super) fn fail_all(self, cause: &LinkError) {
        for Request { message, ending } in BTreeMap::from_iter(self.table).into_values() {
            let fate = if message.is_some() { Ending::Unsent } else { Ending::Lost };
            drop(ending.send(fate(cause.clone())));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_channel::oneshot::{Receiver, channel};

    use super::*;

    fn add(requests: &mut Requests, id: u32) -> Result<(u32, Receiver<Ending>), LinkError> {
        let (sender, ending) = channel();
        Ok((requests.add(id, vec![0; 100], sender)?, ending))
    }

    #[test]
    fn a_cut_leaves_only_written_requests_in_doubt() {
        let mut requests = Requests::default();
        let written_and_queued = [7, 7].map(|id| add(&mut requests, id).unwrap().1);
        requests.next_to_write().unwrap();
        requests.fail_all(&LinkError::new(LinkErrorKind::Disconnected, "cut"));
        let [written, queued] = written_and_queued
            .map(|mut it| it.try_recv().unwrap().unwrap().outcome(1).unwrap_err());
        assert!(written.is_in_doubt() && !queued.is_in_doubt() && queued.is_retryable());
    }

    #[test]
    fn a_withdrawn_request_is_never_written_and_frees_its_place() {
        let mut requests = Requests::default();
        (0..MAX_REQUESTS as u32).for_each(|id| drop(add(&mut requests, id).unwrap()));
        assert!(add(&mut requests, 0).err().unwrap().is_retryable() && !requests.has_room());
        (0..MAX_REQUESTS as u32).for_each(|id| drop(requests.withdraw(id)));
        assert!(requests.has_room() && requests.next_to_write().is_none());
        assert!(add(&mut requests, 0).is_ok());
    }
}
