//! Routes incoming Prepares to the connections of one receiver.

mod receipt_book;
mod table;

use alloc::{boxed::Box, sync::Arc};
use core::fmt;

use ilpv4_packet::{Prepare, Reply};
use rand_core::CryptoRng;
use receipt_book::ReceiptBook;
pub use table::ConnectionId;
use table::{Table, TokenKey};

use crate::{
    CloseCode, Config, Connection, Error, Instant, Issuer, Limit, Now,
    capacity::Capacity,
    receive::{Request, check::authenticate},
    refusal::{Refusal, plain_reject},
    wire::{Frame, Keys, Scratch, Sealer, is_query},
};

/// Where a Prepare goes.
#[derive(Debug)]
pub enum Route {
    /// To this connection's [`handle_prepare`](Connection::handle_prepare).
    Existing(ConnectionId),
    /// To this new connection, which the caller keeps and drives until it is finished.
    New(ConnectionId, Box<Connection>),
    /// Nowhere. Send this reply.
    Refused(Reply),
}

/// Authenticates new connections and routes Prepares. The caller owns the connections, so it
/// can drive each on its own task or thread.
pub struct Server {
    config: Config,
    issuer: Issuer,
    table: Table,
    receipt_book: ReceiptBook,
    capacity: Arc<Capacity>,
    /// A connection that has made way, and that the caller is still to hear of.
    evicted: Option<ConnectionId>,
}

impl Server {
    /// A server for the credentials that `issuer` issues.
    pub fn new(config: Config, issuer: Issuer) -> Self {
        let capacity = Capacity::new(config.0.max_memory);
        Self {
            config,
            issuer,
            table: Table::default(),
            receipt_book: ReceiptBook::default(),
            capacity,
            evicted: None,
        }
    }

    /// Issues its credentials.
    pub fn issuer(&self) -> &Issuer {
        &self.issuer
    }

    /// Finds or makes the connection for `prepare`. Nothing is kept for a Prepare that does not
    /// decrypt. `new_rng` must give a generator with a fresh seed each time it is called.
    ///
    /// After a [`Route::New`], call [`poll_evicted`](Self::poll_evicted).
    pub fn route<R: CryptoRng + Send + 'static>(
        &mut self,
        now: Now,
        prepare: &Prepare,
        new_rng: impl FnOnce() -> R,
    ) -> Route {
        let is_closing = self.capacity.is_closing();
        let routed = self.token_key(prepare).and_then(|token| {
            match self.table.hear(now.instant, token) {
                // A copy of a Prepare that awaits its ticket must be answered after it.
                Some((id, activity)) if !is_closing || activity.has_open_tickets() => {
                    Ok(Route::Existing(id))
                }
                _ if is_closing => Err(Refusal::SHUTTING_DOWN),
                _ => self.admit(now, token, prepare, new_rng),
            }
        });
        routed.unwrap_or_else(|refusal| {
            let refusal = if is_closing { Refusal::SHUTTING_DOWN } else { refusal };
            Route::Refused(plain_reject(refusal, Some(self.issuer.account().address())).into())
        })
    }

    /// The idle connection that the last new one has displaced, if the server was full. Prepares
    /// no longer go to it. [`terminate`](Connection::terminate) it with [`Error::IdleTimeout`]:
    /// until it has been polled and has finished, no other connection makes way.
    pub fn poll_evicted(&mut self) -> Option<ConnectionId> {
        self.evicted.take()
    }

    /// Stops routing to a connection: one that is finished, or has handed a Prepare back. Its
    /// credentials then open a new one, with new totals but for those in receipts. It counts towards
    /// [`Config::max_connections`] until it has finished or is dropped.
    pub fn remove(&mut self, id: ConnectionId) {
        if let Some(activity) = self.table.remove(id) {
            self.receipt_book.retire(id.token, activity.has_open_tickets());
        }
    }

    /// The number of connections that it routes to.
    pub fn connection_count(&self) -> usize {
        self.table.len()
    }

    /// The bytes that its connections hold of [`Config::max_memory`].
    pub fn memory_used(&self) -> usize {
        self.capacity.memory_used()
    }

    /// How often it or one of its connections has turned something away at `limit`.
    pub fn refusals(&self, limit: Limit) -> u64 {
        self.capacity.refusals(limit)
    }

    /// Answers every Prepare from now on with T99. Open tickets can still be decided.
    pub fn stop_accepting(&mut self) {
        self.capacity.close();
    }

    /// Makes sure of a place for one more connection.
    fn make_room(&mut self, now: Instant) -> Result<(), Refusal> {
        let (count, max) = (self.capacity.connections(), self.config.0.max_connections);
        if count.max(self.table.len()) < max {
            return Ok(());
        }
        // An evicted connection counts until it has finished, so the server is one over at most.
        if count <= max
            && self.evicted.is_none()
            && let Some(idle) = self.table.evict(now)
        {
            self.evicted = Some(idle);
            self.receipt_book.retire(idle.token, false);
            self.capacity.count_refusal(Limit::IdleConnections);
            return Ok(());
        }
        self.capacity.count_refusal(Limit::Connections);
        Err(Refusal::for_now("the receiver has too many connections"))
    }

    fn token_key(&self, prepare: &Prepare) -> Result<TokenKey, Refusal> {
        let nonce = self
            .issuer
            .token_text(&prepare.destination)?
            .first_chunk()
            .ok_or(Refusal::UNREADABLE)?;
        let nonce = u128::from_le_bytes(*nonce);
        Ok(((nonce >> 64) as u64, nonce as u64))
    }

    fn admit<R: CryptoRng + Send + 'static>(
        &mut self,
        now: Now,
        token: TokenKey,
        prepare: &Prepare,
        new_rng: impl FnOnce() -> R,
    ) -> Result<Route, Refusal> {
        let grant = self.issuer.redeem(&prepare.destination)?;
        let (keys, mut scratch) = (Keys::boxed(&grant.secret), Scratch::new());
        let packet = authenticate(&keys, now, prepare, &mut scratch)?;
        // The sender's greeting is still to come, and is what must open its connection.
        if is_query(prepare) {
            return Err(Refusal::firm("the receiver keeps no books"));
        }
        let is_goodbye = prepare.amount == 0
            && packet.frames().iter().any(|frame| matches!(frame, Frame::ConnectionClose { .. }));
        let has_expired = grant.options.has_expired(now.wall);
        if is_goodbye || has_expired {
            let (code, message) = if has_expired {
                Error::CredentialsExpired.as_close()
            } else {
                (CloseCode::NO_ERROR, "")
            };
            let mut reply = Request::of(prepare, &packet).reply(
                Err(Refusal::CLOSED),
                Some(self.issuer.account().address()),
                &self.config.0,
            );
            reply.draft.push(Frame::ConnectionClose { code, message });
            let mut sealer = Sealer::new(&grant.secret, new_rng()).with_keys(keys);
            return Ok(Route::Refused(reply.finish(|it| sealer.seal(it, self.config.0.padding))));
        }
        self.make_room(now.instant)?;
        let (lease, activity) = self.capacity.admit();
        let id = self.table.insert(now.instant, token, activity);
        let receipt_totals =
            grant.options.receipts.is_some().then(|| self.receipt_book.open(token));
        let sealer = Sealer::new(&grant.secret, new_rng()).with_keys(keys);
        let connection = Connection::server(
            now,
            self.config.clone(),
            self.issuer.account(),
            grant,
            sealer,
            lease,
            receipt_totals,
        );
        Ok(Route::New(id, Box::new(connection)))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("issuer", &self.issuer)
            .field("connections", &self.table.len())
            .finish_non_exhaustive()
    }
}
