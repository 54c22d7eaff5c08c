//! Stands between a client and its link, and notes what the link says of each Prepare.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::future::poll_immediate;
use ilp_stream_io::{
    Link, Prepare, Reply, condition_of,
    link::{Incoming, Responder, SendError},
};

use super::{
    stage::{Climate, Incident, Sent, Stage},
    transport::Transport,
};
use crate::record::is_replay;

/// The time that a healthy socket may take over all that a BTP link has queued.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// The longest that the Reject of a Prepare without money is kept back, and a moment.
const ANSWER_TIME: Duration = Duration::from_millis(2100);

pub(super) struct Witness<L> {
    pub(super) link: L,
    pub(super) stage: Arc<Stage>,
    pub(super) transport: Transport,
    pub(super) token: Arc<str>,
}

impl<L: Link> Link for Witness<L> {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        let (stage, condition, amount) = (&self.stage, prepare.condition, prepare.amount);
        if amount > 0 {
            let (token, destination) = (self.token.clone(), prepare.destination.clone());
            stage.note_sent(condition, Sent { token, destination, amount });
        }
        let result = self.link.send(prepare).await;
        match &result {
            Ok(Reply::Fulfill(fulfill)) => {
                let is_ours = condition_of(&fulfill.fulfillment) == condition;
                check!(stage, is_ours, "replies: a Prepare of {amount} got another's Fulfill");
            }
            Ok(Reply::Reject(reject)) if is_replay(reject) => note!("a Prepare is a replay"),
            Ok(Reply::Reject(_)) => stage.hold_unpaid(condition),
            Err(error) if error.is_in_doubt() => note!("a Prepare of {amount} is lost: {error}"),
            Err(error) => {
                note!("a Prepare of {amount} is not sent: {error}");
                stage.hold_unpaid(condition);
            }
        }
        result
    }

    async fn ready(&self) {
        let mut ready = pin!(self.link.ready());
        if poll_immediate(&mut ready).await.is_some() {
            return;
        }
        let is_btp = self.transport == Transport::Btp;
        self.stage.count(if is_btp { Incident::BtpFull } else { Incident::HttpFull });
        if is_btp && self.stage.climate != Climate::Rough {
            self.stage.within(DRAIN_TIME, "a wait for room on a link", ready).await;
        } else {
            ready.await;
        }
    }

    fn can_receive(&self) -> bool {
        self.link.can_receive()
    }

    /// Times the answer to a Prepare without money, which waits for no hook.
    async fn receive(&self) -> Option<Incoming> {
        let incoming = self.link.receive().await?;
        if incoming.prepare().amount > 0 || self.stage.climate == Climate::Rough {
            return Some(incoming);
        }
        let (prepare, responder) = incoming.into_parts();
        let (stage, arrived_at) = (self.stage.clone(), self.stage.world.elapsed());
        let mut responder = SilentOnDrop(Some(responder));
        Some(Incoming::new(prepare, move |reply, _| {
            let time = stage.world.elapsed() - arrived_at;
            check!(stage, time <= ANSWER_TIME, "liveness: an answer took {time:?}");
            responder.respond(reply);
        }))
    }

    fn is_up(&self) -> bool {
        self.link.is_up()
    }

    fn may_be_shared(&self) -> bool {
        self.link.may_be_shared()
    }

    fn reconnected(&self, seen: u64) -> impl Future<Output = u64> + Send {
        self.link.reconnected(seen)
    }

    fn flush(&self) -> impl Future<Output = ()> + Send {
        self.link.flush()
    }

    fn close(&self) -> impl Future<Output = ()> + Send {
        self.link.close()
    }
}

/// Passes on a client's choice to give no answer.
struct SilentOnDrop(Option<Responder>);

impl SilentOnDrop {
    fn respond(&mut self, reply: Reply) {
        if let Some(responder) = self.0.take() {
            responder.respond(reply);
        }
    }
}

impl Drop for SilentOnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(ilp_stream_io::link::connector::withhold);
    }
}
