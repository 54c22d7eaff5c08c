//! What is read out of an outcome.

use ilpv4_packet::{ErrorCode, Fulfill, Fulfillment};

use super::*;
use crate::{
    CloseCode, Config, StreamId,
    send::rig::{Rig, lost, money, rejection},
};

#[test]
fn a_wrong_fulfillment_puts_money_in_doubt_and_no_fulfillment_is_right_for_a_probe() {
    let zeros = Fulfill { fulfillment: Fulfillment::new([0; 32]), data: Default::default() };
    let (mut rig, outcome) = (Rig::answered(), Outcome::Reply(zeros.into()));
    let probe = PacketKind::Probe { amount: 10, round: 0 };
    for (kind, fate) in [(money(10), Some(Fate::InDoubt)), (probe, None)] {
        let sent = rig.send(kind);
        rig.resolve(&sent, &outcome, |resolved| {
            assert!(matches!(resolved.response.disposition, Disposition::WrongFulfillment));
            assert_eq!(resolved.movement.map(|it| it.fate), fate);
        });
    }
}

#[test]
fn a_packet_may_pass_later_unless_it_reached_the_peer_or_was_refused_for_good() {
    let mut rig = Rig::new(Config::new());
    for (outcome, may_pass) in [
        (rejection(ErrorCode::T01_PEER_UNREACHABLE), true),
        (rejection(ErrorCode::R00_TRANSFER_TIMED_OUT), true),
        (rejection(ErrorCode::F02_UNREACHABLE), false),
        (lost(), true),
        (Outcome::NotSent("down".into()), true),
        (Outcome::Refused("unauthorized".into()), false),
    ] {
        let sent = rig.send(PacketKind::Control);
        let found = rig.resolve(&sent, &outcome, |it| it.response.may_pass_later());
        assert_eq!(found, may_pass, "{outcome:?}");
    }
    // The peer's own Reject may have a temporary code.
    let sent = rig.send(PacketKind::Control);
    let Outcome::Reply(reply) = rig.reply(&sent, PacketType::Reject, 0, &[]) else { panic!() };
    let reject = Reject::new(ErrorCode::T99_APPLICATION_ERROR, "").with_data(reply.data().clone());
    assert!(!rig.resolve(&sent, &Outcome::Reply(reject.into()), |it| it.response.may_pass_later()));
}

#[test]
fn a_close_in_the_reject_of_money_is_a_decline_whose_reason_may_come_as_data() {
    let (mut rig, code) = (Rig::new(Config::new()), CloseCode::NO_ERROR);
    let close = |message| Frame::ConnectionClose { code, message };
    let data = Frame::StreamData { stream: StreamId::new(1), offset: 0, data: b"in data" };
    for (kind, arrived, frames, reason) in [
        (PacketType::Reject, 1, &[close("in the close"), data][..], Some("in the close")),
        (PacketType::Reject, 1, &[close(""), data], Some("in data")),
        (PacketType::Reject, 1, &[close("")], Some("")),
        (PacketType::Reject, 1, &[data], None),
        (PacketType::Reject, 0, &[close("")], None),
        (PacketType::Fulfill, 1, &[close("")], None),
    ] {
        let sent = rig.send(money(2));
        let reply = rig.reply(&sent, kind, arrived, frames);
        let expected = reason.map(|reason| Error::ClosedByPeer { code, reason: reason.into() });
        assert_eq!(rig.resolve(&sent, &reply, |it| it.response.decline()), expected, "{frames:?}");
    }
}
