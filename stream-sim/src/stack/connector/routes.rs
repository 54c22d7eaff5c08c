//! The sockets of each token, which share one address as they do on `ilp-plugin-mini-accounts`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use futures_util::future::select_ok;
use ilp_stream_io::{
    Link, Prepare, Reply,
    link::{BtpLink, SharedLink},
};

use ilp_stream_io::link::connector::copy_replies;

use super::rates::Denomination;

/// The sockets that may be logged in. One more is closed at once.
pub(super) const MAX_CLIENTS: usize = 1024;
/// How many of the accounts that left are remembered, to be answered for with T01 and not F02.
const MAX_DEPARTED: usize = 1024;

/// The connector's end of a client's link.
#[derive(Clone)]
pub(super) struct Attachment {
    pub(super) link: SharedLink,
    pub(super) kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Btp(BtpLink),
    Http,
    Memory,
}

/// Accounts by the segment that follows the connector's address.
#[derive(Default)]
pub(super) struct Routes {
    routes: BTreeMap<Vec<u8>, Route>,
    departed: VecDeque<Vec<u8>>,
    socket_count: usize,
    logins: u64,
}

/// Names one socket of an account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SocketId(u64);

#[derive(Clone)]
pub(super) struct Route {
    /// Never empty. Each packet keeps the sockets that there were when it was routed.
    sockets: Arc<BTreeMap<SocketId, Attachment>>,
    pub(super) denomination: Denomination,
}

impl Routes {
    /// `None` if too many are logged in.
    pub(super) fn add(
        &mut self,
        segment: &[u8],
        attachment: &Attachment,
        denomination: Denomination,
    ) -> Option<SocketId> {
        if self.socket_count >= MAX_CLIENTS {
            return None;
        }
        let route = (self.routes.entry(segment.into()))
            .or_insert_with(|| Route { sockets: Arc::default(), denomination });
        for other in route.sockets.values() {
            if let (Kind::Btp(link), Kind::Btp(other)) = (&attachment.kind, &other.kind) {
                copy_replies(other, link);
                copy_replies(link, other);
            }
        }
        self.socket_count += 1;
        self.logins += 1;
        Arc::make_mut(&mut route.sockets).insert(SocketId(self.logins), attachment.clone());
        Some(SocketId(self.logins))
    }

    pub(super) fn remove(&mut self, segment: &[u8], socket: SocketId) {
        let Some(route) = self.routes.get_mut(segment) else { return };
        self.socket_count -=
            usize::from(Arc::make_mut(&mut route.sockets).remove(&socket).is_some());
        if route.sockets.is_empty() {
            self.routes.remove(segment);
            self.departed.truncate(MAX_DEPARTED - 1);
            self.departed.push_front(segment.into());
        }
    }

    pub(super) fn get(&self, segment: &[u8]) -> Option<Route> {
        self.routes.get(segment).cloned()
    }

    pub(super) fn has_departed(&self, segment: &[u8]) -> bool {
        self.departed.iter().any(|known| known == segment)
    }
}

impl Route {
    pub(super) fn is_shared(&self) -> bool {
        self.sockets.len() > 1
    }

    /// Copies `prepare` to every socket and gives the first reply. A socket that fails does not
    /// speak for the others, so `None` means that no reply can come from any.
    pub(super) async fn send(&self, prepare: &Prepare) -> Option<Reply> {
        let sends = self.sockets.values().map(|Attachment { link, .. }| {
            Box::pin(async {
                link.ready().await;
                link.send(prepare.clone()).await
            })
        });
        select_ok(sends).await.ok().map(|(reply, _others)| reply)
    }
}
