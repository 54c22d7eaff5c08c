//! Two links that face each other, in every form.

use std::net::SocketAddr;

use futures_util::{AsyncReadExt, future::select, io::copy};
use ilp_stream_tokio::{
    link::{BtpListener, BtpListenerConfig, LinkConfig, MemoryLink, SharedLink},
    runtime::Listener,
    tls::{TlsClientConfig, TlsServerConfig},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Rt;

pub(crate) const TOKEN: &str = "open-sesame";

pub(crate) fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

/// A new authority, and a certificate for `host` that it signed.
pub(crate) fn certificates(host: &str) -> (TlsClientConfig, TlsServerConfig) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, format!("authority of {host}"));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([host.to_owned()]).unwrap().signed_by(&key, &authority);
    (
        TlsClientConfig::from_ca_pem(authority.pem()).unwrap(),
        TlsServerConfig::from_pem(leaf.unwrap().pem(), key.serialize_pem()).unwrap(),
    )
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Memory,
    Btp { tls: bool },
    Http { tls: bool, callbacks: bool },
}

pub(crate) const FORMS: [Form; 7] = [
    Form::Memory,
    Form::Btp { tls: false },
    Form::Btp { tls: true },
    Form::Http { tls: false, callbacks: false },
    Form::Http { tls: true, callbacks: false },
    Form::Http { tls: false, callbacks: true },
    Form::Http { tls: true, callbacks: true },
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
            Self::Http { tls, callbacks } => http(runtime, relays, tls, callbacks).await,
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

async fn http(runtime: &Rt, relays: &Rt, tls: bool, callbacks: bool) -> (SharedLink, SharedLink) {
    let (trust, certificate) = certificates("127.0.0.1");
    let open = async |peer: SocketAddr| {
        let url = format!("{}://{peer}/ilp", if tls { "https" } else { "http" });
        let mut config = LinkConfig::new(&url).unwrap().token(TOKEN).listen(any_port());
        if tls {
            config = config.tls(trust.clone()).server_tls(certificate.clone());
        }
        if callbacks {
            config = config.callback_url(&url).unwrap();
        }
        config.open_with_local_addr(runtime.clone()).await.unwrap()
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
