//! The Prepares that a link has been given and that await a reply.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasherDefault, Hasher},
    mem,
    task::{Poll, Waker},
};

use bytes::Bytes;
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

enum Request {
    Queued(Bytes, Waker),
    Written(Waker),
    Ended(Ending),
}

/// Each id is drawn at random. `ilp-plugin-mini-accounts` copies every reply to all the sockets of
/// a token, and only the id tells ours from another process's. Counters that once met would stay
/// in step, wherever they had started.
#[derive(Default)]
pub(super) struct Requests {
    table: HashMap<u32, Request, BuildHasherDefault<IdHasher>>,
    /// Ids in sending order. Those that were withdrawn are skipped.
    queue: VecDeque<u32>,
    queued_bytes: usize,
}

impl Requests {
    /// Queues `message` under `random_id`, or under the next id that is free.
    pub(super) fn add(
        &mut self,
        random_id: u32,
        mut message: Vec<u8>,
        waker: &Waker,
    ) -> Result<u32, LinkError> {
        if self.table.len().max(self.queue.len()) >= MAX_REQUESTS
            || self.queued_bytes >= MAX_QUEUED_BYTES
        {
            let message = "too many Prepares await a reply on this link";
            return Err(LinkError::new(LinkErrorKind::Unavailable, message));
        }
        let id = self.unused_id(random_id);
        ilpv4_packet::btp::set_request_id(&mut message, id);
        self.queued_bytes += message.len();
        self.table.insert(id, Request::Queued(message.into(), waker.clone()));
        self.queue.push_back(id);
        Ok(id)
    }

    fn unused_id(&self, mut id: u32) -> u32 {
        while self.table.contains_key(&id) {
            id = id.wrapping_add(1);
        }
        id
    }

    pub(super) fn has_room(&self) -> bool {
        self.queued_bytes < READY_BELOW
    }

    /// The next message to write. From here on its money is in doubt until a reply comes.
    pub(super) fn next_to_write(&mut self) -> Option<Bytes> {
        loop {
            let Some(request) = self.table.get_mut(&self.queue.pop_front()?) else { continue };
            if let Request::Queued(message, waker) = request {
                let (message, waker) = (mem::take(message), take(waker));
                *request = Request::Written(waker);
                self.queued_bytes -= message.len();
                return Some(message);
            }
        }
    }

    /// Ends a written request, and gives whom to wake. Any other id is ignored.
    pub(super) fn answer(&mut self, id: u32, ending: Ending) -> Option<Waker> {
        let request = self.table.get_mut(&id)?;
        let Request::Written(waker) = request else { return None };
        let waker = take(waker);
        *request = Request::Ended(ending);
        Some(waker)
    }

    /// Ends every open request, because the socket is gone.
    pub(super) fn fail_all(&mut self, cause: &LinkError) -> Vec<Waker> {
        self.queue.clear();
        self.queued_bytes = 0;
        let fail = |request: &mut Request| {
            let (waker, ending) = match request {
                Request::Queued(_, waker) => (take(waker), Ending::Unsent(cause.clone())),
                Request::Written(waker) => (take(waker), Ending::Lost(cause.clone())),
                Request::Ended(_) => return None,
            };
            *request = Request::Ended(ending);
            Some(waker)
        };
        self.table.values_mut().filter_map(fail).collect()
    }

    /// Takes the ending out of the table, if there is one.
    pub(super) fn poll(&mut self, id: u32, current: &Waker) -> Poll<Ending> {
        if let Some(Request::Queued(_, waker) | Request::Written(waker)) = self.table.get_mut(&id) {
            waker.clone_from(current);
            return Poll::Pending;
        }
        match self.table.remove(&id) {
            Some(Request::Ended(ending)) => Poll::Ready(ending),
            _ => Poll::Ready(Ending::Lost(LinkError::closed())),
        }
    }

    /// Forgets a request. One that is still queued is never written. Gives its waker, to be
    /// dropped outside the lock.
    pub(super) fn withdraw(&mut self, id: u32) -> Option<Waker> {
        match self.table.remove(&id)? {
            Request::Queued(message, waker) => {
                self.queued_bytes -= message.len();
                Some(waker)
            }
            Request::Written(waker) => Some(waker),
            Request::Ended(_) => None,
        }
    }
}

fn take(waker: &mut Waker) -> Waker {
    mem::replace(waker, Waker::noop().clone())
}

/// One multiplication. The keys are our own random numbers, so a peer cannot make them collide.
#[derive(Default)]
struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u32(byte.into()));
    }

    fn write_u32(&mut self, id: u32) {
        self.0 = (self.0 ^ u64::from(id)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(requests: &mut Requests) -> Result<u32, LinkError> {
        requests.add(u32::from_le_bytes(crate::random::bytes()), vec![0; 100], Waker::noop())
    }

    fn failure(requests: &mut Requests, id: u32) -> SendError {
        match requests.poll(id, Waker::noop()).map(|ending| ending.outcome(1)) {
            Poll::Ready(Err(error)) => error,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_cut_leaves_only_written_requests_in_doubt() {
        let mut requests = Requests::default();
        let (written, queued) = (add(&mut requests).unwrap(), add(&mut requests).unwrap());
        requests.next_to_write().unwrap();
        requests.fail_all(&LinkError::new(LinkErrorKind::Disconnected, "cut"));
        assert!(failure(&mut requests, written).is_in_doubt());
        let error = failure(&mut requests, queued);
        assert!(!error.is_in_doubt() && error.is_retryable());
        assert!(requests.table.is_empty() && requests.next_to_write().is_none());
    }

    #[test]
    fn a_withdrawn_request_is_never_written_and_frees_its_place() {
        let mut requests = Requests::default();
        let ids: Vec<_> = (0..MAX_REQUESTS).map(|_| add(&mut requests).unwrap()).collect();
        assert!(add(&mut requests).unwrap_err().is_retryable());
        assert!(!requests.has_room());
        ids.iter().for_each(|&id| drop(requests.withdraw(id)));
        assert!(requests.has_room() && requests.table.is_empty());
        assert_eq!(requests.next_to_write(), None);
        add(&mut requests).unwrap();
    }

    #[test]
    fn an_id_in_use_is_passed_over() {
        let mut requests = Requests::default();
        let used = add(&mut requests).unwrap();
        assert_eq!(requests.unused_id(used), used.wrapping_add(1));
    }
}
