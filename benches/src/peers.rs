//! Other implementations doing the same work, in this process or in Node.

use std::{
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use futures01::{Future, future, sync::mpsc::UnboundedSender};
use ilp_stream_core::{Goal, Ratio};
use interledger_ildcp::IldcpService;
use interledger_packet::{
    Address, ErrorCode, MaxPacketAmountDetails, Prepare, Reject, RejectBuilder,
};
use interledger_service::{
    Account, BoxedIlpFuture, IncomingRequest, OutgoingRequest, OutgoingService, Username,
    incoming_service_fn, outgoing_service_fn,
};
use interledger_stream::{
    ConnectionGenerator, PaymentNotification, StreamNotificationsStore, StreamReceiverService,
    send_money,
};
use serde_json::{Value, json};

use crate::{
    pair::PACKET_AMOUNT,
    round_trips::{Case, ROUND_TRIP},
};

const SERVER_SECRET: &[u8] = &[7; 32];

#[derive(Clone, Debug)]
struct Party(Arc<(Username, Address)>);

impl Account for Party {
    type AccountId = u64;

    fn id(&self) -> u64 {
        0
    }

    fn username(&self) -> &Username {
        &self.0.0
    }

    fn ilp_address(&self) -> &Address {
        &self.0.1
    }

    fn asset_scale(&self) -> u8 {
        9
    }

    fn asset_code(&self) -> &str {
        "USD"
    }
}

#[derive(Clone, Debug, Default)]
struct Books(Arc<AtomicU64>);

impl StreamNotificationsStore for Books {
    type Account = Party;

    fn add_payment_notification_subscription(
        &self,
        _: u64,
        _: UnboundedSender<PaymentNotification>,
    ) {
    }

    fn publish_payment_notification(&self, payment: PaymentNotification) {
        self.0.fetch_add(payment.amount, Ordering::Relaxed);
    }
}

fn reject(code: ErrorCode, data: &[u8]) -> Reject {
    RejectBuilder { code, message: &[], triggered_by: None, data }.build()
}

/// `interledger-stream` 0.4. Its packets pass as objects, so it is spared the ILP parsing that
/// our side does.
#[derive(Clone, Debug)]
pub struct RustPeer {
    party: Party,
    books: Books,
    latest: Arc<Mutex<Option<Prepare>>>,
}

impl Default for RustPeer {
    fn default() -> Self {
        let party = Party(Arc::new((
            "receiver".parse().expect("a name"),
            "test.connector.receiver".parse().expect("an address"),
        )));
        let peer = Self { party, books: Books::default(), latest: Arc::default() };
        peer.pay(4);
        peer
    }
}

impl RustPeer {
    fn receiver(&self) -> impl FnMut(Prepare) -> BoxedIlpFuture + Clone + use<> {
        let nowhere = outgoing_service_fn(|_| Err(reject(ErrorCode::F02_UNREACHABLE, &[])));
        let (mut service, party) = (
            StreamReceiverService::new(SERVER_SECRET.into(), self.books.clone(), nowhere),
            self.party.clone(),
        );
        move |prepare| {
            service.send_request(OutgoingRequest {
                from: party.clone(),
                to: party.clone(),
                original_amount: prepare.amount(),
                prepare,
            })
        }
    }

    /// Both ends of a payment of `packets` packets.
    pub fn pay(&self, packets: u64) {
        let (mut receiver, latest) = (self.receiver(), self.latest.clone());
        let path = incoming_service_fn(
            move |IncomingRequest { prepare, .. }: IncomingRequest<Party>| -> BoxedIlpFuture {
                if prepare.amount() > PACKET_AMOUNT {
                    let details =
                        MaxPacketAmountDetails::new(prepare.amount(), PACKET_AMOUNT).to_bytes();
                    return Box::new(future::err(reject(
                        ErrorCode::F08_AMOUNT_TOO_LARGE,
                        &details,
                    )));
                }
                latest.lock().expect("no panic").get_or_insert_with(|| prepare.clone());
                receiver(prepare)
            },
        );
        let (address, secret) = ConnectionGenerator::new(bytes04::Bytes::from(SERVER_SECRET))
            .generate_address_and_secret(self.party.ilp_address());
        self.books.0.store(0, Ordering::Relaxed);
        send_money(IldcpService::new(path), &self.party, address, &secret, packets * PACKET_AMOUNT)
            .wait()
            .map(drop)
            .expect("a payment");
        assert_eq!(self.books.0.load(Ordering::Relaxed), packets * PACKET_AMOUNT);
    }

    /// Its receiver, which is stateless, fulfilling `packets` packets.
    pub fn receive(&self, packets: u64) {
        let (mut receiver, prepare) =
            (self.receiver(), self.latest.lock().expect("no panic").clone().expect("a Prepare"));
        for _ in 0..packets {
            receiver(prepare.clone()).wait().expect("a Fulfill");
        }
    }
}

/// Runs a script of `conformance/js`, and gives the JSON that it prints.
fn node(script: &str, input: &Value) -> Value {
    let script = format!("{}/../conformance/js/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new("node");
    let mut node =
        command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("Node");
    serde_json::to_writer(node.stdin.take().expect("a pipe"), input).expect("a reader");
    let output = node.wait_with_output().expect("Node");
    assert!(output.status.success(), "was `npm ci` run in conformance/js?");
    serde_json::from_slice(&output.stdout).expect("JSON")
}

/// Wall nanoseconds a packet of the JavaScript packages, by the names in `conformance/js/speed.js`.
pub fn javascript(packets: u64) -> impl Fn(&str) -> f64 {
    let figures = node("speed.js", &packets.into());
    move |name| figures[name].as_f64().expect("a figure")
}

/// The round trips that `@interledger/pay` takes for each case that it completes.
pub fn round_trips_of_pay(cases: &[Case]) -> Vec<Option<f64>> {
    let terms = |it: &Ratio| [it.numerator(), it.denominator()].map(|term| term.to_string());
    let cases = cases.iter().map(|Case { assets, price, rates, limit, goal }| {
        let (Goal::Send(amount) | Goal::Deliver(amount)) = goal;
        json!({
            "assets": assets.each_ref().map(|it| json!({ "code": it.code(), "scale": it.scale() })),
            "price": terms(price),
            "rates": rates.iter().map(terms).collect::<Vec<_>>(),
            "limit": limit.to_string(),
            "goal": if let Goal::Send(_) = goal { "amountToSend" } else { "amountToDeliver" },
            "amount": amount.to_string(),
        })
    });
    let input = json!({ "roundTrip": ROUND_TRIP.as_millis(), "cases": cases.collect::<Vec<_>>() });
    serde_json::from_value(node("round_trips.js", &input)).expect("a list")
}
