//! Peers made with the library, for behaviour that `receive` does not have.

use std::sync::LazyLock;

use ilp_stream_tokio::{
    Client, Config, CredentialOptions, Server, ServerBuilder, link::LinkConfig, runtime,
};
use tokio::runtime::Runtime;

use crate::process::{Net, PATIENCE};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await.unwrap() })
}

pub(crate) async fn client(net: &Net, token: &str) -> Client {
    let link = LinkConfig::new(&net.url).unwrap().token(token).open(runtime()).await.unwrap();
    Client::builder(runtime()).open(link).await.unwrap()
}

/// A server with the token `bob`, which takes any money.
pub(crate) struct Peer {
    pub(crate) server: Server,
    pub(crate) address: String,
    pub(crate) secret: String,
}

impl Peer {
    pub(crate) fn start(net: &Net) -> Self {
        Self::start_with(net, |builder| builder)
    }

    pub(crate) fn start_with(
        net: &Net,
        adapt: impl FnOnce(ServerBuilder) -> ServerBuilder,
    ) -> Self {
        let server = block_on(async {
            let builder = client(net, "bob").await.server();
            // Tests hold tickets while they signal a payer, which a busy machine makes slow.
            let config = Config::new().receive_max(u64::MAX).ticket_timeout(PATIENCE);
            adapt(builder.config(config)).listen().unwrap()
        });
        let credentials = server.credentials(&CredentialOptions::new()).unwrap();
        let (address, secret) = (credentials.address(), credentials.secret());
        Self { server, address: address.to_string(), secret: secret.to_base64() }
    }

    /// The arguments that reach it.
    pub(crate) fn destination(&self) -> String {
        format!("{} --secret {}", self.address, self.secret)
    }

    pub(crate) fn received(&self) -> u64 {
        self.server.totals().received.try_into().unwrap()
    }
}
