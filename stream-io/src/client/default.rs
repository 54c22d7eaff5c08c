//! The process's shared client, and the adapters' free functions that use it.

use std::sync::Arc;

use super::Client;
use crate::{Error, Runtime};

/// The client behind an adapter's `connect` and `send_packet`.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct DefaultClient(futures_util::lock::Mutex<Option<Client>>);

impl DefaultClient {
    /// The client, which is opened anew if there is none or its link has gone down.
    ///
    /// # Errors
    ///
    /// Those of [`ClientBuilder::open_from_env`](crate::ClientBuilder::open_from_env).
    pub async fn get(&self, runtime: Arc<dyn Runtime>) -> Result<Client, Error> {
        let mut slot = self.0.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.node.is_down()) {
            return Ok(client.clone());
        }
        // The old link goes first, since it may hold the port that the new one listens on.
        *slot = None;
        Ok(slot.insert(Client::builder(runtime).open_from_env().await?).clone())
    }
}

/// Defines an adapter's free functions on top of its `runtime()`.
#[doc(hidden)]
#[macro_export]
macro_rules! adapter_functions {
    () => {
        /// Connects to a receiver over the [`default_client`] and opens a stream.
        /// Cancel safe: the connection is closed.
        ///
        /// # Errors
        ///
        /// Those of [`default_client`] and [`Client::connect`].
        pub async fn connect(
            address: $crate::Address,
            secret: $crate::SharedSecret,
        ) -> Result<$crate::Stream, $crate::Error> {
            default_client().await?.connect(address, secret).await
        }

        /// Sends one raw Prepare over the [`default_client`]. Not cancel safe: see
        /// [`Client::send_packet`].
        ///
        /// # Errors
        ///
        /// Those of [`default_client`] and [`Client::send_packet`].
        pub async fn send_packet(
            prepare: $crate::Prepare,
        ) -> Result<$crate::Fulfill, $crate::Error> {
            default_client().await?.send_packet(prepare).await
        }

        /// A client on your own link, which must answer ILDCP. [`Client::builder`] takes a static
        /// address and settings. Cancel safe.
        ///
        /// # Errors
        ///
        /// Those of [`ClientBuilder::open`].
        pub async fn client(link: impl $crate::Link) -> Result<$crate::Client, $crate::Error> {
            $crate::Client::builder(runtime()).open(link).await
        }

        /// The process's shared client. Its link comes from `ILP_STREAM_LINK` and
        /// `ILP_STREAM_TOKEN`, or is the local moneyd. Cancel safe.
        ///
        /// # Errors
        ///
        /// Those of [`ClientBuilder::open_from_env`]. The next call tries again.
        pub async fn default_client() -> Result<$crate::Client, $crate::Error> {
            static CLIENT: ::std::sync::LazyLock<$crate::DefaultClient> =
                ::std::sync::LazyLock::new(Default::default);
            CLIENT.get(runtime()).await
        }
    };
}
