//! The rules for whole packets: authentication, types, sequences, nonces and padding.

use std::collections::BTreeSet;

use ilp_stream_core::{
    packet::{Bytes, Condition, ErrorCode, PacketType, Prepare, Reject, Reply},
    wire::{ENVELOPE_LEN, StreamPacket},
    *,
};

use crate::{peer::*, wire::plaintext, world::*};

fn server() -> Peer {
    Peer::of_server(Config::new().receive_max(u64::MAX))
}

#[test]
fn an_undecryptable_prepare_gets_f06_and_opens_no_connection() {
    let mut forge = Forge::issued(&CredentialOptions::new());
    let good = forge.prepare(0, &[]);
    let mut server = Server::new(Config::new(), issuer());
    for prepare in [
        Prepare { data: Bytes::new(), ..good.clone() },
        Prepare { data: good.data.slice(1..), ..good.clone() },
        Prepare { destination: address("test.bob.short"), ..good.clone() },
        Prepare { destination: address(&format!("test.bob.{}", "A".repeat(40))), ..good },
    ] {
        let route = server.route::<chacha20::ChaCha8Rng>(start(), &prepare, || unreachable!());
        let Route::Refused(reply) = route else { panic!("{route:?}") };
        assert_eq!((forge.read(reply).status(), server.connection_count()), ("F06".into(), 0));
    }
}

#[test]
fn an_undecryptable_prepare_gets_f06_and_does_not_keep_a_connection_alive() {
    let mut peer = server();
    peer.wait(59 * SECOND);
    let noise = Prepare { data: vec![0; 60].into(), ..peer.forge.prepare(5, &[money(1, 1)]) };
    let answer = peer.exchange(&noise);
    assert_eq!((&*answer.status(), answer.reply.data().len()), ("F06", 0));
    assert!(peer.events().is_empty());
    peer.wait(SECOND);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::IdleTimeout));
}

#[test]
fn a_prepare_that_holds_a_replys_packet_is_discarded() {
    let mut peer = server();
    for kind in [PacketType::Fulfill, PacketType::Reject] {
        let prepare =
            peer.forge.wrap(5, &StreamPacket::new(kind, 2, 0, &[money(1, 1), GOODBYE]).to_vec());
        assert_eq!(peer.exchange(&prepare).status(), "F06");
    }
    assert!(peer.events().is_empty());
}

#[test]
fn a_reply_has_its_own_type_the_prepares_sequence_and_what_arrived() {
    let mut peer = server();
    for (sequence, amount, kind) in [
        (0, 50, PacketType::Fulfill),
        (u64::MAX, 51, PacketType::Fulfill),
        (7, 49, PacketType::Reject),
    ] {
        let packet = StreamPacket::new(PacketType::Prepare, sequence, 50, &[money(1, 1)]);
        let prepare = peer.forge.wrap(amount, &packet.to_vec());
        let answer = peer.exchange(&prepare);
        assert_eq!(answer.status() == FULFILLED, kind == PacketType::Fulfill);
        let reply = answer.packet.unwrap();
        assert_eq!(
            (reply.packet_type(), reply.sequence(), reply.amount()),
            (kind, sequence, amount)
        );
    }
    assert_eq!(peer.received(1), 101);
}

/// Fulfils our money with a close in a packet of `kind`. Says whether the close was obeyed.
fn obeys_reply(kind: PacketType, sequence_shift: u64) -> bool {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.pay(ONE, 100).unwrap();
    let sent = peer.withhold_money().remove(0);
    let packet = StreamPacket::new(kind, sent.id.sequence() + sequence_shift, 5000, &[GOODBYE]);
    let data = peer.forge.seal(&packet);
    peer.land(&sent, peer.forge.fulfill(&sent, data));
    let (totals, is_closed) = (peer.ours.totals(), peer.ours.outcome().is_ready());
    assert_eq!((totals.sent, totals.delivered), (100, if is_closed { 5000 } else { 99 }));
    is_closed
}

#[test]
fn a_reply_of_the_wrong_type_is_discarded() {
    assert!(obeys_reply(PacketType::Fulfill, 0));
    assert!(!obeys_reply(PacketType::Reject, 0) && !obeys_reply(PacketType::Prepare, 0));
}

#[test]
fn a_reply_with_another_sequence_is_discarded() {
    assert!(!obeys_reply(PacketType::Fulfill, 1));
}

#[test]
fn a_reply_is_read_under_any_reject_code() {
    let mut peer = Peer::unmet(Config::new());
    let greeting = peer.poll().remove(0);
    let data =
        peer.forge.seal(&StreamPacket::new(PacketType::Reject, greeting.id.sequence(), 0, &[USD]));
    let reject = Reject::new(ErrorCode::F05_WRONG_CONDITION, "").with_data(data);
    peer.land(&greeting, Reply::from(reject));
    assert_eq!(peer.ours.peer_asset(), Some(&usd()));
}

#[test]
fn no_nonce_or_sequence_is_used_twice_even_for_a_resend() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.write(ONE, b"again and again");
    let sent = peer.run(10 * SECOND, |peer, sent| peer.reject(sent, ErrorCode::T00_INTERNAL_ERROR));
    assert!(sent.len() > 3 && sent.is_sorted_by(|a, b| a.packet.sequence() < b.packet.sequence()));
    let ping = peer.forge.prepare(0, &[]);
    let mut envelopes: Vec<_> =
        (0..100).map(|_| peer.exchange(&ping).reply.data().clone()).collect();
    envelopes.extend(sent.iter().map(|sent| sent.prepare.data.clone()));
    let nonces: BTreeSet<_> = envelopes.iter().map(|envelope| &envelope[..12]).collect();
    assert_eq!(nonces.len(), envelopes.len());
}

#[test]
fn probes_are_unfulfillable_and_money_has_the_condition_of_its_data() {
    let mut peer = Peer::of_client(Config::new(), &[]);
    peer.ours.pay(ONE, 777).unwrap();
    let sent = peer.converse(&[]);
    let (paid, probes): (Vec<_>, Vec<_>) = sent.iter().partition(|sent| sent.is_fulfillable);
    assert!(!probes.is_empty());
    assert_eq!(paid.iter().map(|sent| sent.prepare.amount).sum::<u64>(), 777);
    assert_eq!(peer.ours.totals().sent, 777);
}

#[test]
fn unknown_frames_and_trailing_junk_are_ignored() {
    let mut peer = server();
    let frames = plaintext(&[(0x00, b""), (0x11, &[1, 1, 1, 1]), (0xee, &[0xff; 200])]);
    let prepare = peer.forge.wrap(5, &[&frames[..], &[0, 0, 0x01, 0xff]].concat());
    assert_eq!((peer.exchange(&prepare).status(), peer.received(1)), (FULFILLED.into(), 5));
}

#[test]
fn a_malformed_frame_rejects_its_whole_packet() {
    let mut peer = server();
    let prepare = peer.forge.wrap(5, &plaintext(&[(0x11, &[1, 1, 1, 1]), (0x15, &[1])]));
    assert_eq!(peer.exchange(&prepare).status(), "F00");
    assert!(peer.events().is_empty());
}

#[test]
fn an_expired_or_unfulfillable_prepare_credits_nothing() {
    let mut peer = server();
    let good = peer.forge.prepare(5, &[money(1, 1)]);
    assert_eq!(
        peer.exchange(&Prepare { expires_at: start().wall(), ..good.clone() }).status(),
        "R00"
    );
    assert_eq!(
        peer.exchange(&Prepare { condition: Condition::new([0; 32]), ..good }).status(),
        "F99"
    );
    assert_eq!(peer.ours.totals().received, 0);
}

#[test]
fn padding_is_zeros_and_hides_what_a_packet_carries() {
    let mut peer = Peer::of_client(Config::new().padding(true), &[]);
    peer.ours.pay(ONE, 5).unwrap();
    peer.write(ONE, &[7; 3000]);
    let sent = peer.converse(&[]);
    let reply = peer.send(0, &[]);
    assert!((32_600..=32_767).contains(&reply.reply.encoded_len()));
    assert_eq!(sent.iter().map(|sent| sent.prepare.data.len()).collect::<BTreeSet<_>>().len(), 1);
    assert!((32_700..=32_767).contains(&sent[0].prepare.encoded_len()));
    let prepares = sent.iter().map(|sent| (&sent.prepare.data, &sent.packet));
    for (envelope, packet) in prepares.chain([(reply.reply.data(), reply.packet.as_ref().unwrap())])
    {
        let mut expected = packet.to_vec();
        expected.resize(envelope.len() - ENVELOPE_LEN, 0);
        assert!(peer.forge.keys.open(envelope) == Some(expected));
    }
}

#[test]
fn senders_draw_their_first_sequence_from_a_range_of_2_to_the_30() {
    let firsts = (0..64).map(|seed| {
        let greeting = payment(Order::send(1), seed).poll_prepare(start()).unwrap();
        Forge::issued(&CredentialOptions::new()).receive(greeting).packet.sequence()
    });
    let (least, most) = (firsts.clone().min().unwrap(), firsts.max().unwrap());
    assert!((1 << 27..1 << 28).contains(&least) && (1 << 30..9 << 27).contains(&most));
}

#[test]
fn the_largest_delivery_that_a_path_can_carry_is_no_overflow() {
    let order = Order::deliver(u64::MAX).rate_floor(RateFloor::Exact(Ratio::ONE));
    let report = pay_honestly(payment(order, 1)).report();
    assert_eq!((report.error(), report.totals().delivered), (None, u64::MAX));
}
