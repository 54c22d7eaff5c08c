//! Two links that face each other, in every form.

use std::net::SocketAddr;

use futures_util::{AsyncReadExt, future::select, io::copy};
use ilp_stream_tokio::{
    link::{BtpListener, BtpListenerConfig, HttpVersion, LinkConfig, MemoryLink, SharedLink},
    runtime::Listener,
    tls::{TlsClientConfig, TlsServerConfig},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Rt;

pub(crate) const TOKEN: &str = "open-sesame";

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

/// A new authority, a certificate that it signed and that certificate's key, in PEM form.
pub(crate) struct Identity {
    pub(crate) ca: String,
    pub(crate) chain: String,
    pub(crate) key: String,
}

impl Identity {
    pub(crate) fn new(host: &str) -> Self {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name.push(DnType::CommonName, format!("authority of {host}"));
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &ca);
        Self { ca: ca.pem(), chain: leaf.unwrap().pem(), key: key.serialize_pem() }
    }
}

/// Trust in a new authority, and a certificate for `host` that it signed.
pub(crate) fn certificates(host: &str) -> (TlsClientConfig, TlsServerConfig) {
    let Identity { ca, chain, key } = Identity::new(host);
    (TlsClientConfig::from_ca_pem(ca).unwrap(), TlsServerConfig::from_pem(chain, key).unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Memory,
    Btp { tls: bool },
    Http { tls: bool, callbacks: bool, version: HttpVersion },
}

pub(crate) const FORMS: [Form; 11] = [
    Form::Memory,
    Form::Btp { tls: false },
    Form::Btp { tls: true },
    Form::Http { tls: false, callbacks: false, version: HttpVersion::Auto },
    Form::Http { tls: true, callbacks: false, version: HttpVersion::Http1 },
    Form::Http { tls: false, callbacks: true, version: HttpVersion::Auto },
    Form::Http { tls: true, callbacks: true, version: HttpVersion::Http1 },
    Form::Http { tls: false, callbacks: false, version: HttpVersion::Http2 },
    Form::Http { tls: true, callbacks: false, version: HttpVersion::Auto },
    Form::Http { tls: false, callbacks: true, version: HttpVersion::Http2 },
    Form::Http { tls: true, callbacks: true, version: HttpVersion::Auto },
];

impl Form {
    pub(crate) async fn pair(self, runtime: &Rt) -> (SharedLink, SharedLink) {
        self.pair_relayed_on(runtime, runtime).await
    }

    /// `relays` runs what the test itself needs in the background.
    pub(crate) async fn pair_relayed_on(
        self,
        runtime: &Rt,
        relays: &Rt,
    ) -> (SharedLink, SharedLink) {
        println!("{self:?}");
        match self {
            Self::Memory => {
                let (left, right) = MemoryLink::pair();
                (SharedLink::new(left), SharedLink::new(right))
            }
            Self::Btp { tls } => btp(runtime, tls).await,
            Self::Http { tls, callbacks, version } => {
                http(runtime, relays, tls, callbacks, version).await
            }
        }
    }
}

async fn btp(runtime: &Rt, tls: bool) -> (SharedLink, SharedLink) {
    let (trust, certificate) = certificates("127.0.0.1");
    let plain = BtpListenerConfig::new(any_port()).token(TOKEN);
    let (scheme, config) = if tls { ("wss", plain.tls(certificate)) } else { ("ws", plain) };
    let listener = BtpListener::bind(runtime.clone(), config).await.unwrap();
    let client = LinkConfig::new(&format!("btp+{scheme}://{}", listener.local_addr())).unwrap();
    let client = client.token(TOKEN).tls(trust).open(runtime.clone()).await.unwrap();
    (client, SharedLink::new(listener.accept().await.unwrap().0))
}

async fn http(
    runtime: &Rt,
    relays: &Rt,
    tls: bool,
    callbacks: bool,
    version: HttpVersion,
) -> (SharedLink, SharedLink) {
    let (trust, certificate) = certificates("127.0.0.1");
    let open = async |peer: SocketAddr| {
        let url = format!("{}://{peer}/ilp", if tls { "https" } else { "http" });
        let mut config = LinkConfig::new(&url).unwrap().token(TOKEN).listen(any_port());
        config = config.http_version(version);
        if tls {
            config = config.tls(trust.clone()).server_tls(certificate.clone());
        }
        if callbacks {
            config = config.callback_url(&url).unwrap();
        }
        let link = config.open(runtime.clone()).await.unwrap();
        let address = link.local_addr();
        (link, address)
    };
    // Each end needs the other's port before it has its own, so a relay stands in for one.
    let stand_in = relays.listen(any_port()).await.unwrap();
    let (right, right_address) = open(stand_in.local_addr().unwrap()).await;
    let (left, left_address) = open(right_address.unwrap()).await;
    relays.spawn(Box::pin(relay(relays.clone(), stand_in, left_address.unwrap())));
    (left, right)
}

async fn relay(runtime: Rt, listener: Box<dyn Listener>, to: SocketAddr) {
    while let Ok((near, _)) = listener.accept().await {
        let far = runtime.connect("127.0.0.1", to.port());
        runtime.spawn(Box::pin(async {
            let Ok(far) = far.await else { return };
            let ((near_in, mut near_out), (far_in, mut far_out)) = (near.split(), far.split());
            select(copy(near_in, &mut far_out), copy(far_in, &mut near_out)).await;
        }));
    }
}
