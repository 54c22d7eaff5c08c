//! The flags that choose a link, and the client that they open.

use std::{
    fs::File,
    io::Read,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use ilp_stream_tokio::{
    Address, Asset, Client, Config,
    link::{HttpVersion, LinkConfig, LinkErrorKind},
    runtime,
    tls::{TlsClientConfig, TlsServerConfig},
};

use crate::{
    failure::Failure,
    input::{self, Hidden},
};

/// Where moneyd and `ilp-stream net` listen.
const DEFAULT_LINK: &str = "btp+ws://localhost:7768";
const CLOSE_TIME: Duration = Duration::from_secs(1);
const MAX_PEM_LEN: u64 = 4 << 20;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Link")]
pub(crate) struct LinkArgs {
    /// The connector, as a btp+ws, btp+wss, http or https URL [default: btp+ws://localhost:7768]
    #[arg(long, value_name = "URL", env = "ILP_STREAM_LINK", hide_env_values = true)]
    pub(crate) link: Option<Hidden>,
    /// The token to show the connector [default for BTP: a random one]
    #[arg(long, env = "ILP_STREAM_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    pub(crate) token: Option<Hidden>,
    /// HTTP: in place of a token, show JWTs that are signed with this secret (HS256, 32 bytes or more)
    #[arg(long, value_name = "SECRET", env = "ILP_STREAM_JWT_SECRET", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    pub(crate) jwt_secret: Option<Hidden>,
    /// HTTP: the `sub` of those JWTs [default: the ID of a --link that ends in /accounts/ID/ilp]
    #[arg(long, value_name = "NAME", env = "ILP_STREAM_JWT_SUBJECT", hide_env_values = true)]
    pub(crate) jwt_subject: Option<String>,
    /// Let a token go unencrypted, by http or btp+ws, to a public address
    #[arg(long, env = "ILP_STREAM_ALLOW_CLEARTEXT", hide_env_values = true)]
    #[arg(value_parser = switch)]
    pub(crate) allow_cleartext: bool,
    /// HTTP: 1.1, 2, or auto for 2 where an https peer offers it [default: auto]
    #[arg(long, value_name = "VERSION", env = "ILP_STREAM_HTTP_VERSION", hide_env_values = true)]
    pub(crate) http_version: Option<HttpVersion>,
    /// HTTP: take incoming packets here. Without --link, the link only receives
    #[arg(long, value_name = "HOST:PORT", env = "ILP_STREAM_LISTEN", hide_env_values = true)]
    #[arg(value_parser = input::listen_address)]
    pub(crate) listen: Option<SocketAddr>,
    /// HTTP: a token that incoming packets may show. Repeatable [default: --token]
    #[arg(long, value_name = "TOKEN", env = "ILP_STREAM_INCOMING_TOKEN", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    pub(crate) incoming_token: Vec<Hidden>,
    /// HTTP: a secret that may sign the JWTs of incoming packets. Repeatable [default: --jwt-secret]
    #[arg(long, value_name = "SECRET", env = "ILP_STREAM_INCOMING_JWT_SECRET")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    pub(crate) incoming_jwt_secret: Vec<Hidden>,
    /// How long a connection to a listener may idle [default: 75 for --listen, 10 for SPSP]
    #[arg(long, value_name = "SECONDS", env = "ILP_STREAM_KEEP_ALIVE", hide_env_values = true)]
    #[arg(value_parser = input::positive_seconds)]
    pub(crate) keep_alive: Option<Duration>,
    /// Our ILP address, on a link without ILDCP
    #[arg(long, env = "ILP_STREAM_ADDRESS", hide_env_values = true, requires = "asset")]
    #[arg(value_parser = input::address)]
    pub(crate) address: Option<Address>,
    /// Our asset, as in USD:2, on a link without ILDCP
    #[arg(long, value_name = "CODE:SCALE", env = "ILP_STREAM_ASSET", hide_env_values = true)]
    #[arg(value_parser = input::asset, requires = "address")]
    pub(crate) asset: Option<Asset>,
    /// HTTP: use callback mode, and post our replies to the peer here
    #[arg(long, value_name = "URL", env = "ILP_STREAM_CALLBACK_URL", hide_env_values = true)]
    pub(crate) callback_url: Option<Hidden>,
    /// HTTP: the public URL of --listen, told to the peer in callback mode
    #[arg(long, value_name = "URL", env = "ILP_STREAM_OWN_CALLBACK_URL", hide_env_values = true)]
    pub(crate) own_callback_url: Option<Hidden>,
    /// Trust only the authorities in this PEM file
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CA", hide_env_values = true)]
    pub(crate) tls_ca: Option<PathBuf>,
    /// Serve https with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CERT", hide_env_values = true)]
    #[arg(requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_KEY", hide_env_values = true)]
    #[arg(requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// Show the connector this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_CERT", hide_env_values = true)]
    #[arg(requires = "tls_client_key")]
    pub(crate) tls_client_cert: Option<PathBuf>,
    /// The PEM private key of --tls-client-cert
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_KEY", hide_env_values = true)]
    #[arg(requires = "tls_client_cert")]
    pub(crate) tls_client_key: Option<PathBuf>,
    /// HTTP: on --listen, require a certificate from an authority in this PEM file
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_CA", hide_env_values = true)]
    #[arg(requires = "tls_cert", requires = "listen")]
    pub(crate) tls_client_ca: Option<PathBuf>,
}

/// An open link.
#[derive(Debug)]
pub(crate) struct Opened {
    pub(crate) client: Client,
    /// Where an HTTP link listens, with the port that was picked for port 0.
    pub(crate) listen: Option<SocketAddr>,
}

impl LinkArgs {
    /// Opens the link, and learns our address and asset from it unless they were given.
    pub(crate) async fn open(&self, config: Config) -> Result<Opened, Failure> {
        self.open_or(DEFAULT_LINK, config).await
    }

    async fn open_or(&self, default_link: &str, config: Config) -> Result<Opened, Failure> {
        let opened = self.link_config(default_link)?.open_with_local_addr(runtime()).await;
        let (link, listen) = opened.map_err(|error| match error.kind() {
            LinkErrorKind::Unreachable if self.link.is_none() => Failure::from(error).hint(
                "start a local network with `ilp-stream net`, or name a connector with --link URL",
            ),
            _ => error.into(),
        })?;
        let mut builder = Client::builder(runtime()).config(config);
        if let (Some(address), Some(asset)) = (&self.address, &self.asset) {
            builder = builder.account(address.clone(), asset.clone());
        }
        Ok(Opened { client: builder.open(link).await?, listen })
    }

    /// What `--tls-ca` trusts.
    pub(crate) fn client_tls(&self) -> Result<Option<TlsClientConfig>, Failure> {
        let Some(path) = &self.tls_ca else { return Ok(None) };
        Ok(Some(TlsClientConfig::from_ca_pem(read_pem("--tls-ca", path)?)?))
    }

    /// The certificate of `--tls-cert` and `--tls-key`.
    pub(crate) fn server_tls(&self) -> Result<Option<TlsServerConfig>, Failure> {
        self.server_tls_for_clients_of(None)
    }

    fn server_tls_for_clients_of(
        &self,
        ca: Option<&Path>,
    ) -> Result<Option<TlsServerConfig>, Failure> {
        let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) else { return Ok(None) };
        let (chain, key) = (read_pem("--tls-cert", chain)?, read_pem("--tls-key", key)?);
        Ok(Some(match ca.map(|ca| read_pem("--tls-client-ca", ca)).transpose()? {
            Some(ca) => TlsServerConfig::from_pem_with_client_ca(chain, key, ca)?,
            None => TlsServerConfig::from_pem(chain, key)?,
        }))
    }

    /// Client certificates are for the link alone: SPSP is spoken with strangers.
    fn with_tls(&self, mut config: LinkConfig) -> Result<LinkConfig, Failure> {
        let mut client = self.client_tls()?;
        if let (Some(chain), Some(key)) = (&self.tls_client_cert, &self.tls_client_key) {
            let chain = read_pem("--tls-client-cert", chain)?;
            let key = read_pem("--tls-client-key", key)?;
            let trust = client.map_or_else(TlsClientConfig::system_roots, Ok)?;
            client = Some(trust.with_certificate_pem(chain, key)?);
        }
        if let Some(tls) = client {
            config = config.tls(tls);
        }
        let server = self.server_tls_for_clients_of(self.tls_client_ca.as_deref())?;
        // Without a listener of the link's, the certificate may still be for SPSP.
        if let Some(tls) = server.filter(|_| self.listen.is_some()) {
            config = config.server_tls(tls);
        }
        Ok(config)
    }

    fn link_config(&self, default_link: &str) -> Result<LinkConfig, Failure> {
        let mut config = match (&self.link, self.listen) {
            (Some(url), _) => LinkConfig::new(url.expose())?,
            (None, None) => LinkConfig::new(default_link)?,
            (None, Some(_)) if self.address.is_none() => {
                return Err(Failure::usage("a link that only listens cannot ask for its address")
                    .hint("give --address and --asset CODE:SCALE, or a --link to ask"));
            }
            (None, Some(address)) => LinkConfig::receive_only(address),
        };
        if let Some(address) = self.listen {
            config = config.listen(address);
        }
        if let Some(token) = &self.token {
            config = config.token(token.expose());
        }
        if let Some(secret) = &self.jwt_secret {
            config = config.jwt_secret(secret.expose());
        }
        if let Some(subject) = self.jwt_subject.as_ref().filter(|subject| !subject.is_empty()) {
            config = config.jwt_subject(subject);
        }
        if self.allow_cleartext {
            config = config.allow_cleartext();
        }
        if !self.incoming_token.is_empty() {
            config = config.incoming_tokens(lines(&self.incoming_token));
        }
        if !self.incoming_jwt_secret.is_empty() {
            config = config.incoming_jwt_secrets(lines(&self.incoming_jwt_secret));
        }
        if let Some(keep_alive) = self.keep_alive {
            config = config.keep_alive(keep_alive);
        }
        if let Some(url) = &self.callback_url {
            config = config.callback_url(url.expose())?;
        }
        if let Some(url) = &self.own_callback_url {
            config = config.own_callback_url(url.expose())?;
        }
        self.with_tls(config.http_version(self.http_version.unwrap_or_default()))
    }
}

/// A flag's variable, as `LinkConfig::from_env` reads it.
fn switch(text: &str) -> Result<bool, &'static str> {
    match &*input::trim(text).to_ascii_lowercase() {
        "1" | "true" => Ok(true),
        "" | "0" | "false" => Ok(false),
        _ => Err("expected 1, true, 0 or false"),
    }
}

/// A variable cannot be repeated as a flag can, so it holds one value a line.
fn lines(values: &[Hidden]) -> impl Iterator<Item = &str> {
    let lines = values.iter().flat_map(|value| value.expose().lines());
    lines.map(input::trim).filter(|line| !line.is_empty())
}

/// Closes the link of a command that is done, without letting a silent connector delay the exit.
pub(crate) async fn close(client: &Client) {
    tokio::time::timeout(CLOSE_TIME, client.close()).await.ok();
}

/// The error leaves out the path, in case the key itself was given for one.
fn read_pem(flag: &str, path: &Path) -> Result<Vec<u8>, Failure> {
    let mut pem = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_PEM_LEN).read_to_end(&mut pem))
        .map_err(|error| Failure::usage(format_args!("cannot read the file of {flag}: {error}")))?;
    Ok(pem)
}

#[cfg(test)]
mod tests {
    use ilp_stream_sim::stack::Simulation;

    use super::*;

    /// It runs in the simulator, so nothing is dialled.
    #[test]
    fn a_token_goes_in_clear_to_a_public_address_only_with_the_flag() {
        for (allow_cleartext, hint) in
            [(false, "--allow-cleartext"), (true, "connector is running")]
        {
            let link = "btp+ws://:token@11.0.0.1".parse().ok();
            let config = LinkArgs { link, allow_cleartext, ..LinkArgs::default() }.link_config("");
            let outcome = Simulation::new(0).run(async |world| {
                let error = config.unwrap().open(world.host("payer").runtime()).await.unwrap_err();
                assert!(format!("{:?}", Failure::from(error)).contains(hint));
            });
            outcome.unwrap();
        }
    }

    #[tokio::test]
    async fn only_a_missing_default_link_points_to_net() {
        // Bound but not listening, so the port stays ours and refuses connections.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("btp+ws://{}", socket.local_addr().unwrap());

        let given = LinkArgs { link: url.parse().ok(), ..LinkArgs::default() };
        for (args, points_to_net) in [(LinkArgs::default(), true), (given, false)] {
            let failure = args.open_or(&url, Config::new()).await.unwrap_err();
            assert!(failure.message().starts_with("cannot reach"), "{failure:?}");
            assert_eq!(format!("{failure:?}").contains("`ilp-stream net`"), points_to_net);
        }
    }
}
