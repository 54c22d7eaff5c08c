//! Links carry ILP packets between this node and its connector.

#[cfg(feature = "btp")]
mod btp;
// `LinkConfig` holds the settings of either transport, whichever features are on.
#[cfg_attr(not(feature = "btp"), allow(dead_code, unreachable_pub))]
mod btp_config;
mod config;
#[cfg(feature = "connector")]
pub mod connector;
#[cfg(feature = "http")]
mod http;
#[cfg_attr(not(feature = "http"), allow(dead_code, unreachable_pub))]
mod http_config;
#[cfg(any(feature = "btp", feature = "http"))]
#[cfg_attr(not(feature = "btp"), allow(dead_code))]
mod inbox;
mod incoming;
mod memory;
mod shared;
mod variables;

#[cfg(feature = "btp")]
pub use btp::{BtpLink, BtpListener, BtpListenerConfig, BtpLogin};
#[cfg(feature = "btp")]
pub use btp_config::BtpConfig;
pub use config::LinkConfig;
#[cfg(feature = "http")]
pub use http::{HttpLink, HttpService};
#[cfg(feature = "http")]
pub use http_config::HttpConfig;
pub use http_config::HttpVersion;
use ilpv4_packet::{Prepare, Reply};
pub use incoming::{Confirmation, Incoming, Responder};
pub use memory::MemoryLink;
pub use shared::SharedLink;
pub use variables::{LinkVariables, parse_listen_address};

#[cfg(feature = "http")]
pub use crate::net::http_server::HttpBody;
pub use crate::{
    error::{LinkError, LinkErrorKind, SendError},
    handover::Handover,
};

/// The plugin interface. Many connections, a server and raw packets share one link.
///
/// A send-only link implements [`send`](Self::send) alone. One that wraps a link of this crate and
/// receives adds [`can_receive`](Self::can_receive) and [`receive`](Self::receive). The inner link
/// and its [`Incoming`]s keep the money safe whether or not the other methods are passed on. Only a
/// wrapper that builds each `Incoming` anew, or wraps a link of your own, must also pass on
/// [`may_be_shared`](Self::may_be_shared) and [`flush`](Self::flush).
///
/// ```
/// use ilp_stream_io::{Link, Prepare, Reject, Reply, link::SendError, packet::AmountTooLarge};
///
/// /// Sends over another link, but never more than `max` in one packet.
/// struct Capped<L> {
///     inner: L,
///     max: u64,
/// }
///
/// impl<L: Link> Link for Capped<L> {
///     async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
///         if prepare.amount > self.max {
///             let too_large = AmountTooLarge { received: prepare.amount, maximum: self.max };
///             return Ok(Reject::from(too_large).into());
///         }
///         self.inner.send(prepare).await
///     }
/// }
/// # use ilp_stream_io::{Asset, Client, CredentialOptions, Order, link::MemoryLink};
/// # smol::block_on(async {
/// # let (near, far) = MemoryLink::pair();
/// # let builder = |address| Client::builder(ilp_stream_smol::runtime()).account(address, Asset::new("USD", 2));
/// # let server = builder("test.bob".parse()?).open(far).await?.server().stateless().listen()?;
/// # let credentials = server.credentials(&CredentialOptions::new())?;
/// # let builder = builder("test.alice".parse()?);
///
/// let client = builder.open(Capped { inner: near, max: 100 }).await?;
/// client.pay(&credentials, Order::send(1000)).await?;
/// assert_eq!(server.totals().packets, 10);
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
pub trait Link: Send + Sync + 'static {
    /// Sends a Prepare once and waits for its reply. Many calls run at the same time.
    ///
    /// The error must say truthfully whether the Prepare may have left: after
    /// [`SendError::not_sent`] its money is sent again. A link needs no timer for the reply,
    /// because the caller drops the future some time after the Prepare expires.
    ///
    /// # Errors
    ///
    /// A [`SendError`] if there was no reply. A Reject is a reply.
    fn send(&self, prepare: Prepare) -> impl Future<Output = Result<Reply, SendError>> + Send;

    /// Whether [`receive`](Self::receive) can give anything. A client on a link that cannot
    /// receive keeps its address to itself, so its peers can neither pay it nor write to it.
    fn can_receive(&self) -> bool {
        false
    }

    /// Waits for the next incoming Prepare. `None` means that no more will ever come.
    /// One task at a time calls this, and it must be cancel safe.
    fn receive(&self) -> impl Future<Output = Option<Incoming>> + Send {
        async { None }
    }

    /// Whether other processes may get copies of the Prepares that arrive here, with the first
    /// answer counting. A client then keeps back each Reject that could beat another's Fulfill.
    fn may_be_shared(&self) -> bool {
        false
    }

    /// False while the link knows that it can carry nothing, as between two logins.
    fn is_up(&self) -> bool {
        true
    }

    /// Waits until the link has logged in again more than `seen` times, and gives the number of
    /// times. A client then checks that its address still holds. It must be cancel safe.
    fn reconnected(&self, seen: u64) -> impl Future<Output = u64> + Send {
        let _ = seen;
        std::future::pending()
    }

    /// Waits until the link has room for more Prepares, so that their expiry starts late.
    /// A link that is down does not wait: its `send` fails and says why.
    fn ready(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Waits until every reply given so far has been written out, or never can be.
    fn flush(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Shuts the link for good, in bounded time.
    fn close(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}
