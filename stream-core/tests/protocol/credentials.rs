//! Secrets, the tokens that an issuer seals into addresses, and receipts.

use ilp_stream_core::{packet::Asset, wire::Frame, *};
use proptest::prelude::*;

use crate::{peer::*, world::*};

fn is_honoured(issuer: Issuer, credentials: Credentials) -> bool {
    let prepare = Forge::new(credentials).prepare(0, &[]);
    matches!(Server::new(Config::new(), issuer).route(start(), &prepare, || rng(1)), Route::New(..))
}

fn tagged(tag: &str) -> Result<Credentials, Error> {
    issuer().issue(&CredentialOptions::new().tag(tag), &mut rng(1))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_secret_is_read_in_any_base64(bytes: [u8; 32]) {
        let secret = SharedSecret::new(bytes);
        let standard = secret.to_base64();
        let url_safe = standard.replace('+', "-").replace('/', "_").replace('=', "");
        for text in [format!("\u{feff} {standard}\r\n"), standard, url_safe] {
            prop_assert_eq!(text.parse(), Ok(secret.clone()));
        }
    }

    #[test]
    fn a_tag_is_read_back_from_the_address_alone(tag in ".{1,100}") {
        let address = tagged(&tag).unwrap().address().with_suffix("more").unwrap();
        prop_assert_eq!(issuer().tag(&address), Some(tag.into()));
    }
}

#[test]
fn text_that_is_no_secret_says_why() {
    let parse = |text: &str| text.parse::<ServerSecret>().unwrap_err();
    assert_eq!(parse(""), ParseSecretError::WrongLength(0));
    assert_eq!(parse(&"A".repeat(42)), ParseSecretError::WrongLength(31));
    assert_eq!(parse(&"ab".repeat(32)), ParseSecretError::WrongLength(48));
    assert_eq!(parse(&"A".repeat(4000)), ParseSecretError::WrongLength(3000));
    assert_eq!(parse("pass*word"), ParseSecretError::NotBase64);
    assert_eq!(parse("密码"), ParseSecretError::NotBase64);
}

#[test]
fn no_secret_reaches_debug_output() {
    let key = ReceiptKey::new([1; 16], [0xab; 32]);
    let options = CredentialOptions::new().receipts(key.clone());
    let config = Config::new().approval(true).receive_max(5);
    let (mut peer, _) = Peer::greeting(config, &options, &[]);
    let prepare = peer.forge.prepare(5, &[money(1, 1)]);
    peer.offer(&prepare);
    let receiver = StatelessReceiver::new(Config::new(), issuer());
    let (events, credentials) = (peer.events(), &peer.forge.credentials);
    let everything = (
        (&key, &options, credentials, &peer.forge.keys, ServerSecret::new(counting())),
        (&peer.ours, events, Server::new(Config::new(), issuer())),
        (&receiver, receiver.receive(start(), &prepare, &mut rng(1))),
        Payment::new(start(), Config::new(), credentials, usd(), Order::send(1), rng(1)),
    );
    let text = format!("{everything:?}");
    assert!(text.contains("Ticket") && text.contains("PendingMoney"));
    for secret in [*credentials.secret().expose_bytes(), counting(), [0xab; 32]] {
        let listed = format!("{:?}", &secret[16..]).replace(['[', ']'], "");
        for form in [listed, hex::encode(secret), SharedSecret::new(secret).to_base64()] {
            assert!(!text.contains(&form), "{form} is in {text}");
        }
    }
}

#[test]
fn every_issue_gives_a_new_address_and_secret() {
    let (issuer, mut rng) = (issuer(), rng(1));
    let [first, second] =
        [(); 2].map(|()| issuer.issue(&CredentialOptions::new(), &mut rng).unwrap());
    assert!(first.address() != second.address() && first.secret() != second.secret());
    assert_eq!(issuer.tag(first.address()), None);
    let crossed = Credentials::new(first.address().clone(), second.secret().clone());
    assert!(is_honoured(issuer.clone(), first) && !is_honoured(issuer, crossed));
}

#[test]
fn a_retired_secret_is_honoured_but_issues_nothing() {
    let rotated = || issuer_with([1; 32]).with_retired_secret(&ServerSecret::new(counting()));
    let old = tagged("old").unwrap();
    assert_eq!(rotated().tag(old.address()).as_deref(), Some("old"));
    assert!(is_honoured(rotated(), old.clone()) && !is_honoured(issuer_with([1; 32]), old));
    let new = rotated().issue(&CredentialOptions::new(), &mut rng(1)).unwrap();
    assert!(is_honoured(issuer_with([1; 32]), new.clone()) && !is_honoured(issuer(), new));
}

#[test]
fn a_tag_must_fit_in_the_address() {
    assert!(is_honoured(issuer(), tagged(&"t".repeat(600)).unwrap()));
    assert_eq!(tagged(&"t".repeat(800)), Err(Error::TagTooLong));
}

#[test]
fn a_token_that_is_changed_or_cut_anywhere_is_refused() {
    let genuine = tagged("tag").unwrap();
    let text = genuine.address().as_str();
    for index in "test.bob.a".len()..text.len() {
        let other = if &text[index..=index] == "A" { "B" } else { "A" };
        for forged in [&[&text[..index], other, &text[index + 1..]].concat(), &text[..index]] {
            assert_eq!(issuer().tag(&address(forged)), None);
            assert!(!is_honoured(
                issuer(),
                Credentials::new(address(forged), genuine.secret().clone())
            ));
        }
    }
}

#[test]
fn expired_credentials_close_a_connection_and_open_none() {
    let options = CredentialOptions::new().expires_at(after(5 * SECOND).wall());
    let (mut peer, _) = Peer::greeting(Config::new().receive_max(100), &options, &[]);
    assert_eq!(peer.pay(1), FULFILLED);
    peer.wait(5 * SECOND);
    let prepare = peer.forge.prepare(1, &[money(1, 1)]);
    let expired = Some((CloseCode::APPLICATION_ERROR, "the credentials have expired"));
    assert_eq!(peer.exchange(&prepare).close(), expired);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::CredentialsExpired));

    let route = Server::new(Config::new(), issuer()).route(peer.now(), &prepare, || rng(3));
    let Route::Refused(reply) = route else { panic!("{route:?}") };
    assert_eq!(peer.forge.read(reply).close(), expired);
}

#[test]
fn the_sender_is_told_the_asset_of_its_credentials() {
    let options = CredentialOptions::new().asset(Asset::new("EUR", 6)).tag("invoice");
    let (peer, answer) = Peer::greeting(Config::new(), &options, &[new_address("")]);
    assert!(answer.frames().contains(&Frame::ConnectionAssetDetails { code: "EUR", scale: 6 }));
    assert_eq!(peer.ours.tag(), Some("invoice"));
}

#[test]
fn a_receipt_verifies_only_unchanged() {
    let key = ReceiptKey::generate(&mut rng(1));
    let receipt = key.sign(StreamId::new(255), u64::MAX).unwrap();
    assert_eq!(key.verify(&Receipt::decode(receipt.as_bytes()).unwrap()), Ok(u64::MAX));
    assert_eq!(key.sign(StreamId::new(256), 1), None);
    assert!(Receipt::decode(&[&receipt.as_bytes()[..], &[0]].concat()).is_err());
    for index in 0..Receipt::LEN {
        let mut bytes = *receipt.as_bytes();
        assert!(Receipt::decode(&bytes[..index]).is_err());
        bytes[index] ^= 1;
        let expected = match index {
            0 => None,
            1..=16 => Some(Err(ReceiptError::WrongNonce)),
            _ => Some(Err(ReceiptError::WrongSignature)),
        };
        assert_eq!(Receipt::decode(&bytes).ok().map(|forged| key.verify(&forged)), expected);
    }
}
