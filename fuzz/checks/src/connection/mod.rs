//! A client or a server against a peer that holds the secret and obeys no rule.

mod books;
mod endpoint;

use arbitrary::Arbitrary;
use endpoint::{Call, Endpoint};
use ilp_stream_core::{
    Connection, CredentialOptions, Credentials, Handling, Instant, ReceiptKey, Route, Server,
    packet::{Condition, PacketType, Prepare, Reply},
    wire::{Frame, condition_of},
};

use crate::{
    fixtures::{at, expiry, issuer, rng, usd},
    remote::{Path, Remote, Response},
    script::{self, Frames, Id, Number, Settings, Span},
};

#[derive(Arbitrary, Debug)]
struct Setup {
    is_server: bool,
    client_has_address: bool,
    has_receipts: bool,
    receive_max: Number,
    overshoot: Option<u8>,
    path: Path,
    settings: Settings,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Pay(Id, Number),
    Frames(Frames),
    Prepare {
        amount: Number,
        minimum: Option<Number>,
        flaw: u8,
        frames: Frames,
    },
    Replay(u8),
    Call(Id, Call),
    /// A call, and then honest answers to everything for up to 8 round trips.
    CallAndConverse(Id, Call, u8),
    Decide(u8, u8),
    Poll,
    Respond(u8, Response),
    RespondToAll(Response),
    Wait(Span),
    WaitForDeadline,
    Settle(u8, bool),
    ChangePath(Path),
}

/// Drives a [`Server`] and its [`Connection`]s, or a client, and checks the rules after each step.
pub fn connection(input: &[u8]) {
    let Some((setup, steps)) = script::read::<Setup, Step>(input) else { return };
    let mut run = Run::new(setup);
    for step in &steps {
        run.step(step);
    }
    if let Some(endpoint) = &mut run.endpoint {
        endpoint.take_everything();
        endpoint.wind_down();
    }
}

struct Run {
    setup: Setup,
    credentials: Credentials,
    server: Server,
    endpoint: Option<Endpoint>,
    /// Seals the peer's Prepares.
    peer: Remote,
    prepares: Vec<Prepare>,
    seeds: u64,
}

impl Run {
    fn new(setup: Setup) -> Self {
        let mut options = CredentialOptions::new();
        if setup.has_receipts {
            options = options.receipts(ReceiptKey::new([1; 16], [2; 32]));
        }
        let credentials = issuer().issue(&options, &mut rng(1)).unwrap();
        let config = (setup.settings.config())
            .receive_max(setup.receive_max.0)
            .receive_overshoot(setup.overshoot.unwrap_or(0).into());
        let mut run = Self {
            server: Server::new(config.clone(), issuer()),
            peer: Remote::new(credentials.secret(), setup.path, &setup.settings),
            setup,
            credentials,
            endpoint: None,
            prepares: Vec::new(),
            seeds: 2,
        };
        let address = run.setup.client_has_address.then_some("test.one");
        if run.setup.is_server {
            let greeting = Frame::ConnectionNewAddress { address: address.unwrap_or("") };
            run.step(&Step::Frames(Frames(vec![greeting])));
        } else {
            let (now, address) = (at(Instant::START), address.map(|text| text.parse().unwrap()));
            let client = Connection::client(now, config, &run.credentials, usd(), address, rng(2));
            run.adopt(client, None, Instant::START);
            run.step(&Step::Call(Id::FIRST, Call::Open));
        }
        run
    }

    fn adopt(
        &mut self,
        connection: Connection,
        id: Option<ilp_stream_core::ConnectionId>,
        now: Instant,
    ) {
        let Setup { path, ref settings, receive_max, overshoot, .. } = self.setup;
        let remote = Remote::new(self.credentials.secret(), path, settings);
        let books = books::Books::new(receive_max.0, overshoot.unwrap_or(0).into());
        self.endpoint = Some(Endpoint::new(connection, id, remote, books, now));
    }

    fn step(&mut self, step: &Step) {
        match (step, &mut self.endpoint) {
            (&Step::Pay(id, amount), _) => self.send(
                amount.0,
                0,
                u8::MAX,
                &[Frame::StreamMoney { stream: id.stream(), shares: 1 }],
            ),
            (Step::Frames(frames), _) => self.send(0, 0, u8::MAX, &frames.0),
            (Step::Prepare { amount, minimum, flaw, frames }, _) => {
                self.send(amount.0, minimum.map_or(0, |minimum| minimum.0), *flaw, &frames.0)
            }
            (&Step::Replay(age), _) => {
                if let Some(prepare) = self.prepares.iter().rev().nth(usize::from(age % 8)) {
                    self.deliver(&prepare.clone());
                }
            }
            (_, None) => {}
            (Step::Call(id, call), Some(endpoint)) => endpoint.call(id.stream(), call),
            (Step::CallAndConverse(id, call, rounds), Some(endpoint)) => {
                endpoint.call(id.stream(), call);
                endpoint.converse(1 + rounds % 8);
            }
            (&Step::Decide(which, verdict), Some(endpoint)) => endpoint.decide(which, verdict),
            (Step::Poll, Some(endpoint)) => endpoint.poll(),
            (Step::Respond(which, response), Some(endpoint)) => endpoint.respond(*which, response),
            (Step::RespondToAll(response), Some(endpoint)) => endpoint.respond_to_all(response),
            (Step::Wait(span), Some(endpoint)) => endpoint.wake(endpoint.now + span.duration()),
            (Step::WaitForDeadline, Some(endpoint)) => endpoint.wait_for_deadline(),
            (&Step::Settle(which, is_paid), Some(endpoint)) => endpoint.settle(which, is_paid),
            (&Step::ChangePath(path), Some(endpoint)) => endpoint.remote.path = path,
        }
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.audit();
        }
    }

    fn now(&self) -> Instant {
        self.endpoint.as_ref().map_or(Instant::START, |endpoint| endpoint.now)
    }

    fn send(&mut self, amount: u64, minimum: u64, flaw: u8, frames: &[Frame<'_>]) {
        let now = at(self.now());
        let packet_type = if flaw == 1 { PacketType::Fulfill } else { PacketType::Prepare };
        let sequence = if flaw < 16 { flaw.into() } else { self.prepares.len() as u64 };
        let data = self.peer.seal(packet_type, sequence, minimum, frames);
        let mut prepare = Prepare {
            destination: self.credentials.address().clone(),
            amount,
            condition: condition_of(&self.peer.keys.fulfillment(&data)),
            expires_at: expiry(now),
            data,
        };
        match flaw {
            16..24 => prepare.data.truncate(usize::from(flaw) + 10),
            24..32 => prepare.expires_at = now.wall(),
            32..48 => prepare.condition = Condition::new([flaw; 32]),
            _ => {}
        }
        self.deliver(&prepare);
        self.prepares.push(prepare);
    }

    fn deliver(&mut self, prepare: &Prepare) {
        let now = self.now();
        for _ in 0..2 {
            self.seeds += 1;
            let seed = self.seeds;
            match self.setup.is_server.then(|| self.server.route(at(now), prepare, || rng(seed))) {
                Some(Route::Refused(reply)) => return assert!(matches!(reply, Reply::Reject(_))),
                Some(Route::New(id, connection)) => self.adopt(*connection, Some(id), now),
                Some(Route::Existing(_)) | None => {}
            }
            let endpoint = self.endpoint.as_mut().unwrap();
            if endpoint.deliver(prepare) == Handling::Taken {
                return;
            }
            self.server.remove(endpoint.id.expect("a client handed a Prepare back"));
            endpoint.wind_down();
            self.endpoint = None;
        }
        panic!("a new connection handed back its first Prepare");
    }
}
