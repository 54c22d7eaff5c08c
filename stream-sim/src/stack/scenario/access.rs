//! How a client reaches the connector, and both ends of that link.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use ilp_stream_io::{
    Client, Config, Error,
    link::{BtpConfig, BtpLink, HttpConfig, HttpLink, HttpVersion, LinkError},
};

use super::{process::Life, transport::Transport, witness::Witness};
use crate::{scenario::dice::Dice, stack::Connector};

pub(super) const CONNECTOR_HOST: &str = "connector";
const BTP_PORT: u16 = 7000;
const CLIENT_PORT: u16 = 7001;
/// The connector has a port for each HTTP client, from this one on.
const FIRST_HTTP_PORT: u16 = 8000;
/// An ILDCP query is tried four times, for ten seconds each, after ten seconds to log in.
const JOIN_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(super) struct Access {
    pub(super) host: String,
    pub(super) token: String,
    pub(super) transport: Transport,
    http_port: u16,
    http_version: HttpVersion,
    /// Of the client's pool and the connector's. A small one is soon full.
    max_connections: [usize; 2],
    uses_ildcp: bool,
}

impl Access {
    /// `number` is different for each account.
    pub(super) fn draw(dice: &mut Dice, host: String, number: u16, must_receive: bool) -> Self {
        use Transport::*;
        let transports = [Btp, Btp, Btp, Http, HttpWithCallbacks, HttpSendOnly];
        Self {
            token: host.clone(),
            host,
            transport: dice.pick(&transports[..transports.len() - usize::from(must_receive)]),
            http_port: FIRST_HTTP_PORT + number,
            http_version: dice.pick(&[HttpVersion::Http1, HttpVersion::Http2]),
            max_connections: [dice.pick(&[1, 2, 8, 128]), dice.pick(&[4, 128])],
            uses_ildcp: dice.chance(70),
        }
    }

    /// The same account for another host, if its link can be shared.
    pub(super) fn shared_with(&self, host: String) -> Option<Self> {
        (self.transport == Transport::Btp).then(|| Self { host, ..self.clone() })
    }

    /// Keeps trying until the client is up.
    pub(super) async fn join(&self, life: &Life, config: &Config) -> Client {
        loop {
            let attempt = life.stage.begin_attempt();
            match life.stage.within(JOIN_TIME, "a login", self.open(life, config)).await {
                Ok(client) => return client,
                Err(error) => life.stage.fail_attempt(attempt, "a login", &error).await,
            }
        }
    }

    async fn open(&self, life: &Life, config: &Config) -> Result<Client, Error> {
        let runtime = life.runtime.clone();
        let mut builder = Client::builder(runtime.clone()).config(config.clone());
        if !self.uses_ildcp {
            let account = life.stage.connector.account_of(&self.token);
            builder = builder.account(account.address().clone(), account.asset().clone());
        }
        let (stage, token) = (life.stage.clone(), self.token.as_str().into());
        if self.transport == Transport::Btp {
            let config = BtpConfig::new(&format!("btp+ws://{CONNECTOR_HOST}:{BTP_PORT}"))?;
            let link = BtpLink::connect(runtime, config.token(&self.token)).await?;
            builder.open(Witness { link, stage, transport: self.transport, token }).await
        } else {
            let config = self.http_end((CONNECTOR_HOST, self.http_port), CLIENT_PORT)?;
            let config = config.token(&self.token).max_connections(self.max_connections[0]);
            let link = HttpLink::open(runtime, config).await?;
            builder.open(Witness { link, stage, transport: self.transport, token }).await
        }
    }

    fn http_end(&self, (host, port): (&str, u16), own_port: u16) -> Result<HttpConfig, LinkError> {
        let (url, own) = (format!("http://{host}:{port}/ilp"), any_interface(own_port));
        let config = match self.transport {
            Transport::HttpWithCallbacks => {
                HttpConfig::new(&url)?.listen(own).callback_url(&url)?
            }
            Transport::HttpSendOnly if own_port == CLIENT_PORT => HttpConfig::new(&url)?,
            Transport::HttpSendOnly => HttpConfig::receive_only(own),
            _ => HttpConfig::new(&url)?.listen(own),
        };
        Ok(config.http_version(self.http_version))
    }
}

/// Makes `connector` listen for all of `accesses`.
pub(super) async fn open_connector(connector: &Connector, accesses: &[Access]) {
    connector.listen_btp(any_interface(BTP_PORT)).await.expect("the port is free");
    for access in accesses.iter().filter(|access| access.transport != Transport::Btp) {
        let config = access.http_end((&access.host, CLIENT_PORT), access.http_port);
        let config = config.expect("the URL is valid").max_connections(access.max_connections[1]);
        connector.peer_http(&access.token, config).await.expect("the port is free");
    }
}

fn any_interface(port: u16) -> SocketAddr {
    (Ipv4Addr::UNSPECIFIED, port).into()
}
