//! SPSP queries that keep to public addresses. They run in the simulator, so nothing is dialled.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex},
    time::Instant,
};

use futures_util::future::join;
use ilp_stream_conformance::{on_every_adapter, on_simulator};
use ilp_stream_tokio::{
    Runtime,
    runtime::{BoxFuture, Listener, Socket},
    spsp::{Query, SpspErrorKind},
    tls::TlsClientConfig,
};

use crate::{
    Rt,
    raw::{Port, Tcp, self_signed},
};

on_every_adapter!(an_adapter_resolves_names);

/// The one address at which somebody answers: the simulated host itself.
pub(crate) const WALLET: &str = "11.0.0.1";

/// Records what it is asked, and gives the scripted answers to lookups, one after the other.
#[derive(Debug)]
pub(crate) struct Recorder {
    simulated: Rt,
    answers: Mutex<Vec<&'static str>>,
    asked: Mutex<Vec<String>>,
}

impl Recorder {
    pub(crate) fn new(simulated: &Rt, answers: &[&'static str]) -> Arc<Self> {
        let answers = Mutex::new(answers.into());
        Arc::new(Self { simulated: simulated.clone(), answers, asked: Mutex::default() })
    }

    pub(crate) fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    async fn failure(self: &Arc<Self>, query: Query) -> SpspErrorKind {
        query.send(self.clone()).await.unwrap_err().kind()
    }
}

impl Runtime for Recorder {
    fn resolve(&self, name: &str) -> BoxFuture<io::Result<Vec<IpAddr>>> {
        self.asked.lock().unwrap().push(format!("resolve {name}"));
        let answer = self.answers.lock().unwrap().remove(0).split_whitespace();
        Box::pin(async { Ok(answer.map(|address| address.parse().unwrap()).collect()) })
    }

    fn connect(&self, host: &str, port: u16) -> BoxFuture<io::Result<Box<dyn Socket>>> {
        self.asked.lock().unwrap().push(format!("connect {host}"));
        match host {
            WALLET => self.simulated.connect("localhost", port),
            _ => Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) }),
        }
    }

    fn listen(&self, address: SocketAddr) -> BoxFuture<io::Result<Box<dyn Listener>>> {
        self.simulated.listen(address)
    }

    fn spawn(&self, task: BoxFuture<()>) {
        self.simulated.spawn(task);
    }

    fn now(&self) -> Instant {
        self.simulated.now()
    }

    fn sleep_until(&self, deadline: Instant) -> BoxFuture<()> {
        self.simulated.sleep_until(deadline)
    }
}

fn query(host: &str) -> Query {
    Query::new(format!("https://{host}/bob").parse().unwrap())
}

#[test]
fn a_special_address_is_refused_in_any_notation() {
    let hosts = "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.1 0x7f000001 \
        2130706433 0177.0.0.1 %31%30.0.0.1 169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.1 \
        192.0.2.1 192.88.99.2 %EF%BC%91%EF%BC%90.0.0.1 %F0%9D%9F%99%F0%9D%9F%98.0.0.1 \
        [100::1] [100:0:0:1::1] [5f00::1] 192.168.0.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 [::] \
        [::1] [::10.0.0.1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [2001::1] \
        [2001:db8::1] [2002:a00:1::] [3fff::1] [fd00::1] [fe80::1] [fec0::1] [ff02::1]";
    on_simulator(async |runtime| {
        let recorder = Recorder::new(&runtime, &[]);
        for host in hosts.split_whitespace() {
            assert_eq!(recorder.failure(query(host)).await, SpspErrorKind::NotPublic, "{host}");
        }
        assert_eq!(recorder.asked(), [""; 0]);
    });
}

#[test]
fn only_the_public_addresses_of_a_name_are_tried() {
    const PUBLIC: &str = "9.255.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.0.0.1 \
        ::ffff:11.0.0.2 64:ff9b::b00:2 2001:200::1";
    on_simulator(async |runtime| {
        let mixed = format!("10.0.0.1 {PUBLIC} fd00::1").leak();
        let recorder = Recorder::new(&runtime, &["10.0.0.1 ::1", mixed]);
        assert_eq!(recorder.failure(query("inside.example")).await, SpspErrorKind::NotPublic);
        assert_eq!(recorder.failure(query("both.example")).await, SpspErrorKind::Unreachable);
        let mut expected = vec!["resolve inside.example".into(), "resolve both.example".into()];
        expected.extend(PUBLIC.split_whitespace().map(|address| format!("connect {address}")));
        assert_eq!(recorder.asked(), expected);
    });
}

#[test]
fn each_redirect_is_judged_afresh() {
    for location in ["/again", "https://inside.example/", "https://192.168.0.1/"] {
        on_simulator(async |runtime| {
            let (acceptor, pem) = self_signed("wallet.example");
            let port = Port::bind(&runtime).await;
            let redirect = async {
                let socket = acceptor.accept(port.accept().await.0).await.unwrap();
                let mut socket = Tcp(Box::new(socket));
                socket.answer(302, &format!("Location: {location}\r\n"), b"").await;
                socket
            };
            // Every lookup after the first leads inside, even for the same name.
            let recorder = Recorder::new(&runtime, &[WALLET, "10.0.0.1"]);
            let query = query(&format!("wallet.example:{}", port.address().port()));
            let query = query.tls(TlsClientConfig::from_ca_pem(pem).unwrap());
            assert_eq!(join(recorder.failure(query), redirect).await.0, SpspErrorKind::NotPublic);
            let asked = recorder.asked();
            assert_eq!(asked[..2], ["resolve wallet.example", &format!("connect {WALLET}")]);
            assert!(asked[2..].iter().all(|call| call.starts_with("resolve")), "{asked:?}");
        });
    }
}

async fn an_adapter_resolves_names(runtime: Rt) {
    let addresses = runtime.resolve("localhost").await.unwrap();
    assert!(!addresses.is_empty() && addresses.iter().all(IpAddr::is_loopback), "{addresses:?}");
}
