//! Routes incoming Prepares to the connections of one receiver.

use alloc::{boxed::Box, collections::BTreeMap};
use core::fmt;

use ilpv4_packet::{Prepare, Reply};
use rand_core::CryptoRng;

use crate::{
    CloseCode, Config, Connection, Error, Issuer, Now,
    receive::{Refusal, Request, authenticate, plain_reject},
    wire::{Frame, Keys, Scratch, Sealer},
};

/// Names a connection within its [`Server`]. It is never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    serial: u64,
    token: TokenKey,
}

/// The base64 of a token's random nonce. However the rest of the token is spelt, one set of
/// credentials has one connection and one set of limits.
type TokenKey = (u64, u64);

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
    serials: BTreeMap<TokenKey, u64>,
    next_serial: u64,
    closing: bool,
}

impl Server {
    /// A server for the credentials that `issuer` issues.
    pub fn new(config: Config, issuer: Issuer) -> Self {
        Self { config, issuer, serials: BTreeMap::new(), next_serial: 0, closing: false }
    }

    /// Issues its credentials.
    pub fn issuer(&self) -> &Issuer {
        &self.issuer
    }

    /// Finds or makes the connection for `prepare`. Nothing is kept for a Prepare that does not
    /// decrypt. `new_rng` must give a generator with a fresh seed each time it is called.
    pub fn route<R: CryptoRng + Send + 'static>(
        &mut self,
        now: Now,
        prepare: &Prepare,
        new_rng: impl FnOnce() -> R,
    ) -> Route {
        let routed = self.token_key(prepare).and_then(|token| match self.serials.get(&token) {
            Some(&serial) => Ok(Route::Existing(ConnectionId { serial, token })),
            None => self.admit(now, token, prepare, new_rng),
        });
        routed.unwrap_or_else(|refusal| {
            Route::Refused(plain_reject(refusal, Some(self.issuer.account().address())).into())
        })
    }

    /// Stops routing to a connection: one that is finished, or has handed a Prepare back. Its
    /// credentials then open a new one, with new totals.
    pub fn remove(&mut self, id: ConnectionId) {
        if self.serials.get(&id.token) == Some(&id.serial) {
            self.serials.remove(&id.token);
        }
    }

    /// The number of connections that it routes to.
    pub fn connection_count(&self) -> usize {
        self.serials.len()
    }

    /// Answers every Prepare from now on with T99. Open tickets can still be decided.
    pub fn stop_accepting(&mut self) {
        self.closing = true;
    }

    #[inline]
    fn token_key(&self, prepare: &Prepare) -> Result<TokenKey, Refusal> {
        if self.closing {
            return Err(Refusal::for_now("the receiver is shutting down"));
        }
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
        let (keys, mut scratch) = (Keys::derive(&grant.secret), Scratch::new());
        let packet = authenticate(&keys, now, prepare, &mut scratch)?;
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
            return Ok(Route::Refused(
                reply.finish(|draft| {
                    Sealer::new(keys, new_rng()).seal(draft, self.config.0.padding)
                }),
            ));
        }
        if self.serials.len() >= self.config.0.max_connections {
            return Err(Refusal::for_now("the receiver has too many connections"));
        }
        let id = ConnectionId { serial: self.next_serial, token };
        self.next_serial += 1;
        self.serials.insert(token, id.serial);
        let connection = Connection::server(
            now,
            self.config.clone(),
            self.issuer.account(),
            grant,
            Sealer::new(keys, new_rng()),
        );
        Ok(Route::New(id, Box::new(connection)))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("issuer", &self.issuer)
            .field("connections", &self.serials.len())
            .finish_non_exhaustive()
    }
}
