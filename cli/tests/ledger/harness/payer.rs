use std::time::Duration;

use ilp_stream_tokio::{
    Asset, CredentialOptions, Credentials, Issuer, Prepare, Receipt, Reply, ServerSecret, StreamId,
    condition_of,
    packet::{PacketType, ildcp::Account},
    rng, runtime,
    sans_io::wire::{Frame, Keys, StreamPacket},
};

pub(crate) fn server_secret() -> ServerSecret {
    ServerSecret::new([7; 32])
}

/// Makes single packets, for tests that must control each one. Unless forged, they all have
/// sequence 1, and so the same packet id.
pub(crate) struct Payer {
    pub(crate) credentials: Credentials,
    keys: Keys,
}

impl Payer {
    /// With the credentials that a receiver under [`server_secret`] would issue.
    pub(crate) fn new(options: &CredentialOptions) -> Self {
        let account = Account::new("test.bob".parse().unwrap(), Asset::new("USD", 2));
        Self::with(Issuer::new(account, &server_secret()).issue(options, &mut rng()).unwrap())
    }

    pub(crate) fn tagged(tag: &str) -> Self {
        Self::new(&CredentialOptions::new().tag(tag))
    }

    /// With the credentials of a `ready` event.
    pub(crate) fn of(ready: &serde_json::Value) -> Self {
        let field = |name| ready[name].as_str().unwrap();
        Self::with(Credentials::new(
            field("address").parse().unwrap(),
            field("secret").parse().unwrap(),
        ))
    }

    pub(crate) fn with(credentials: Credentials) -> Self {
        Self { keys: Keys::derive(credentials.secret()), credentials }
    }

    pub(crate) fn packet(&self, amount: u64) -> Prepare {
        self.split(amount, &[1])
    }

    /// A packet whose money goes to `streams` in equal parts.
    pub(crate) fn split(&self, amount: u64, streams: &[u64]) -> Prepare {
        let money = |&id| Frame::StreamMoney { stream: StreamId::new(id), shares: 1 };
        let frames: Vec<_> = streams.iter().map(money).collect();
        self.forge(1, amount, &frames)
    }

    /// A fulfillable packet with any frames.
    pub(crate) fn forge(&self, sequence: u64, amount: u64, frames: &[Frame<'_>]) -> Prepare {
        let plaintext = StreamPacket::new(PacketType::Prepare, sequence, 0, frames).to_vec();
        let data = self.keys.seal(&plaintext, &mut rng());
        Prepare {
            destination: self.credentials.address().clone(),
            amount,
            condition: condition_of(&self.keys.fulfillment(&data)),
            expires_at: runtime().timestamp().saturating_add(Duration::from_secs(300)),
            data,
        }
    }

    /// The plaintext of a reply's STREAM packet.
    pub(crate) fn open(&self, reply: &Reply) -> Option<Vec<u8>> {
        self.keys.open(reply.data())
    }

    pub(crate) fn receipts(&self, reply: &Reply) -> Vec<Receipt> {
        let plaintext = self.open(reply).unwrap();
        let packet = StreamPacket::decode(&plaintext).unwrap();
        let receipts = packet.frames().iter().filter_map(|frame| match frame {
            Frame::StreamReceipt { receipt, .. } => Some(Receipt::decode(receipt).unwrap()),
            _ => None,
        });
        receipts.collect()
    }
}
