//! Totals, and money that awaits the application.

use std::collections::BTreeSet;

use chacha20::ChaCha12Rng;
use ilp_stream_sim::{
    Action, Direction, EndId, Event, Reach,
    stream::{
        self, Config, CredentialOptions, Credentials, Error, ReceiptKey, StreamId, Verdict,
        packet::{ErrorCode, PacketType, Prepare, Reply},
        rand_core::SeedableRng,
        wire::{Frame, Keys, StreamPacket, condition_of},
    },
};

use crate::story::*;

/// A fulfillable Prepare that shares `amount` evenly among `streams`.
fn money(
    story: &Story,
    credentials: &Credentials,
    sequence: u64,
    amount: u64,
    streams: &[u64],
) -> Prepare {
    let keys = Keys::derive(credentials.secret());
    let frames: Vec<_> = streams
        .iter()
        .map(|&id| Frame::StreamMoney { stream: StreamId::new(id), shares: 1 })
        .collect();
    let data = keys.seal(
        &StreamPacket::new(PacketType::Prepare, sequence, amount, &frames).to_vec(),
        &mut ChaCha12Rng::seed_from_u64(sequence),
    );
    let (destination, expires_at) =
        (credentials.address().clone(), story.network.now().wall().saturating_add(secs(30)));
    Prepare {
        destination,
        amount,
        condition: condition_of(&keys.fulfillment(&data)),
        expires_at,
        data,
    }
}

/// Sends `prepares` together, decides on their tickets a second later, and gives the replies.
fn offer(story: &mut Story, prepares: &[Prepare], verdict: &Verdict) -> Vec<Reply> {
    let numbers: Vec<_> = prepares
        .iter()
        .map(|prepare| story.network.send_raw(Direction::Forward, prepare.clone()))
        .collect();
    let (mut replies, mut open, tickets) =
        (Vec::new(), Vec::<(EndId, stream::TicketId)>::new(), &mut story.tickets);
    story.network.set_timer(secs(1), 0);
    let application = |network: &mut ilp_stream_sim::Network, event| match event {
        Event::RawReply(number, reply) => replies.push((number, reply)),
        Event::Connection(end, stream::Event::Ticket(_, ticket)) => {
            open.push((end, ticket.id()));
            tickets.push(*ticket);
        }
        Event::Timer(_) => {
            let now = network.now();
            open.iter()
                .for_each(|&(end, id)| network.connection(end).decide(now, id, verdict).unwrap());
        }
        _ => {}
    };
    story.network.run_for(secs(2), application).unwrap();
    replies.sort_by_key(|(number, _)| *number);
    assert!(replies.iter().map(|(number, _)| number).eq(&numbers));
    replies.into_iter().map(|(_, reply)| reply).collect()
}

fn codes(replies: &[Reply]) -> Vec<Option<ErrorCode>> {
    replies
        .iter()
        .map(|reply| if let Reply::Reject(reject) = reply { Some(reject.code()) } else { None })
        .collect()
}

#[test]
fn totals_are_up_to_date_when_the_event_comes() {
    let mut story = Story::across_assets(hop().rate(ratio("0.5")), takes_anything());
    let client = story.client(trusts_probes(), Reach::Addressed);
    story.at(client).pay(STREAM, 100).unwrap();
    let totals = story.network.run_until(HOUR, |network, event| {
        let Event::Connection(end, stream::Event::MoneySent(stream, 100)) = event else {
            return None;
        };
        Some([
            network.connection(end).stream_totals(stream).unwrap(),
            network.connection(end).totals(),
        ])
    });
    assert_eq!(totals.unwrap().map(|totals| (totals.sent, totals.delivered)), [(100, 50); 2]);
}

#[test]
fn a_fulfill_states_the_total_with_its_own_packet() {
    let (mut story, key) =
        (Story::new(hop(), Config::new().receive_max(100)), ReceiptKey::new([1; 16], [2; 32]));
    let credentials = story.network.issue(&CredentialOptions::new().receipts(key.clone())).unwrap();
    let prepare = money(&story, &credentials, 1, 60, &[1]);
    let plaintext = Keys::derive(credentials.secret())
        .open(offer(&mut story, &[prepare], &Verdict::Accept)[0].data())
        .unwrap();
    let receipt = key.sign(STREAM, 60).unwrap();
    let expected = [
        Frame::StreamReceipt { stream: STREAM, receipt: receipt.as_bytes() },
        Frame::StreamMaxMoney { stream: STREAM, receive_max: 100, total_received: 60 },
    ];
    assert_eq!(StreamPacket::decode(&plaintext).unwrap().frames(), expected);
}

#[test]
fn each_packet_has_its_own_id_and_a_repeat_is_booked_once() {
    let mut story = Story::new(hop(), takes_anything().approval(true));
    let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
    let prepares = [(1, &[1][..]), (2, &[1]), (2, &[1]), (3, &[1]), (4, &[1, 3])]
        .map(|(sequence, streams)| money(&story, &credentials, sequence, 10, streams));
    assert_eq!(
        codes(&offer(&mut story, &prepares, &Verdict::Accept)),
        [None, None, Some(ErrorCode::F99_APPLICATION_ERROR), None, None]
    );
    assert_eq!(
        story.tickets.iter().map(|ticket| ticket.packet_id()).collect::<BTreeSet<_>>().len(),
        4
    );
    let split: Vec<_> =
        story.tickets[3].shares().iter().map(|share| (share.stream.get(), share.amount)).collect();
    assert_eq!((split, story.tickets.len(), story.delivered()), (vec![(1, 5), (3, 5)], 4, 40));
}

#[test]
fn a_hold_counts_against_the_limit_and_a_refusal_frees_it() {
    const LATER: Option<ErrorCode> = Some(ErrorCode::T99_APPLICATION_ERROR);
    for (verdict, first, third) in [
        (Verdict::Accept, None, Some(ErrorCode::F99_APPLICATION_ERROR)),
        (Verdict::Defer, LATER, None),
    ] {
        let mut story = Story::new(hop(), Config::new().receive_max(100).approval(true));
        let credentials = story.network.issue(&CredentialOptions::new()).unwrap();
        let prepares = [1, 2, 3].map(|sequence| money(&story, &credentials, sequence, 60, &[1]));
        assert_eq!(codes(&offer(&mut story, &prepares[..2], &verdict)), [first, LATER]);
        assert_eq!(codes(&offer(&mut story, &prepares[2..], &Verdict::Accept)), [third]);
        assert_eq!(story.delivered(), 60);
    }
}

#[test]
fn money_that_fills_a_cancelled_charges_room_leaves_none_for_the_next_charge() {
    let mut story = Story::new(hop(), Config::new());
    let (client, server) = story.connected(Config::new(), Reach::Addressed);
    let cancelled = story.at(server).charge(STREAM, 100).unwrap();
    story.at(server).cancel(cancelled);
    assert_paid(&story.pay(client, 100), 100, 100);
    let charge = story.at(server).charge(STREAM, 50).unwrap();
    assert_paid(&story.pay(client, 50), 50, 50);
    assert_eq!(story.finish(server, charge).totals().received, 50);
}

#[test]
fn a_packet_whose_copy_was_paid_is_in_doubt_and_not_sent_again() {
    for way in WAYS {
        let mut story = Story::new(hop().max_packet(100), takes_anything());
        let mut money = 0;
        // The copy overtakes, so the sender gets the receiver's Reject of a replay.
        story.intercept(move |seen| {
            money += u32::from(seen.is_money());
            match seen.is_money() && money == 3 {
                true => Action::All(vec![Action::Delay(millis(5)), Action::Duplicate(millis(0))]),
                false => Action::Pass,
            }
        });
        let report = way.send(&mut story, Config::new(), 1000);
        let totals = report.totals();
        assert_eq!((totals.sent, totals.in_doubt, story.delivered()), (900, 100, 1000), "{way:?}");
    }
}

#[test]
fn no_money_leaves_for_another_asset_without_a_floor() {
    for way in WAYS {
        let mut story = Story::across_assets(hop().rate(ratio("0.5")), takes_anything());
        let report = way.send(&mut story, Config::new(), 1000);
        assert!(matches!(report.error(), Some(Error::FloorNeeded { .. })), "{way:?}: {report:?}");
        assert_eq!(story.delivered(), 0);
    }
}
