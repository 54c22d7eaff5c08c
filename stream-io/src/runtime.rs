//! What this crate needs from an async runtime.

use std::{
    fmt, io,
    net::{IpAddr, SocketAddr},
    pin::{Pin, pin},
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::{Either, select};
pub use futures_util::io::{AsyncRead, AsyncWrite};
use ilpv4_packet::Timestamp;

use crate::random;

/// A future that a trait object can return.
pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Tasks, timers, clocks and TCP. Each adapter crate implements this and nothing else.
///
/// A runtime may drop any task at any moment, even inside [`spawn`](Self::spawn). Connections then
/// end with `Aborted` and payments with `Cancelled`, both with their totals.
pub trait Runtime: fmt::Debug + Send + Sync + 'static {
    /// Runs `task` in the background. It may be called from any thread.
    fn spawn(&self, task: BoxFuture<()>);

    /// A future that ends at `deadline`, by the clock of [`now`](Self::now).
    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()>;

    /// The monotonic time, for timers.
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// The wall time, for the expiry of packets and credentials.
    fn wall_time(&self) -> SystemTime {
        SystemTime::now()
    }

    /// A random number for a choice that is no secret, such as a request id or a pause. A simulator
    /// draws it from its seed. Keys and nonces never come from here.
    fn random_u64(&self) -> u64 {
        u64::from_le_bytes(random::bytes())
    }

    /// Resolves `host`, a name or an IP address, and connects with Nagle's algorithm off.
    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>>;

    /// The addresses of the host `name`. SPSP queries ask, to keep to public addresses, and so do
    /// links without TLS, to keep their tokens on private networks.
    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>>;

    /// Starts listening on `address`.
    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>>;
}

/// A connected byte stream.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// The future of [`Listener::accept`].
pub type Accept<'a> =
    Pin<Box<dyn Future<Output = io::Result<(Box<dyn Socket>, SocketAddr)>> + Send + 'a>>;

/// A bound TCP port. Dropping it frees the port.
pub trait Listener: Send + Sync + 'static {
    /// Waits for a client, and turns Nagle's algorithm off for it. Must be cancel safe.
    fn accept(&self) -> Accept<'_>;

    /// The address that was bound, with the port that was picked if 0 was asked for.
    ///
    /// # Errors
    ///
    /// The operating system's, if it cannot tell.
    fn local_addr(&self) -> io::Result<SocketAddr>;
}

/// Longer waits are cut to this, so that adding one to an `Instant` cannot overflow.
const FOREVER: Duration = Duration::from_secs(30 * 365 * 86_400);

impl dyn Runtime {
    pub(crate) fn deadline_after(&self, wait: Duration) -> Instant {
        self.now() + wait.min(FOREVER)
    }

    /// Bytes that are no secret, from [`random_u64`](Runtime::random_u64).
    pub(crate) fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.random_u64().to_le_bytes()[..chunk.len()]);
        }
        bytes
    }

    /// The generator for a new client connection or payment.
    pub(crate) fn sender_rng(&self) -> random::Generator {
        random::Generator { first_u32: Some(u32::from_le_bytes(self.random_bytes())) }
    }

    /// A future that ends after `wait`. Cancel safe.
    pub fn sleep(&self, wait: Duration) -> BoxFuture<()> {
        self.sleep_until(self.deadline_after(wait))
    }

    /// Gives `future`'s output, or drops it and gives `None` once `limit` has passed.
    /// As cancel safe as `future`.
    pub async fn timeout<F: Future>(&self, limit: Duration, future: F) -> Option<F::Output> {
        match select(pin!(future), self.sleep(limit)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    /// The wall time, as packets state it.
    pub fn timestamp(&self) -> Timestamp {
        self.wall_time().into()
    }
}
