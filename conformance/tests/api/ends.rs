//! Alice, who connects, and Bob, who listens.

use ilp_stream_tokio::{
    Asset, Client, Config, CredentialOptions, Credentials, Link, Server, ServerBuilder, Stream,
    link::MemoryLink,
};

use crate::Rt;

pub(crate) fn usd() -> Asset {
    Asset::new("USD", 2)
}

pub(crate) async fn client(runtime: &Rt, address: &str, link: impl Link) -> Client {
    let builder = Client::builder(runtime.clone()).account(address.parse().unwrap(), usd());
    builder.open(link).await.unwrap()
}

pub(crate) struct Ends {
    pub(crate) alice: Client,
    pub(crate) bob: Client,
}

impl Ends {
    pub(crate) async fn new(runtime: &Rt) -> Self {
        Self::over(runtime, MemoryLink::pair()).await
    }

    pub(crate) async fn over(runtime: &Rt, (near, far): (impl Link, impl Link)) -> Self {
        let alice = client(runtime, "test.alice", near).await;
        Self { alice, bob: client(runtime, "test.bob", far).await }
    }

    pub(crate) fn server(&self) -> ServerBuilder {
        self.bob.server().linger(std::time::Duration::ZERO)
    }

    /// A server whose streams take any amount.
    pub(crate) fn open_server(&self) -> ServerBuilder {
        self.server().config(Config::new().receive_max(u64::MAX))
    }

    pub(crate) async fn connect(&self, server: &Server) -> Stream {
        let connection = self.alice.open_connection(&credentials(server)).await.unwrap();
        connection.open_stream().await.unwrap()
    }

    /// Alice's and Bob's ends of one stream.
    pub(crate) async fn streams(&self) -> (Stream, Stream, Server) {
        let server = self.server().listen().unwrap();
        (self.connect(&server).await, accept(&server).await, server)
    }
}

pub(crate) fn credentials(server: &Server) -> Credentials {
    server.credentials(&CredentialOptions::new()).unwrap()
}

pub(crate) async fn accept(server: &Server) -> Stream {
    server.accept().await.unwrap().accept_stream().await.unwrap()
}
