use std::time::Duration;

use ilp_stream_core::{
    packet::{Condition, Prepare},
    *,
};

use crate::{peer::*, world::*};

fn forge() -> Forge {
    Forge::issued(&CredentialOptions::new().tag("invoice").receipts(key()))
}

fn key() -> ReceiptKey {
    ReceiptKey::new([1; 16], [2; 32])
}

fn receiver() -> StatelessReceiver {
    StatelessReceiver::new(Config::new(), issuer())
}

/// Gives the ticket too, if the Prepare drew one.
fn decide(prepare: &Prepare, delay: Duration, verdict: &Verdict) -> (Answer, Option<Ticket>) {
    match receiver().receive(start(), prepare, &mut rng(1)) {
        Received::Reply(reply) => (forge().read(reply), None),
        Received::Money(money) => {
            let ticket = money.ticket().clone();
            (forge().read(money.decide(after(delay), verdict, &mut rng(2))), Some(ticket))
        }
    }
}

fn pay(delay: Duration, verdict: &Verdict) -> Answer {
    decide(&forge().prepare(100, &[money(1, 1)]), delay, verdict).0
}

fn without_ticket(prepare: &Prepare) -> Answer {
    let (answer, ticket) = decide(prepare, Duration::ZERO, &Verdict::Accept);
    assert!(ticket.is_none());
    answer
}

#[test]
fn an_accept_fulfils_and_the_ticket_describes_the_packet() {
    let prepare = forge().prepare(101, &[money(3, 1), money(1, 1), data(1, 0, b"memo")]);
    let (answer, ticket) = decide(&prepare, SECOND, &Verdict::Accept);
    let ticket = ticket.unwrap();
    assert_eq!(answer.status(), FULFILLED);
    assert_eq!((ticket.amount(), ticket.asset(), ticket.tag()), (101, &usd(), Some("invoice")));
    assert_eq!((ticket.condition(), ticket.application_data()), (prepare.condition, &b"memo"[..]));
    assert_eq!(ticket.packet_id(), PacketId::derive(forge().credentials.secret(), 1));
    let shares: Vec<_> = ticket.shares().iter().map(|share| (share.stream, share.amount)).collect();
    assert_eq!(shares, [(ONE, 51), (THREE, 50)]);
}

#[test]
fn a_deferral_is_t99_and_a_refusal_closes() {
    let deferred = pay(SECOND, &Verdict::Defer);
    assert_eq!((&*deferred.status(), deferred.close()), ("T99", None));
    let refused = pay(SECOND, &Verdict::Refuse("paid already".into()));
    assert_eq!(refused.status(), "F99");
    assert_eq!(refused.close(), Some((CloseCode::APPLICATION_ERROR, "paid already")));
}

#[test]
fn an_accept_that_could_outlast_rafikis_hold_of_five_seconds_is_t99_with_no_receipt() {
    let verdict = Verdict::AcceptWithTotals(vec![(ONE, 100)]);
    assert_eq!(pay(3 * SECOND, &verdict).status(), FULFILLED);
    let late = pay(4 * SECOND, &verdict);
    assert_eq!((&*late.status(), late.receipts()), ("T99", vec![]));
}

#[test]
fn receipts_state_the_applications_totals() {
    assert_eq!(pay(SECOND, &Verdict::Accept).receipts(), []);
    let answer = pay(SECOND, &Verdict::AcceptWithTotals(vec![(THREE, 1), (ONE, 700)]));
    assert_eq!(answer.receipts(), [key().sign(ONE, 700).unwrap()]);
}

#[test]
fn a_stream_that_no_receipt_can_name_gets_no_ticket() {
    let answer = without_ticket(&forge().prepare(5, &[money(257, 1)]));
    assert_eq!((&*answer.status(), answer.close()), ("F07", None));
}

#[test]
fn a_probe_is_told_what_arrived_and_in_which_asset() {
    let probe = forge().prepare(1000, &[new_address("")]);
    let answer = without_ticket(&Prepare { condition: Condition::new([0; 32]), ..probe });
    assert_eq!((&*answer.status(), answer.packet.as_ref().unwrap().amount()), ("F99", 1000));
    assert!(answer.frames().contains(&USD));
}

#[test]
fn a_flawed_prepare_gets_no_ticket() {
    let good = || forge().prepare(100, &[money(1, 1)]);
    for (prepare, code) in [
        (Prepare { amount: 99, ..good() }, "F99"),
        (Prepare { expires_at: start().wall(), ..good() }, "R00"),
        (Prepare { data: "noise".into(), ..good() }, "F06"),
        (Prepare { destination: address("test.bob.unknown"), ..good() }, "F06"),
        (Prepare { destination: address("test.carol.token"), ..good() }, "F02"),
        (forge().prepare(100, &[]), "F00"),
        (forge().prepare(0, &[data(1, 0, b"would be lost")]), "F99"),
        (
            Forge::issued(&CredentialOptions::new().expires_at(start().wall()))
                .prepare(1, &[money(1, 1)]),
            "F99",
        ),
    ] {
        assert_eq!(without_ticket(&prepare).status(), code, "{prepare:?}");
    }
}

#[test]
fn threads_share_one_receiver_and_hand_money_to_each_other() {
    let (receiver, mut forge) = (receiver(), forge());
    let prepares: Vec<_> = (1..=8).map(|amount| forge.prepare(amount, &[money(1, 1)])).collect();
    std::thread::scope(|scope| {
        let receive = |prepare: &Prepare| receiver.receive(start(), prepare, &mut rng(1));
        let threads: Vec<_> = prepares.iter().map(|p| scope.spawn(move || receive(p))).collect();
        for (thread, amount) in threads.into_iter().zip(1..) {
            let Received::Money(money) = thread.join().unwrap() else { panic!("no money") };
            assert_eq!(money.ticket().amount(), amount);
            let reply = money.decide(start(), &Verdict::Accept, &mut rng(amount));
            assert_eq!(forge.read(reply).status(), FULFILLED);
        }
    });
}

fn question<'a>(receiver: &'a StatelessReceiver, prepare: &Prepare) -> PendingRoom<'a> {
    match receiver.examine(start(), prepare, &mut rng(1)) {
        Examined::Question(question) => question,
        other => panic!("it drew no question: {other:?}"),
    }
}

#[test]
fn a_query_names_the_credentials_as_their_tickets_do() {
    let (_, ticket) = decide(&forge().prepare(1, &[money(1, 1)]), SECOND, &Verdict::Accept);
    let (receiver, ticket) = (receiver(), ticket.unwrap());
    let question = question(&receiver, &forge().prepare(0, &[USD]));
    let query = question.query();
    assert_eq!((query.tag(), query.connection_id()), (Some("invoice"), ticket.connection_id()));
    assert!(format!("{question:?}").contains("invoice"));
}

#[test]
fn debug_output_names_the_receiver_and_the_packet() {
    assert!(format!("{:?}", receiver()).contains("test.bob"));
    let id = PacketId::derive(forge().credentials.secret(), 1);
    assert_eq!(format!("{id:?}"), format!("PacketId({})", hex::encode(id.as_bytes())));
}

#[test]
fn a_question_is_answered_for_the_first_stream_that_it_pays() {
    let prepare = forge().prepare(0, &[money(5, 1), money(3, 1)]);
    let reply = question(&receiver(), &prepare).answer(Some(Room::new(100, 40)), &mut rng(1));
    assert_eq!(forge().read(reply).frames(), [max_money(5, 100, 40)]);
}

#[test]
fn a_closed_room_does_not_turn_away_a_greeting() {
    let (prepare, room) = (forge().prepare(0, &[USD]), Room::closed(Decline::Paid));
    let answer = forge().read(question(&receiver(), &prepare).answer(Some(room), &mut rng(1)));
    assert_eq!((&*answer.status(), answer.close()), (FULFILLED, None));
}

#[test]
fn a_verdicts_room_is_told_in_the_form_that_its_sender_reads_unless_it_counts_a_lapsed_packet() {
    let room = Room::new(1_000, 940).tolerance(5);
    let (accept, limit) = (Verdict::AcceptWithRoom(room, Vec::new()), Verdict::LimitTo(room));
    let (own_stream, every_stream) = ([max_money(1, 1_000, 940)], [max_money(0, 65, 60)]);
    for (sequence, delay, verdict, status, frames) in [
        (1, 1, &accept, FULFILLED, &own_stream[..]),
        (KIN + 1, 1, &accept, FULFILLED, &every_stream),
        (1, 20, &accept, "T99", &[]),
        (3, 1, &limit, "F99", &own_stream),
        // Every fourth packet slows down a sender that would resend at once.
        (4, 1, &limit, "T99", &own_stream),
        (KIN + 4, 1, &limit, "F99", &every_stream),
    ] {
        let mut forge = forge();
        forge.sequence = sequence - 1;
        let (answer, _) = decide(&forge.prepare(100, &[money(1, 1)]), delay * SECOND, verdict);
        assert_eq!((&*answer.status(), answer.frames()), (status, frames), "{sequence}");
    }
}
