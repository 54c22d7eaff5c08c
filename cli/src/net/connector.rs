//! Gives each token an address, and forwards packets between them.

use std::{
    mem::ManuallyDrop,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ilp_stream_tokio::{
    Address, ErrorCode, Link, Prepare, Reject, Reply, Runtime, condition_of,
    link::{BtpLink, BtpLogin},
    packet::ildcp,
    runtime,
};
use sha2::{Digest, Sha256};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    faults::{Fault, FaultArgs, Faults},
    rates::{Denomination, Rates},
    routes::{MAX_CLIENTS, Route, Routes, SocketId},
};
use crate::failure::Failure;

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
/// A client's address must leave room for STREAM's token.
const MAX_ADDRESS_LEN: usize = 256;

/// What the connector has forwarded.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Books {
    /// Fulfilled packets with money.
    pub(crate) packets: u64,
    /// Rejects of any origin, those of rate probes included.
    pub(crate) rejected: u64,
    pub(crate) sent: u128,
    pub(crate) delivered: u128,
}

pub(super) struct Connector {
    runtime: Arc<dyn Runtime>,
    address: Address,
    rates: Rates,
    delay: Duration,
    faults: Faults,
    routes: Mutex<Routes>,
    room: Arc<Semaphore>,
    books: Mutex<Books>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connector {
    pub(super) fn new(
        address: Address,
        rates: Rates,
        delay: Duration,
        faults: &FaultArgs,
    ) -> Result<Self, Failure> {
        if address.as_bytes().len() > MAX_ADDRESS_LEN {
            return Err(Failure::usage(format_args!("--address is over {MAX_ADDRESS_LEN} bytes")));
        }
        Ok(Self {
            runtime: runtime(),
            address,
            rates,
            delay,
            faults: Faults::new(faults),
            routes: Mutex::default(),
            room: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            books: Mutex::default(),
        })
    }

    pub(super) fn books(&self) -> Books {
        *lock(&self.books)
    }

    /// Serves one socket until it closes.
    pub(super) async fn serve(self: Arc<Self>, link: BtpLink, login: BtpLogin) {
        let denomination = self.rates.denomination(login.expose_token());
        let Some((address, socket)) = self.admit(login.expose_token(), &link, denomination) else {
            return tracing::warn!("turned a client away: {MAX_CLIENTS} are logged in");
        };
        tracing::info!(%address, "a client logged in");
        let account = ildcp::Account::new(address.clone(), self.rates.asset(denomination).clone());
        let own_room = Arc::new(Semaphore::new(MAX_IN_FLIGHT_PER_CLIENT));
        while let Some(incoming) = link.receive().await {
            let (prepare, responder) = incoming.into_parts();
            let places = [&own_room, &self.room].map(|room| room.clone().try_acquire_owned());
            if ildcp::is_request(&prepare) {
                responder.respond(account.to_fulfill().into());
            } else if places.iter().any(Result::is_err) {
                let busy = self.refuse(ErrorCode::T03_CONNECTOR_BUSY, "too many packets in flight");
                responder.respond(self.book_reject(busy));
            } else {
                let connector = self.clone();
                tokio::spawn(async move {
                    // A dropped responder rejects its packet. If an exit cancels this task, the
                    // packet may have been paid.
                    let responder = ManuallyDrop::new(responder);
                    let reply = connector.carry(prepare, denomination).await;
                    ManuallyDrop::into_inner(responder).respond(reply);
                    drop(places);
                });
            }
        }
        lock(&self.routes).remove(address.last_segment().as_bytes(), socket);
        tracing::info!(%address, "a client left");
    }

    /// A token has one address, at every login and on all its sockets.
    fn admit(
        &self,
        token: &str,
        link: &BtpLink,
        denomination: Denomination,
    ) -> Option<(Address, SocketId)> {
        let segment = hex::encode(&Sha256::digest(token)[..8]);
        let address = self.address.with_suffix(&segment).ok()?;
        Some((address, lock(&self.routes).add(segment.as_bytes(), link, denomination)?))
    }

    /// A receiver that has left may only be restarting, so its senders are told to keep trying.
    fn route_to(&self, destination: &Address) -> Result<Route, Reject> {
        let segment = destination.segment_after(&self.address).unwrap_or_default();
        let routes = lock(&self.routes);
        routes.get(segment).ok_or_else(|| match routes.has_departed(segment) {
            true => self.receiver_left(),
            false => self.refuse(ErrorCode::F02_UNREACHABLE, "no client has this address"),
        })
    }

    /// Takes a Prepare there and its reply back, with the delays and faults of the path.
    async fn carry(&self, prepare: Prepare, from: Denomination) -> Reply {
        let (fault, amount) = (self.faults.draw(), prepare.amount);
        let lifetime = self.time_left(&prepare);
        self.travel().await;
        let outcome = match fault {
            Some(Fault::Reject) => Err(self.refuse(ErrorCode::T00_INTERNAL_ERROR, "a test fault")),
            Some(Fault::Drop) => {
                sleep(self.onward_time(&prepare)).await;
                Err(self.timed_out())
            }
            _ => self.forward(prepare, from).await,
        };
        let reply = outcome.unwrap_or_else(|reject| self.book_reject(reject));
        if fault == Some(Fault::LoseFulfill) && amount > 0 && matches!(reply, Reply::Fulfill(_)) {
            // A link answers every Prepare in the end, and any other answer would be a lie.
            sleep(lifetime + LOSS_TIME).await;
        }
        self.travel().await;
        reply
    }

    async fn forward(&self, prepare: Prepare, from: Denomination) -> Result<Reply, Reject> {
        let route = self.route_to(&prepare.destination)?;
        let (sent, condition) = (prepare.amount, prepare.condition);
        let amount = (self.rates.convert(sent, from, route.denomination))
            .map_err(|limit| Reject::from(limit).with_triggered_by(self.address.clone()))?;
        let time = self.onward_time(&prepare);
        if time.is_zero() {
            return Err(self.refuse(ErrorCode::R02_INSUFFICIENT_TIMEOUT, "it expires too soon"));
        }
        let expires_at = self.runtime.timestamp().saturating_add(time);
        let reply = timeout(time, route.send(&Prepare { amount, expires_at, ..prepare })).await;
        match reply.map_err(|_| self.timed_out())? {
            Some(Reply::Fulfill(fulfill)) if condition_of(&fulfill.fulfillment) == condition => {
                let mut books = lock(&self.books);
                books.packets += u64::from(sent > 0);
                books.sent += u128::from(sent);
                books.delivered += u128::from(amount);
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

    async fn travel(&self) {
        // Even an empty sleep waits for the timer's next tick.
        if !self.delay.is_zero() {
            sleep(self.delay.min(MAX_HOLD)).await;
        }
    }

    fn time_left(&self, prepare: &Prepare) -> Duration {
        prepare.expires_at.saturating_duration_since(self.runtime.timestamp()).min(MAX_HOLD)
    }

    /// The time that the receiver gets.
    fn onward_time(&self, prepare: &Prepare) -> Duration {
        let left = self.time_left(prepare).saturating_sub(self.delay);
        left - EXPIRY_MARGIN.min(left / 4)
    }

    fn receiver_left(&self) -> Reject {
        self.refuse(ErrorCode::T01_PEER_UNREACHABLE, "the receiver has left")
    }

    fn timed_out(&self) -> Reject {
        self.refuse(ErrorCode::R00_TRANSFER_TIMED_OUT, "the packet expired")
    }

    fn refuse(&self, code: ErrorCode, message: &'static str) -> Reject {
        Reject::new(code, message).with_triggered_by(self.address.clone())
    }

    fn book_reject(&self, reject: Reject) -> Reply {
        lock(&self.books).rejected += 1;
        reject.into()
    }
}
