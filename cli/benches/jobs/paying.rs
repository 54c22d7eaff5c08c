//! `pay`, as whole processes.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use ilp_stream_tokio::{
    Asset, Client, CredentialOptions, Link, Order, Prepare, Reject, Reply,
    link::{BtpConfig, BtpLink, BtpListener, BtpListenerConfig, SendError},
    packet::AmountTooLarge,
    runtime,
};
use tokio::sync::oneshot;

use crate::site::{Service, Site, medians, size, text, timed};

const MAX_PACKET: u64 = 100;
/// Where Debian and its relatives keep the system's roots.
const ROOTS: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs"];

/// A network with a receiver, in a new folder that has the ledgers `payer.db` and `payee.db`.
struct Route {
    receiver: Service,
    _net: Service,
    link: String,
    site: Site,
}

impl Route {
    fn new(net: &str, receive: &str) -> Self {
        let site = Site::new();
        site.run("init --ledger payer.db");
        site.run("init --ledger payee.db");
        let net =
            site.serve(&format!("net --listen 0 --asset USD:2 --max-packet {MAX_PACKET} {net}"));
        let link = format!("--link {}", text(&net.ready, "url"));
        let receiver = site.serve(&format!("receive --stateless --spsp 0 {link} {receive}"));
        Self { receiver, _net: net, link, site }
    }

    /// The time of a `pay` that sends so many full packets.
    fn pay(self, packets: u64, arguments: &str) -> Duration {
        let time = self.site.run(&format!("pay {} {arguments}", self.link)).0;
        self.receiver.stop_with(packets);
        time
    }

    fn pay_once(self, packets: u64, flags: &str) -> Duration {
        let (to, amount) = (self.receiver.destination(), packets * MAX_PACKET);
        self.pay(packets, &format!("{to} --send {amount} {flags}"))
    }
}

pub(crate) fn network() {
    let packets = size(100_000, 200);
    let [link, plain, booked] = medians(3, || {
        [
            over_one_link(packets),
            Route::new("", "").pay_once(packets, ""),
            Route::new("", "--ledger payee.db").pay_once(packets, "--ledger payer.db --id one"),
        ]
    });
    let [link_rate, plain_rate, booked_rate] =
        [link, plain, booked].map(|time| packets as f64 / time.as_secs_f64());
    let (share, cost) = (plain_rate / link_rate, booked.div_duration_f64(plain));
    println!("{packets} packets, in packets a second");
    println!("  over one BTP link, on two threads   {link_rate:>7.0}");
    println!("  `pay` through `net` to `receive`    {plain_rate:>7.0}: {share:.2} of that");
    println!("  with a SQLite journal and ledger    {booked_rate:>7.0}: {cost:.2} times as long");
}

/// A link with a connector's packet limit.
struct Limited(BtpLink);

impl Link for Limited {
    async fn send(&self, prepare: Prepare) -> Result<Reply, SendError> {
        match prepare.amount {
            ..=MAX_PACKET => self.0.send(prepare).await,
            received => Ok(Reject::from(AmountTooLarge { received, maximum: MAX_PACKET }).into()),
        }
    }
}

/// The time of the library's payment, with each end on a thread of its own.
fn over_one_link(packets: u64) -> Duration {
    let executor = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let builder = |address: &str| {
        Client::builder(runtime()).account(address.parse().unwrap(), Asset::new("USD", 2))
    };
    let (listening, url) = oneshot::channel();
    let (serving, credentials) = oneshot::channel();
    let (paid, end) = oneshot::channel();
    let receiving = async move {
        let config = BtpListenerConfig::new(([127, 0, 0, 1], 0).into()).any_token();
        let listener = BtpListener::bind(runtime(), config).await.unwrap();
        listening.send(format!("btp+ws://{}", listener.local_addr())).unwrap();
        let bob = builder("test.bob").open(listener.accept().await.unwrap().0).await.unwrap();
        let server = bob.server().stateless().listen().unwrap();
        serving.send(server.credentials(&CredentialOptions::new()).unwrap()).unwrap();
        end.await.unwrap();
        server.totals().packets
    };
    let receiver = thread::spawn(move || executor().block_on(receiving));
    let time = executor().block_on(async {
        let link = BtpLink::connect(runtime(), BtpConfig::new(&url.await.unwrap()).unwrap());
        let alice = builder("test.alice").open(Limited(link.await.unwrap())).await.unwrap();
        let (credentials, began) = (credentials.await.unwrap(), Instant::now());
        alice.pay(&credentials, Order::send(packets * MAX_PACKET)).await.unwrap();
        paid.send(()).unwrap();
        began.elapsed()
    });
    assert_eq!(receiver.join().unwrap(), packets);
    time
}

pub(crate) fn payouts() {
    let (count, net) = size((5000, "--delay 25ms"), (20, ""));
    let [one, many] = medians(3, || {
        let route = Route::new(net, "");
        let spsp = text(&route.receiver.ready, "spsp").trim_end_matches('/');
        let rows = (0..count).map(|at| format!("may-{at},{spsp}/payee-{at},1.00USD\n"));
        route.site.write("payouts.csv", rows.collect::<String>());
        let batch = "--batch payouts.csv --ledger payer.db --jobs 1000 --allow-private";
        [Route::new(net, "").pay_once(count, ""), route.pay(count, batch)]
    });
    let ratio = many.div_duration_f64(one);
    println!("Over a round trip of 50 ms");
    println!("  one payment of {count} packets        {one:>7.2?}");
    println!("  {count} payouts, 1,000 at a time      {many:>7.2?}: {ratio:.2} times as long");
}

pub(crate) fn https() {
    let (site, made) = (Site::new(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]));
    let made = made.unwrap();
    site.write("server.pem", made.cert.pem());
    site.write("server.key", made.signing_key.serialize_pem());
    site.write("roots.pem", fs::read_to_string(ROOTS[0]).unwrap_or_default() + &made.cert.pem());
    let account = "--token t --asset USD:2 --address";
    let [plain, secure] = ["", "--tls-cert server.pem --tls-key server.key"]
        .map(|tls| site.serve(&format!("receive --stateless --listen 0 {account} test.bob {tls}")));
    let pay = |receiver: &Service, scheme: &str, flags: &str| {
        let (to, host) = (receiver.destination(), text(&receiver.ready, "listen"));
        site.command(&format!(
            "pay {to} --send 5 --link {scheme}://{host} {account} test.alice {flags}"
        ))
    };
    let mut rounds = 0;
    let [http, private, public] = medians(41, || {
        rounds += 1;
        let roots = [("SSL_CERT_FILE", "roots.pem"), ("SSL_CERT_DIR", ROOTS[1])];
        [
            timed(&mut pay(&plain, "http", "")).0,
            timed(&mut pay(&secure, "https", "--tls-ca server.pem")).0,
            timed(pay(&secure, "https", "").envs(roots)).0,
        ]
    });
    plain.stop_with(rounds);
    secure.stop_with(2 * rounds);
    println!("One payment, as a whole process");
    println!("  over HTTP                           {http:>7.1?}");
    for (trust, time) in [("one authority", private), ("the system's roots", public)] {
        let ratio = time.div_duration_f64(http);
        println!("  over HTTPS, with {trust:<18} {time:>7.1?}: {ratio:.2} times as long");
    }
}
