//! Gives each token an address, and forwards packets between them.

use std::{
    fmt,
    future::pending,
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use ilp_stream_io::{
    Address, ErrorCode, Link, Prepare, Reject, Reply, Runtime, condition_of,
    link::Responder,
    packet::ildcp::{self, Account},
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{
    books::{Ledger, Transfer},
    faults::{Fault, Faults},
    rates::{Denomination, Rates},
    routes::{Attachment, Kind, MAX_CLIENTS, Route, Routes, SocketId},
};
use crate::record::is_replay;

/// The packets that may be under way. One more gets T03.
const MAX_IN_FLIGHT: usize = 4096;
/// The same for one socket, so that it cannot crowd out the rest.
const MAX_IN_FLIGHT_PER_CLIENT: usize = 1024;
/// The longest that a receiver gets to answer, whatever the packet's expiry.
const MAX_HOLD: Duration = Duration::from_secs(120);
/// The most that is taken off an expiry, so that the reply has time to get back.
const EXPIRY_MARGIN: Duration = Duration::from_secs(1);
/// How long past its packet's expiry a lost Fulfill stays lost.
const LOSS_TIME: Duration = Duration::from_secs(60);

/// What outlasts a restart.
pub(super) struct Business {
    pub(super) address: Address,
    pub(super) rates: Rates,
    pub(super) delay: Duration,
    pub(super) faults: Arc<Mutex<Faults>>,
    pub(super) ledger: Mutex<Ledger>,
}

impl Business {
    /// A token has one address, at every login and on all its sockets.
    pub(super) fn account_of(&self, token: &str) -> Account {
        let address = self.address.with_suffix(&hex::encode(&Sha256::digest(token)[..8]));
        let address = address.expect("the builder has left room for the segment");
        Account::new(address, self.rates.asset(self.rates.denomination(token)).clone())
    }
}

pub(super) struct Switch {
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) business: Arc<Business>,
    routes: Mutex<Routes>,
    in_flight: Arc<AtomicUsize>,
    /// Numbers the packets in a trace.
    carried: AtomicU64,
}

impl Switch {
    pub(super) fn new(runtime: Arc<dyn Runtime>, business: Arc<Business>) -> Arc<Self> {
        let (routes, in_flight, carried) = Default::default();
        Arc::new(Self { runtime, business, routes, in_flight, carried })
    }

    /// Routes packets to a link from now on. The future serves it until it closes.
    pub(super) fn admit(
        self: &Arc<Self>,
        token: &str,
        attachment: Attachment,
    ) -> impl Future<Output = ()> + use<> {
        let (account, denomination) =
            (self.business.account_of(token), self.business.rates.denomination(token));
        let segment = account.address().last_segment().as_bytes();
        let socket = self.routes.lock().add(segment, &attachment, denomination);
        let login = socket.map(|socket| Login { switch: self.clone(), account, socket });
        async move {
            match login {
                Some(login) => login.serve(attachment, denomination).await,
                None => tracing::warn!("turned a client away: {MAX_CLIENTS} are logged in"),
            }
        }
    }

    /// A receiver that has left may only be restarting, so its senders are told to keep trying.
    fn route_to(&self, destination: &Address) -> Result<Route, Reject> {
        let segment = destination.segment_after(&self.business.address).unwrap_or_default();
        let routes = self.routes.lock();
        routes.get(segment).ok_or_else(|| match routes.has_departed(segment) {
            true => self.receiver_left(),
            false => self.refuse(ErrorCode::F02_UNREACHABLE, "no client has this address"),
        })
    }

    /// Takes a Prepare there and its reply back, with the delays and faults of the path.
    async fn carry(&self, prepare: Prepare, from: Denomination, sender: &Address) -> Reply {
        let (fault, amount) = (self.business.faults.lock().draw(), prepare.amount);
        let (lifetime, number) = (self.time_left(&prepare), self.carried.fetch_add(1, Relaxed));
        let receiver = prepare.destination.segment_after(&self.business.address);
        note!(
            "#{number} of {amount} with {} bytes, from {} to {}",
            prepare.data.len(),
            Abridged(sender.last_segment().as_bytes()),
            Abridged(receiver.unwrap_or_default()),
        );
        fault.inspect(|fault| note!("FAULT #{number} meets {fault:?}"));
        self.travel().await;
        if fault == Some(Fault::Delay) {
            let delay = self.business.faults.lock().draw_delay(lifetime / 2);
            self.runtime.sleep(delay).await;
        }
        let outcome = match fault {
            Some(Fault::Reject) => Err(self.refuse(ErrorCode::T00_INTERNAL_ERROR, "a test fault")),
            Some(Fault::Drop) => {
                self.runtime.sleep(self.onward_time(&prepare)).await;
                Err(self.timed_out())
            }
            _ => self.forward(prepare, from, fault).await,
        };
        match &outcome {
            Ok(_) => note!("#{number} is fulfilled"),
            Err(reject) => note!("#{number} gets {} {:?}", reject.code(), reject.message()),
        }
        let reply = outcome.unwrap_or_else(|reject| self.book_reject(reject));
        if fault == Some(Fault::LoseFulfill) && amount > 0 && matches!(reply, Reply::Fulfill(_)) {
            self.business.faults.lock().count(Fault::LoseFulfill);
            // A link answers every Prepare in the end, and any other answer would be a lie.
            self.runtime.sleep(lifetime + LOSS_TIME).await;
        }
        self.travel().await;
        self.business.faults.lock().has_paid = amount > 0 && matches!(reply, Reply::Fulfill(_));
        reply
    }

    async fn forward(
        &self,
        prepare: Prepare,
        from: Denomination,
        fault: Option<Fault>,
    ) -> Result<Reply, Reject> {
        let Business { address, rates, ledger, .. } = &*self.business;
        let (route, sent) = (self.route_to(&prepare.destination)?, prepare.amount);
        let amount = (rates.convert(sent, from, route.denomination))
            .map_err(|limit| Reject::from(limit).with_triggered_by(address.clone()))?;
        let amount = if fault == Some(Fault::Skim) { amount / 2 } else { amount };
        let time = self.onward_time(&prepare);
        if time.is_zero() {
            return Err(self.refuse(ErrorCode::R02_INSUFFICIENT_TIMEOUT, "it expires too soon"));
        }
        if route.is_shared() {
            ledger.lock().copied += 1;
        }
        let (sender_expiry, expires_at) =
            (prepare.expires_at, self.runtime.timestamp().saturating_add(time));
        let onward = Prepare { amount, expires_at, ..prepare };
        let reply = self.runtime.timeout(time, route.send(&onward)).await;
        // A process that was held up finds the reply before its timer. By then the sender may have
        // looked in the books and found the packet unpaid.
        let reply = reply.filter(|_| self.runtime.timestamp() < sender_expiry);
        let (condition, destination) = (onward.condition, onward.destination.clone());
        match reply.ok_or_else(|| self.timed_out())? {
            Some(Reply::Fulfill(fulfill)) if condition_of(&fulfill.fulfillment) == condition => {
                ledger.lock().book(Transfer { condition, destination, sent, delivered: amount });
                if fault == Some(Fault::Repeat) && sent > 0 {
                    self.repeat(&route, &onward).await?;
                }
                Ok(fulfill.into())
            }
            Some(Reply::Fulfill(_)) => {
                Err(self.refuse(ErrorCode::F05_WRONG_CONDITION, "the fulfillment was wrong"))
            }
            Some(Reply::Reject(reject)) => Err(reject),
            // No Fulfill can claim the money any more, so the connector has paid nobody.
            None => Err(self.receiver_left()),
        }
    }

    /// Fails with the receiver's Reject, if it knows a copy of the paid `prepare` for a replay.
    async fn repeat(&self, route: &Route, prepare: &Prepare) -> Result<(), Reject> {
        let time = prepare.expires_at.saturating_duration_since(self.runtime.timestamp());
        match self.runtime.timeout(time, route.send(prepare)).await.flatten() {
            Some(Reply::Reject(reject)) if is_replay(&reject) => {
                self.business.faults.lock().count(Fault::Repeat);
                Err(reject)
            }
            _ => Ok(()),
        }
    }

    async fn travel(&self) {
        // Even an empty sleep waits for the timer's next tick.
        if !self.business.delay.is_zero() {
            self.runtime.sleep(self.business.delay.min(MAX_HOLD)).await;
        }
    }

    fn time_left(&self, prepare: &Prepare) -> Duration {
        prepare.expires_at.saturating_duration_since(self.runtime.timestamp()).min(MAX_HOLD)
    }

    /// The time that the receiver gets.
    fn onward_time(&self, prepare: &Prepare) -> Duration {
        let left = self.time_left(prepare).saturating_sub(self.business.delay);
        left - EXPIRY_MARGIN.min(left / 4)
    }

    fn receiver_left(&self) -> Reject {
        self.refuse(ErrorCode::T01_PEER_UNREACHABLE, "the receiver has left")
    }

    fn timed_out(&self) -> Reject {
        self.refuse(ErrorCode::R00_TRANSFER_TIMED_OUT, "the packet expired")
    }

    fn refuse(&self, code: ErrorCode, message: &'static str) -> Reject {
        Reject::new(code, message).with_triggered_by(self.business.address.clone())
    }

    fn book_reject(&self, reject: Reject) -> Reply {
        self.business.ledger.lock().books.rejected += 1;
        reject.into()
    }
}

/// One link's place in the routes, which it leaves on drop.
struct Login {
    switch: Arc<Switch>,
    account: Account,
    socket: SocketId,
}

impl Login {
    async fn serve(self, Attachment { link, kind }: Attachment, denomination: Denomination) {
        let (switch, address) = (&self.switch, self.account.address());
        tracing::info!(%address, "a client logged in");
        note!("{} logs in", Abridged(address.last_segment().as_bytes()));
        let own_in_flight = Arc::default();
        while let Some(incoming) = link.receive().await {
            let (prepare, responder) = incoming.into_parts();
            let places = Place::take(&own_in_flight, MAX_IN_FLIGHT_PER_CLIENT)
                .zip(Place::take(&switch.in_flight, MAX_IN_FLIGHT));
            if ildcp::is_request(&prepare) {
                responder.respond(self.account.to_fulfill().into());
            } else if places.is_none() {
                let busy =
                    switch.refuse(ErrorCode::T03_CONNECTOR_BUSY, "too many packets in flight");
                responder.respond(switch.book_reject(busy));
            } else {
                let (carrier, sender) = (switch.clone(), address.clone());
                let is_in_memory = matches!(kind, Kind::Memory);
                switch.runtime.spawn(Box::pin(async move {
                    let owed = OwedReply { responder: Some(responder), is_in_memory };
                    owed.give(carrier.carry(prepare, denomination, &sender).await);
                    drop(places);
                }));
            }
        }
        // A client that only receives gives nothing to read, and stays for all that.
        if !link.can_receive() {
            pending::<()>().await;
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let address = self.account.address();
        self.switch.routes.lock().remove(address.last_segment().as_bytes(), self.socket);
        tracing::info!(%address, "a client left");
        note!("{} leaves", Abridged(address.last_segment().as_bytes()));
    }
}

/// Gives no answer if it is dropped. A bare responder would reject its packet, which may have been
/// paid by the time that an exit cancels its task.
struct OwedReply {
    responder: Option<Responder>,
    is_in_memory: bool,
}

impl OwedReply {
    fn give(mut self, reply: Reply) {
        if let Some(responder) = self.responder.take() {
            responder.respond(reply);
        }
    }
}

impl Drop for OwedReply {
    fn drop(&mut self) {
        match self.responder.take() {
            // Such a link answers for a responder that has gone, so this one must never go.
            Some(responder) if self.is_in_memory => mem::forget(responder),
            Some(responder) => ilp_stream_io::link::connector::withhold(responder),
            None => {}
        }
    }
}

/// Counts as one packet in flight until it is dropped.
struct Place(Arc<AtomicUsize>);

impl Place {
    fn take(count: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        let place = Self(count.clone());
        (count.fetch_add(1, Relaxed) < limit).then_some(place)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Shows enough of an account's segment to tell it from the others in a trace.
struct Abridged<'a>(&'a [u8]);

impl fmt::Display for Abridged<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0[..self.0.len().min(4)].escape_ascii().fmt(f)
    }
}
