//! The flags that choose a link, and the client that they open.

use std::{ffi::OsString, net::SocketAddr, time::Duration};

use clap::ArgAction;
use ilp_stream_tokio::{
    Client, Config,
    link::{LinkError, LinkErrorKind, LinkVariables},
    runtime_on,
};
use tokio::runtime::Handle;

use crate::{
    failure::Failure,
    input::{self, Hidden},
    threads,
};

const CLOSE_TIME: Duration = Duration::from_secs(1);

// Each flag stays text here, since `LinkVariables` reads them for programs and for us alike.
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
    #[arg(action = ArgAction::SetTrue)]
    pub(crate) allow_cleartext: String,
    /// HTTP: 1.1, 2, or auto for 2 where an https peer offers it. --listen takes both, unless this
    /// is 1.1 [default: auto]
    #[arg(long, value_name = "VERSION", env = "ILP_STREAM_HTTP_VERSION", hide_env_values = true)]
    pub(crate) http_version: Option<String>,
    /// HTTP: take incoming packets here. Without --link, the link only receives
    #[arg(long, value_name = "HOST:PORT", env = "ILP_STREAM_LISTEN", hide_env_values = true)]
    pub(crate) listen: Option<String>,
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
    pub(crate) keep_alive: Option<String>,
    /// Our ILP address, if the connector does not tell it
    #[arg(long, env = "ILP_STREAM_ADDRESS", hide_env_values = true, requires = "asset")]
    pub(crate) address: Option<String>,
    /// Our asset, as in USD:2, if the connector does not tell it
    #[arg(long, value_name = "CODE:SCALE", env = "ILP_STREAM_ASSET", hide_env_values = true)]
    #[arg(requires = "address")]
    pub(crate) asset: Option<String>,
    /// HTTP: use callback mode, and post our replies to the peer here
    #[arg(long, value_name = "URL", env = "ILP_STREAM_CALLBACK_URL", hide_env_values = true)]
    pub(crate) callback_url: Option<Hidden>,
    /// HTTP: the public URL of --listen, told to the peer in callback mode
    #[arg(long, value_name = "URL", env = "ILP_STREAM_OWN_CALLBACK_URL", hide_env_values = true)]
    pub(crate) own_callback_url: Option<Hidden>,
    /// Trust only the authorities in this PEM file, for the link and for SPSP
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CA", hide_env_values = true)]
    pub(crate) tls_ca: Option<OsString>,
    /// Serve https on --listen and --spsp, with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CERT", hide_env_values = true)]
    pub(crate) tls_cert: Option<OsString>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_KEY", hide_env_values = true)]
    pub(crate) tls_key: Option<OsString>,
    /// Show the connector this PEM certificate chain. SPSP queries never show it
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_CERT", hide_env_values = true)]
    pub(crate) tls_client_cert: Option<OsString>,
    /// The PEM private key of --tls-client-cert
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_KEY", hide_env_values = true)]
    pub(crate) tls_client_key: Option<OsString>,
    /// HTTP: on --listen, require a certificate from an authority in this PEM file
    #[arg(long, value_name = "FILE", env = "ILP_STREAM_TLS_CLIENT_CA", hide_env_values = true)]
    pub(crate) tls_client_ca: Option<OsString>,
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
        let variables = self.variables();
        let (link, account) = (variables.link()?, variables.account()?);
        let runtime = runtime_on(self.threads().await?);
        let mut builder = Client::builder(runtime.clone()).config(config);
        if let Some(account) = account {
            builder = builder.account(account.address().clone(), account.asset().clone());
        } else if self.link.is_none() && self.listen.is_some() {
            return Err(Failure::usage("a link that only listens cannot ask for its address")
                .hint("give --address and --asset CODE:SCALE, or a --link to ask"));
        }
        let link = link.open(runtime).await.map_err(|error| self.explain(error))?;
        Ok(Opened { listen: link.local_addr(), client: builder.open(link).await? })
    }

    /// Where the link's tasks run. HTTP has many sockets, and so gains from all the workers.
    pub(crate) async fn threads(&self) -> Result<Handle, Failure> {
        let is_btp = |url: &Hidden| input::trim(url.expose()).to_lowercase().starts_with("btp");
        match self.link.as_ref().map_or(self.listen.is_none(), is_btp) {
            true => threads::for_btp().await,
            false => Ok(Handle::current()),
        }
    }

    pub(crate) fn variables(&self) -> LinkVariables {
        let text = |value: &Option<String>| value.clone().unwrap_or_default().into();
        let path = |value: &Option<OsString>| value.clone().unwrap_or_default();
        // A variable cannot be repeated as a flag can, so it holds one value a line.
        let hidden = |values: &[Hidden]| {
            values.iter().map(Hidden::expose).collect::<Vec<_>>().join("\n").into()
        };
        LinkVariables::from_flags([
            ("--link", hidden(self.link.as_slice())),
            ("--token", hidden(self.token.as_slice())),
            ("--jwt-secret", hidden(self.jwt_secret.as_slice())),
            ("--jwt-subject", text(&self.jwt_subject)),
            ("--allow-cleartext", self.allow_cleartext.clone().into()),
            ("--http-version", text(&self.http_version)),
            ("--listen", text(&self.listen)),
            ("--incoming-token", hidden(&self.incoming_token)),
            ("--incoming-jwt-secret", hidden(&self.incoming_jwt_secret)),
            ("--keep-alive", text(&self.keep_alive)),
            ("--address", text(&self.address)),
            ("--asset", text(&self.asset)),
            ("--callback-url", hidden(self.callback_url.as_slice())),
            ("--own-callback-url", hidden(self.own_callback_url.as_slice())),
            ("--tls-ca", path(&self.tls_ca)),
            ("--tls-cert", path(&self.tls_cert)),
            ("--tls-key", path(&self.tls_key)),
            ("--tls-client-cert", path(&self.tls_client_cert)),
            ("--tls-client-key", path(&self.tls_client_key)),
            ("--tls-client-ca", path(&self.tls_client_ca)),
        ])
    }

    fn explain(&self, error: LinkError) -> Failure {
        match error.kind() {
            LinkErrorKind::Unreachable if self.link.is_none() => Failure::from(error).hint(
                "start a local network with `ilp-stream net`, or name a connector with --link URL",
            ),
            _ => error.into(),
        }
    }
}

/// Closes the link of a command that is done, without letting a silent connector delay the exit.
pub(crate) async fn close(client: &Client) {
    tokio::time::timeout(CLOSE_TIME, client.close()).await.ok();
}

#[cfg(test)]
mod tests {
    use ilp_stream_sim::stack::Simulation;
    use ilp_stream_tokio::runtime;

    use super::*;

    /// It runs in the simulator, so nothing is dialled.
    #[test]
    fn a_token_goes_in_clear_to_a_public_address_only_with_the_flag() {
        for (allow_cleartext, hint) in
            [("false", "--allow-cleartext"), ("true", "connector is running")]
        {
            let link = "btp+ws://:token@11.0.0.1".parse().ok();
            let args =
                LinkArgs { link, allow_cleartext: allow_cleartext.into(), ..LinkArgs::default() };
            let config = args.variables().link();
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
        let error = given.variables().link().unwrap().open(runtime()).await.unwrap_err();
        for (args, points_to_net) in [(LinkArgs::default(), true), (given, false)] {
            let failure = args.explain(error.clone());
            assert!(failure.message().starts_with("cannot reach"), "{failure:?}");
            assert_eq!(format!("{failure:?}").contains("`ilp-stream net`"), points_to_net);
        }
    }
}
