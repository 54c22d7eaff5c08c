//! Addresses, and the tokens inside them.

use arbitrary::{Arbitrary, Unstructured};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ilp_stream_core::{
    Config, CredentialOptions, Credentials, Error, Instant, ReceiptKey, Received,
    StatelessReceiver, StreamId, Ticket,
    packet::{Address, Asset, PacketType, Prepare, Timestamp},
    wire::{Frame, Keys, StreamPacket, condition_of},
};

use crate::fixtures::{at, expiry, issuer, rng};

#[derive(Arbitrary, Debug)]
struct Issue<'a> {
    receipt_nonce: Option<[u8; 16]>,
    expires_at: Option<i64>,
    asset: Option<(&'a str, u8)>,
    /// The character of the token to replace, and its replacement.
    tampering: (usize, u8),
    tag: &'a str,
}

/// Reads the input as an address, as a token, and as the options of new credentials.
pub fn credentials(input: &[u8]) {
    address(input);
    let issuer = issuer();
    if let Ok(forged) = issuer.account().address().with_suffix(&URL_SAFE_NO_PAD.encode(input)) {
        assert_eq!(issuer.tag(&forged), None);
    }
    if let Ok(issue) = Issue::arbitrary_take_rest(Unstructured::new(input)) {
        issue_and_redeem(&StatelessReceiver::new(Config::new(), issuer), &issue);
    }
}

/// Compares the parser with a plain reading of RFC 15.
fn address(input: &[u8]) {
    const SCHEMES: &str = "g private example peer self test test1 test2 test3 local";
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"_~-".contains(byte);
    let segments: Vec<&[u8]> = input.split(|&byte| byte == b'.').collect();
    let is_valid = input.len() <= 1023
        && segments.len() > 1
        && SCHEMES.split(' ').any(|scheme| scheme.as_bytes() == segments[0])
        && segments.iter().all(|segment| !segment.is_empty() && segment.iter().all(is_allowed));
    let parsed = Address::try_from(input);
    assert_eq!(parsed.is_ok(), is_valid, "{parsed:?}");
    let Ok(address) = parsed else { return };
    assert_eq!(address.as_str().as_bytes(), input);
    assert_eq!(address.last_segment().as_bytes(), segments[segments.len() - 1]);
    let parent = Address::try_from(&segments[..2].join(&b'.')[..]).unwrap();
    assert_eq!(address.segment_after(&parent), segments.get(2).copied());
}

fn issue_and_redeem(receiver: &StatelessReceiver, issue: &Issue<'_>) {
    let mut options = CredentialOptions::new().tag(issue.tag);
    if let Some(nonce) = issue.receipt_nonce {
        options = options.receipts(ReceiptKey::new(nonce, [3; 32]));
    }
    if let Some(millis) = issue.expires_at {
        options = options.expires_at(Timestamp::from_unix_millis(millis));
    }
    if let Some((code, scale)) = issue.asset {
        options = options.asset(Asset::new(code, scale));
    }
    let credentials = match receiver.issuer().issue(&options, &mut rng(1)) {
        Ok(credentials) => credentials,
        Err(error) => {
            let asset_len = issue.asset.map_or(0, |(code, _)| code.len());
            assert_eq!(error, Error::TagTooLong);
            return assert!(issue.tag.len() + asset_len > 600);
        }
    };
    let tag = Some(issue.tag).filter(|tag| !tag.is_empty());
    assert_eq!(receiver.issuer().tag(credentials.address()).as_deref(), tag);

    let now = at(Instant::START).wall().unix_millis();
    let ticket = pay(receiver, &credentials);
    assert_eq!(ticket.is_some(), issue.expires_at.is_none_or(|expiry| expiry > now));
    if let Some(ticket) = ticket {
        assert_eq!((ticket.tag(), ticket.receipt_nonce()), (tag, issue.receipt_nonce.as_ref()));
    }

    let mut text = credentials.address().as_bytes().to_vec();
    let index = issue.tampering.0 % text.len();
    text[index] = issue.tampering.1;
    if let Some(address) = Address::try_from(&text[..]).ok().filter(|a| a != credentials.address())
    {
        assert!(pay(receiver, &Credentials::new(address, credentials.secret().clone())).is_none());
    }
}

fn pay(receiver: &StatelessReceiver, credentials: &Credentials) -> Option<Ticket> {
    let (keys, now) = (Keys::derive(credentials.secret()), at(Instant::START));
    let money = [Frame::StreamMoney { stream: StreamId::new(1), shares: 1 }];
    let plaintext = StreamPacket::new(PacketType::Prepare, 1, 0, &money).to_vec();
    let data = keys.seal(&plaintext, &mut rng(2));
    let fulfillment = keys.fulfillment(&data);
    let prepare = Prepare {
        destination: credentials.address().clone(),
        amount: 5,
        condition: condition_of(&fulfillment),
        expires_at: expiry(now),
        data,
    };
    match receiver.receive(now, &prepare, &mut rng(3)) {
        Received::Money(money) => Some(money.ticket().clone()),
        Received::Reply(_) => None,
    }
}
