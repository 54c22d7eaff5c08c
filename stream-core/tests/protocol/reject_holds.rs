//! How long each Reject that a receiver makes must wait for another process's Fulfill.

use std::time::Duration;

use ilp_stream_core::{
    packet::{Condition, Prepare, Reply},
    *,
};

use crate::{peer::*, world::*};

const LIFETIME: Duration = Duration::from_secs(30);
const AT_ONCE: [Option<u64>; 2] = [None, None];
const IF_SHARED: [Option<u64>; 2] = [None, Some(2000)];

fn hold(reply: &Reply, amount: u64, time_left: Duration, is_shared: bool) -> Option<RejectHold> {
    let Reply::Reject(reject) = reply else { panic!("it was fulfilled") };
    RejectHold::of(reject, amount, time_left, is_shared)
}

/// The milliseconds on a link of its own, and on a shared one.
fn waits(reply: &Reply, amount: u64) -> [Option<u64>; 2] {
    [false, true].map(|is_shared| {
        hold(reply, amount, LIFETIME, is_shared).map(|hold| hold.duration().as_millis() as u64)
    })
}

fn packet(amount: u64) -> Prepare {
    Forge::issued(&CredentialOptions::new()).prepare(amount, &[money(1, 1)])
}

fn stateless(issuer: Issuer, prepare: &Prepare, verdict: &Verdict) -> Reply {
    match StatelessReceiver::new(Config::new(), issuer).receive(start(), prepare, &mut rng(1)) {
        Received::Reply(reply) => reply,
        Received::Money(money) => money.decide(start(), verdict, &mut rng(2)),
    }
}

fn unreachable(amount: u64) -> Reply {
    let elsewhere = Prepare { destination: address("test.carol.x"), ..packet(amount) };
    stateless(issuer(), &elsewhere, &Verdict::Accept)
}

#[test]
fn what_nobody_can_fulfil_is_rejected_at_once() {
    let probe = Prepare { condition: Condition::new([0; 32]), ..packet(100) };
    let short = Prepare { amount: 99, ..packet(100) };
    let goodbye = Forge::issued(&CredentialOptions::new()).prepare(0, &[GOODBYE]);
    for prepare in [probe, short, goodbye] {
        let reply = stateless(issuer(), &prepare, &Verdict::Accept);
        assert_eq!(waits(&reply, prepare.amount), AT_ONCE, "{reply:?}");
    }
}

#[test]
fn a_replay_waits_on_any_link() {
    let replayed = stateless(issuer(), &packet(100), &Verdict::Replayed);
    assert_eq!(waits(&replayed, 100), [Some(2000); 2]);

    let mut peer = Peer::of_server(Config::new().receive_max(PLENTY));
    let prepare = peer.forge.prepare(100, &[money(1, 1)]);
    assert_eq!(peer.exchange(&prepare).status(), FULFILLED);
    assert_eq!(waits(&peer.exchange(&prepare).reply, 100), [Some(2000); 2]);
}

#[test]
fn a_receiver_that_is_busy_declines_or_closes_waits_on_a_shared_link() {
    for verdict in [Verdict::Defer, Verdict::Refuse("no".into())] {
        assert_eq!(waits(&stateless(issuer(), &packet(100), &verdict), 100), IF_SHARED);
    }
    let mut server = Server::new(Config::new(), issuer());
    server.stop_accepting();
    for amount in [0, 100] {
        let Route::Refused(reply) = server.route(start(), &packet(amount), || rng(1)) else {
            panic!("it was let in");
        };
        assert_eq!(waits(&reply, amount), IF_SHARED);
        assert!(hold(&reply, amount, LIFETIME, true).unwrap().delays_close());
    }
}

#[test]
fn a_streams_limit_waits_only_briefly() {
    for config in [Config::new(), Config::new().receive_max(10)] {
        let reply = Peer::of_server(config).send(100, &[money(1, 1)]).reply;
        assert_eq!(waits(&reply, 100), [None, Some(200)], "{reply:?}");
    }
}

#[test]
fn a_bystander_waits_until_the_owners_ticket_has_lapsed() {
    for (amount, expected) in [(0, IF_SHARED), (100, [None, Some(29_500)])] {
        let other_secret = stateless(issuer_with([9; 32]), &packet(amount), &Verdict::Accept);
        for (reply, expected) in [(other_secret, IF_SHARED), (unreachable(amount), expected)] {
            assert_eq!(waits(&reply, amount), expected, "{reply:?}");
            assert!(!hold(&reply, amount, LIFETIME, true).unwrap().delays_close());
        }
    }
}

#[test]
fn no_wait_reaches_the_expiry_or_passes_a_minute() {
    let reply = unreachable(100);
    assert_eq!(hold(&reply, 100, Duration::ZERO, true), None);
    for time_left in [Duration::from_millis(1), SECOND, LIFETIME, Duration::MAX] {
        let wait = hold(&reply, 100, time_left, true).unwrap().duration();
        assert!(wait < time_left && wait <= 60 * SECOND, "{wait:?} of {time_left:?}");
    }
}

#[test]
fn a_wait_follows_from_the_kind_of_refusal_and_not_from_its_words() {
    let Reply::Reject(replayed) = stateless(issuer(), &packet(100), &Verdict::Replayed) else {
        panic!("it was fulfilled");
    };
    let same_words = packet::Reject::new(replayed.code(), replayed.message().into_owned());
    assert_eq!(waits(&same_words.into(), 100), IF_SHARED);
    let other_words =
        packet::Reject::new(replayed.code(), "again").with_grounds(replayed.grounds());
    assert_eq!(waits(&other_words.into(), 100), [Some(2000); 2]);
}
