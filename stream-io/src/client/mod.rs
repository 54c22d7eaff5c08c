//! The handle from which everything on a link starts.

mod builder;
mod default;

use std::{fmt, sync::Arc};

pub use builder::ClientBuilder;
pub use default::DefaultClient;
use ilp_stream_core::{Config, Credentials, Error as StreamError, Order, Quote, SharedSecret};
use ilpv4_packet::{Address, Asset, Fulfill, Prepare, ildcp::Account};

use crate::{
    Connection, Error, Link, Payment, Runtime, ServerBuilder, Stream,
    exchange::send_raw,
    journal::{Journal, Writer},
    node::Node,
    payment::Mode,
};

/// This node on one link. Connections, payments, raw packets and a server all start here, and
/// clones share the link. It stays up until they have all gone.
///
/// ```
/// use ilp_stream_io::{Asset, Client, CredentialOptions, Order, link::MemoryLink};
/// # use ilp_stream_smol::runtime;
///
/// # smol::block_on(async {
/// // A connector's link tells the address and asset. One in memory must be given them.
/// let (near, far) = MemoryLink::pair();
/// let builder = |address| Client::builder(runtime()).account(address, Asset::new("USD", 2));
/// let alice = builder("test.alice".parse()?).open(near).await?;
/// let bob = builder("test.bob".parse()?).open(far).await?;
/// let server = bob.server().stateless().listen()?;
///
/// let to_bob = server.credentials(&CredentialOptions::new())?;
/// let quote = alice.quote(&to_bob, Order::deliver(500)).await?;
/// assert_eq!(alice.pay(&to_bob, quote).await?.totals().delivered, 500);
/// alice.close().await;
/// # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Client {
    node: Arc<Node>,
    config: Config,
}

impl Client {
    /// Starts setting up a client. Each adapter's `runtime()` gives the argument.
    pub fn builder(runtime: Arc<dyn Runtime>) -> ClientBuilder {
        ClientBuilder::new(runtime)
    }

    /// A client on the same link, with other settings for what it starts.
    #[must_use]
    pub fn with_config(&self, config: Config) -> Self {
        Self { node: self.node.clone(), config }
    }

    /// Our address on the link.
    pub fn address(&self) -> &Address {
        self.node.account.address()
    }

    /// The asset that our amounts count.
    pub fn asset(&self) -> &Asset {
        self.node.account.asset()
    }

    /// The address and asset that the connector gave when the link logged in again, if they are
    /// not this client's. Its connections have then been aborted and its server has stopped, and
    /// the application must open a new client on a new link.
    pub fn new_account(&self) -> Option<&Account> {
        self.node.new_account.get()
    }

    /// False while the link is known to carry nothing, as when a BTP link is between two logins.
    pub fn is_link_up(&self) -> bool {
        !self.node.is_down() && self.node.link.is_up()
    }

    /// Connects to a receiver and opens a stream. Cancel safe: the connection is closed.
    ///
    /// # Errors
    ///
    /// Those of [`open_connection`](Self::open_connection) and [`Connection::open_stream`].
    pub async fn connect(&self, address: Address, secret: SharedSecret) -> Result<Stream, Error> {
        self.open_connection(&Credentials::new(address, secret)).await?.open_stream().await
    }

    /// Connects to a receiver, and waits for its first answer. Cancel safe: the connection is closed.
    ///
    /// # Errors
    ///
    /// [`Error::Stream`], with [`Rejected`](StreamError::Rejected) for a final Reject,
    /// [`WrongSecret`](StreamError::WrongSecret) if the receiver cannot read our packets,
    /// [`LinkRefused`](StreamError::LinkRefused) if the link takes none, or
    /// [`Stalled`](StreamError::Stalled) if no answer comes within the stall timeout.
    pub async fn open_connection(&self, credentials: &Credentials) -> Result<Connection, Error> {
        Connection::dial(&self.node, &self.config, credentials).await
    }

    /// Probes the path and says what `order` would cost and deliver. It moves no money. Cancel safe.
    ///
    /// # Errors
    ///
    /// [`Error::Incomplete`], for the reasons of [`open_connection`](Self::open_connection), or
    /// because the path cannot meet the order: [`RateTooLow`](StreamError::RateTooLow),
    /// [`FloorNeeded`](StreamError::FloorNeeded), [`AmountTooSmall`](StreamError::AmountTooSmall),
    /// [`PacketLimitTooLow`](StreamError::PacketLimitTooLow) or
    /// [`ReceiverLimit`](StreamError::ReceiverLimit), say.
    pub async fn quote(
        &self,
        credentials: &Credentials,
        order: impl Into<Order>,
    ) -> Result<Quote, Error> {
        let payment =
            Payment::start(&self.node, &self.config, credentials, order.into(), Mode::Quote);
        payment.finished().await?;
        payment.quote().ok_or(StreamError::Cancelled.into())
    }

    /// Starts a one-shot payment of an [`Order`] or a [`Quote`]. Await it for its report.
    ///
    /// A payment opens with an empty packet and a probe of its whole amount, and probes further
    /// only if one packet would not do. It then takes two round trips, and four or five Prepares
    /// with its closing one. Each of these costs one more round trip:
    ///
    /// - a packet limit below the amount, or several if the connector does not state it;
    /// - a delivery's last packet, if there are others, since it leaves alone;
    /// - a delivery at a price with no [`Order::receiver_asset`], whose scale must be asked for
    ///   first;
    /// - a delivery of large packets across a spread, whose exact amounts need the rate;
    /// - a receiver that cannot read an empty address, or that sets its limit only once the stream
    ///   is open.
    ///
    /// A probe ties up its amount along the path until it is rejected, so a payment has at most 100
    /// times its amount in probes at once. It goes higher only to find the least amount that works,
    /// or when a delivery has guessed the receiver's scale wrongly. No amount is refused on old
    /// knowledge: the path is probed afresh first.
    ///
    /// The report comes once no money is in flight. The closing packet goes on in the background
    /// for up to three seconds. [`close`](Self::close) waits for it, and so does this client's next
    /// sender to the same address.
    ///
    /// # Errors
    ///
    /// Awaiting it gives those of [`Payment::finished`].
    pub fn pay(&self, credentials: &Credentials, order: impl Into<Order>) -> Payment {
        Payment::start(&self.node, &self.config, credentials, order.into(), Mode::Pay)
    }

    /// Starts a payment that can be killed at any moment and started again, and never pays twice.
    /// It [resumes](Order::resume_from) from the journal's history, so every attempt is given the
    /// same `order`. The credentials may be new ones for the same receiver.
    ///
    /// # Errors
    ///
    /// Awaiting it gives those of [`Payment::finished`], and
    /// [`JournalFailed`](StreamError::JournalFailed). It asks the receiver about the journal's open
    /// records, and ends [`InDoubt`](StreamError::InDoubt) if some stay open. Settle those in the
    /// journal, and call this again.
    pub fn pay_journalled(
        &self,
        credentials: &Credentials,
        order: impl Into<Order>,
        journal: impl Journal,
    ) -> Payment {
        let order = order.into().resume_from(journal.history());
        let mode = Mode::PayJournalled(Writer::new(journal, self.config.get_stall_timeout()));
        Payment::start(&self.node, &self.config, credentials, order, mode)
    }

    /// Sends one Prepare as it is, once, and gives its Fulfill after checking the fulfillment.
    /// A Reject is in [`Error::reject`]. With no reply, or a wrong fulfillment, the packet
    /// [is in doubt](Error::is_in_doubt).
    ///
    /// Not cancel safe: dropping the future leaves the packet's fate unknown.
    ///
    /// # Errors
    ///
    /// [`Error::Send`] if there was no reply. Otherwise [`Error::Stream`], with
    /// [`Rejected`](StreamError::Rejected), [`WrongFulfillment`](StreamError::WrongFulfillment),
    /// [`TooLarge`](StreamError::TooLarge) for too much data, or [`Expired`](StreamError::Expired)
    /// if it expired before the link had room.
    pub async fn send_packet(&self, prepare: Prepare) -> Result<Fulfill, Error> {
        send_raw(&self.node.runtime, &self.node.link, self.address(), prepare).await
    }

    /// Starts setting up the link's server.
    pub fn server(&self) -> ServerBuilder {
        ServerBuilder::new(self.node.clone(), self.config.clone())
    }

    /// Lets finished payments say goodbye, writes out the replies that are waiting, and closes the
    /// link, which ends every connection on it. Close connections and the server first. Cancel safe.
    pub async fn close(&self) {
        self.node.goodbyes.all().await;
        self.node.link.flush().await;
        self.node.close_link().await;
        self.node.go_down();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("account", &self.node.account).finish_non_exhaustive()
    }
}
