//! A peer that behaves as Rhyza, the successor of Rafiki, does. It is written from a reading of
//! Rhyza's source, and shares no code with our links or our senders.
//!
//! - It knows only callback mode: a Prepare must get 202, and a reply in the response is an error.
//! - Replies go to a URL that is configured, so it sends no `Callback-Url`.
//! - A payment is one packet, with no greeting, probe or goodbye. Its sequence is always 1, and its
//!   frames are an empty ConnectionNewAddress and one StreamMoney.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ilp_stream_conformance::on_every_runtime;
use ilp_stream_core::wire::{Frame, Keys, StreamPacket};
use ilp_stream_tokio::{
    Asset, Client, Config, CredentialOptions, Credentials, Prepare, Reply, StreamId, Ticket,
    condition_of,
    link::{HttpConfig, HttpLink},
    packet::PacketType,
    rng,
};

use crate::{
    Rt,
    http::BEARER,
    http_callback::with_id,
    packets::code,
    pairs::{TOKEN, any_port},
    raw::{Port, Tcp},
};

on_every_runtime!(it_pays_both_receivers_in_callback_mode);

struct Rhyza {
    runtime: Rt,
    port: Port,
    socket: Tcp,
    requests: u64,
}

impl Rhyza {
    fn packet(&self, to: &Credentials, amount: u64, minimum: u64) -> Prepare {
        let frames = [
            Frame::ConnectionNewAddress { address: "" },
            Frame::StreamMoney { stream: StreamId::new(1), shares: 1 },
        ];
        let plaintext = StreamPacket::new(PacketType::Prepare, 1, minimum, &frames).to_vec();
        let keys = Keys::derive(to.secret());
        let data = keys.seal(&plaintext, &mut rng());
        Prepare {
            destination: to.address().clone(),
            amount,
            condition: condition_of(&keys.fulfillment(&data)),
            expires_at: self.runtime.timestamp().saturating_add(Duration::from_secs(60)),
            data,
        }
    }

    async fn send(&mut self, prepare: &Prepare) -> Reply {
        self.requests += 1;
        let id = format!("00000000-0000-4000-8000-{:012}", self.requests);
        let headers = format!("{}Content-Type: application/octet-stream\r\n", with_id(&id));
        assert_eq!(self.socket.post(&headers, &prepare.to_bytes()).await.status(), 202);
        let callback = self.port.accept().await.answer(200, "Connection: close\r\n", b"").await;
        assert!(callback.head.starts_with("POST /ilp/callback "), "{}", callback.head);
        assert!(callback.head.to_lowercase().contains(&BEARER.to_lowercase()));
        assert_eq!(callback.header("request-id"), Some(&*id));
        Reply::decode(callback.body).unwrap()
    }

    /// Pays `amount`, and checks the fulfillment and all that the receiver says.
    async fn pay(&mut self, to: &Credentials, amount: u64) -> Prepare {
        let prepare = self.packet(to, amount, amount);
        let Reply::Fulfill(fulfill) = self.send(&prepare).await else { panic!("it was rejected") };
        assert_eq!(condition_of(&fulfill.fulfillment), prepare.condition);
        let plaintext = Keys::derive(to.secret()).open(&fulfill.data).unwrap();
        let reply = StreamPacket::decode(&plaintext).unwrap();
        assert_eq!((reply.sequence(), reply.amount()), (1, amount));
        assert!(reply.frames().contains(&Frame::ConnectionAssetDetails { code: "USD", scale: 2 }));
        prepare
    }
}

async fn it_pays_both_receivers_in_callback_mode(runtime: Rt) {
    for is_stateless in [false, true] {
        let port = Port::bind(&runtime).await;
        let url = format!("http://{}/ilp", port.address());
        let config = HttpConfig::new(&url).unwrap().token(TOKEN).listen(any_port());
        let config = config.callback_url(&format!("{url}/callback")).unwrap();
        let link = HttpLink::open(runtime.clone(), config).await.unwrap();
        let socket = Tcp::connect(&runtime, link.local_addr().unwrap()).await;
        let mut rhyza = Rhyza { runtime: runtime.clone(), port, socket, requests: 0 };

        let builder = Client::builder(runtime.clone());
        let builder = builder.account("test.bob".parse().unwrap(), Asset::new("USD", 2));
        let client = builder.open(link).await.unwrap();
        let booked = Arc::new(Mutex::new(Vec::new()));
        let books = booked.clone();
        let builder = client.server().config(Config::new().receive_max(u64::MAX));
        let builder = builder.should_fulfill(move |ticket: Ticket| {
            books.lock().unwrap().push((ticket.tag().unwrap().to_owned(), ticket.amount()));
            async { ticket.accept().await.unwrap() }
        });
        let server = if is_stateless { builder.stateless() } else { builder }.listen().unwrap();
        let [rent, tips] = ["rent", "tips"]
            .map(|tag| server.credentials(&CredentialOptions::new().tag(tag)).unwrap());

        // Payments to one address repeat the sequence, and two of them the amount as well.
        let payments = [(&rent, "rent", 500), (&tips, "tips", 7), (&rent, "rent", 500)];
        let mut paid = Vec::new();
        for (to, _, amount) in payments {
            paid.push(rhyza.pay(to, amount).await);
        }
        let short = rhyza.packet(&rent, 99, 100);
        assert_eq!(code(&rhyza.send(&short).await), "Application Error");
        if !is_stateless {
            // A stateless receiver leaves replays to its hook.
            assert!(matches!(rhyza.send(&paid[0]).await, Reply::Reject(_)));
        }
        rhyza.pay(&rent, 1).await;

        let expected = payments.map(|(_, tag, amount)| (tag.to_owned(), amount));
        assert_eq!(*booked.lock().unwrap(), [&expected[..], &[("rent".into(), 1)]].concat());
        assert_eq!(server.close().await.received, 1008);
    }
}
