//! Money that waits for the application.

use ilp_stream_core::{packet::Prepare, wire::Frame, *};

use crate::{peer::*, world::*};

fn approving(limit: u64) -> Config {
    Config::new().approval(true).receive_max(limit)
}

impl Peer {
    fn tickets(&mut self) -> Vec<Ticket> {
        let tickets = self.events().into_iter().filter_map(|event| match event {
            Event::Ticket(_, ticket) => Some(*ticket),
            _ => None,
        });
        tickets.collect()
    }

    fn hold_prepare(&mut self, prepare: &Prepare) -> Ticket {
        self.offer(prepare);
        assert!(self.replies().is_empty());
        let [ticket] = self.tickets().try_into().unwrap();
        ticket
    }

    fn hold(&mut self, amount: u64, frames: &[Frame<'_>]) -> Ticket {
        let prepare = self.forge.prepare(amount, frames);
        self.hold_prepare(&prepare)
    }

    fn decide(&mut self, ticket: &Ticket, verdict: &Verdict) -> Answer {
        self.ours.decide(self.now(), ticket.id(), verdict).unwrap();
        self.reply()
    }
}

#[test]
fn three_overlapping_packets_of_100_against_a_limit_of_100_credit_100() {
    let mut peer = Peer::of_server(approving(100));
    let first = peer.hold(100, &[money(1, 1)]);
    assert_eq!([peer.pay(100), peer.pay(100)], ["T99", "T99"]);
    assert_eq!((peer.tickets().len(), peer.received(1)), (0, 0));
    assert_eq!(peer.decide(&first, &Verdict::Accept).status(), FULFILLED);
    assert_eq!((&*peer.pay(100), peer.received(1)), ("F99", 100));
}

#[test]
fn a_total_at_the_top_of_u64_rejects_before_any_ticket() {
    let mut peer = Peer::of_server(approving(u64::MAX));
    let everything = peer.hold(u64::MAX, &[money(1, 1)]);
    assert_eq!(peer.send(1, &[money(3, 1)]).status(), "T99");
    peer.decide(&everything, &Verdict::Accept);
    assert_eq!([1, 3].map(|id| peer.send(1, &[money(id, 1)]).status()), ["F99", "F07"]);
    assert_eq!((peer.tickets().len(), peer.ours.totals().received), (0, u64::MAX));
}

#[test]
fn money_and_its_data_are_committed_together_or_not_at_all() {
    let mut peer = Peer::of_server(approving(100));
    let deferred = peer.hold(100, &[money(1, 1), data(1, 0, b"first")]);
    assert_eq!((deferred.application_data(), peer.read(ONE)), (&b"first"[..], vec![]));
    assert_eq!(peer.decide(&deferred, &Verdict::Defer).status(), "T99");
    assert_eq!((peer.received(1), peer.read(ONE)), (0, vec![]));
    let accepted = peer.hold(100, &[money(1, 1), data(1, 0, b"again")]);
    peer.decide(&accepted, &Verdict::Accept);
    assert_eq!((peer.received(1), peer.read(ONE)), (100, b"again".to_vec()));
}

#[test]
fn only_money_that_would_be_fulfilled_draws_a_ticket() {
    let mut peer = Peer::of_server(approving(100));
    assert_eq!(peer.send(0, &[money(1, 1), data(1, 0, b"free")]).status(), FULFILLED);
    let short = Prepare { amount: 9, ..peer.forge.prepare(10, &[money(1, 1)]) };
    assert_eq!([peer.exchange(&short).status(), peer.pay(101)], ["F99", "F99"]);
    peer.ours.set_approval(false);
    assert_eq!((&*peer.pay(1), peer.tickets().len()), (FULFILLED, 0));
}

#[test]
fn a_ticket_lapses_at_its_timeout_and_frees_its_hold() {
    let mut peer = Peer::of_server(approving(100).ticket_timeout(3 * SECOND));
    let ticket = peer.hold(100, &[money(1, 1)]);
    assert_eq!(ticket.deadline(), after(3 * SECOND).instant());
    peer.wait(3 * SECOND);
    assert_eq!(peer.reply().status(), "T99");
    let late = peer.ours.decide(peer.now(), ticket.id(), &Verdict::Accept);
    assert_eq!((late, peer.received(1)), (Err(Error::TicketClosed), 0));
    peer.hold(100, &[money(1, 1)]);
}

#[test]
fn a_deadline_lies_ahead_of_the_packets_expiry() {
    let mut peer = Peer::of_server(approving(100));
    for (left, deadline) in [(5 * SECOND, 4 * SECOND), (SECOND, SECOND / 2)] {
        let prepare =
            Prepare { expires_at: after(left).wall(), ..peer.forge.prepare(1, &[money(1, 1)]) };
        assert_eq!(peer.hold_prepare(&prepare).deadline(), after(deadline).instant());
    }
}

#[test]
fn a_late_accept_fails_even_before_the_timer_has_run() {
    let mut peer = Peer::of_server(approving(100));
    let ticket = peer.hold(100, &[money(1, 1)]);
    let late = peer.ours.decide(after(20 * SECOND), ticket.id(), &Verdict::Accept);
    assert_eq!(late, Err(Error::TicketClosed));
    assert_eq!((&*peer.reply().status(), peer.received(1)), ("T99", 0));
}

#[test]
fn a_ticket_is_decided_once() {
    let mut peer = Peer::of_server(approving(500));
    let ticket = peer.hold(100, &[money(1, 1)]);
    peer.decide(&ticket, &Verdict::Accept);
    assert_eq!(peer.ours.decide(start(), ticket.id(), &Verdict::Accept), Err(Error::TicketClosed));
    assert_eq!((peer.replies().len(), peer.received(1)), (0, 100));
}

#[test]
fn a_final_refusal_closes_with_its_reason_and_other_tickets_can_still_be_accepted() {
    let mut peer = Peer::of_server(approving(500));
    let [refused, accepted] = [100, 30].map(|amount| peer.hold(amount, &[money(1, 1)]));
    let answer = peer.decide(&refused, &Verdict::Refuse("sold out".into()));
    let close = Some((CloseCode::APPLICATION_ERROR, "sold out"));
    assert_eq!((&*answer.status(), answer.close()), ("F99", close));
    assert_eq!(peer.send(1, &[money(1, 1)]).close(), close);
    assert!(peer.ours.outcome().is_pending());
    assert_eq!(peer.decide(&accepted, &Verdict::Accept).status(), FULFILLED);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::Aborted("sold out".into())));
    assert_eq!(peer.ours.totals().received, 30);
}

#[test]
fn an_accept_is_fulfilled_though_the_peer_has_closed_meanwhile() {
    let mut peer = Peer::of_server(approving(100));
    let ticket = peer.hold(100, &[money(1, 1)]);
    peer.send(0, &[stream_close(1), GOODBYE]);
    peer.ours.release_stream(ONE);
    assert_eq!(peer.decide(&ticket, &Verdict::Accept).status(), FULFILLED);
    assert_eq!((ready(peer.ours.outcome()), peer.ours.totals().received), (Ok(()), 100));
}

#[test]
fn a_replay_of_a_pending_prepare_is_answered_after_it() {
    for (verdict, expected, credit) in
        [(Verdict::Accept, [FULFILLED, "F99"], 100), (Verdict::Defer, ["T99", "T99"], 0)]
    {
        let mut peer = Peer::of_server(approving(500));
        let prepare = peer.forge.prepare(100, &[money(1, 1)]);
        let tokens = [peer.offer(&prepare), peer.offer(&prepare)];
        let [ticket] = peer.tickets().try_into().unwrap();
        assert!(peer.replies().is_empty());
        peer.ours.decide(start(), ticket.id(), &verdict).unwrap();
        let (order, statuses): (Vec<_>, Vec<_>) =
            peer.replies().iter().map(|(token, answer)| (*token, answer.status())).unzip();
        assert_eq!(statuses, expected);
        assert_eq!((order, peer.received(1)), (tokens.to_vec(), credit));
    }
}

#[test]
fn past_max_tickets_money_gets_t99_and_data_still_flows() {
    let mut peer = Peer::of_server(approving(500).max_tickets(2));
    let [first, _] = [1, 2].map(|amount| peer.hold(amount, &[money(1, 1)]));
    assert_eq!(peer.pay(3), "T99");
    assert_eq!(peer.send(0, &[data(1, 0, b"x")]).status(), FULFILLED);
    peer.decide(&first, &Verdict::Accept);
    peer.hold(3, &[money(1, 1)]);
}

#[test]
fn terminating_answers_every_open_ticket() {
    let mut peer = Peer::of_server(approving(100));
    peer.hold(100, &[money(1, 1)]);
    peer.ours.terminate(start(), Error::Cancelled);
    assert_eq!((&*peer.reply().status(), peer.ours.open_tickets()), ("T99", 0));
}

#[test]
fn a_deferred_packet_holds_nothing_any_longer() {
    let mut peer = Peer::of_server(approving(u64::MAX));
    let ticket = peer.hold(100, &[money(1, 1)]);
    peer.decide(&ticket, &Verdict::Defer);
    peer.hold(u64::MAX, &[money(1, 1)]);
}

#[test]
fn a_closed_stream_finishes_with_its_last_ticket() {
    let mut peer = Peer::of_server(approving(100));
    let tickets = [10, 20].map(|amount| peer.hold(amount, &[money(1, 1)]));
    peer.send(0, &[stream_close(1)]);
    let has_finished = tickets.map(|ticket| {
        peer.decide(&ticket, &Verdict::Accept);
        peer.ours.stream_outcome(ONE).is_ready()
    });
    assert_eq!((has_finished, peer.received(1)), ([false, true], 30));
}

#[test]
fn a_refusal_repeats_its_reason_as_data_and_a_later_fulfill_has_no_close() {
    for (verdict, reason) in [
        (Verdict::Refuse("sold out".into()), "sold out"),
        (Verdict::LimitTo(Room::closed(Decline::Paid)), "the invoice is paid"),
    ] {
        let mut peer = Peer::of_server(approving(100));
        let [refused, accepted] = [10, 20].map(|amount| peer.hold(amount, &[money(1, 1)]));
        let close = Frame::ConnectionClose { code: CloseCode::APPLICATION_ERROR, message: reason };
        let answer = peer.decide(&refused, &verdict);
        assert_eq!(answer.frames(), [close, data(1, 0, reason.as_bytes())]);
        assert_eq!(peer.decide(&accepted, &Verdict::Accept).close(), None);
    }
}

#[test]
fn copies_count_as_open_tickets_until_their_original_is_decided() {
    let mut peer = Peer::of_server(approving(100));
    let prepare = peer.forge.prepare(10, &[money(1, 1)]);
    let ticket = peer.hold_prepare(&prepare);
    peer.offer(&prepare);
    assert_eq!(peer.ours.open_tickets(), 2);
    peer.ours.decide(start(), ticket.id(), &Verdict::Accept).unwrap();
    assert_eq!(peer.ours.open_tickets(), 0);
}

#[test]
fn no_more_than_1024_copies_wait() {
    let mut peer = Peer::of_server(approving(100));
    let prepare = peer.forge.prepare(10, &[money(1, 1)]);
    for _ in 0..=1024 {
        peer.offer(&prepare);
    }
    // Its original may yet be paid, so it is told that it is a replay.
    assert_eq!((&*peer.exchange(&prepare).status(), peer.ours.open_tickets()), ("F99", 1 + 1024));
}

#[test]
fn a_ticket_takes_128_bytes_of_the_budget_for_each_frame_beyond_eight() {
    for (frames, memory) in [(8, 0), (9, 128), (11, 384)] {
        let mut peer = Peer::of_server(approving(100));
        let ticket = peer.hold(100, &vec![money(1, 1); frames]);
        assert_eq!(peer.ours.memory_used(), memory);
        peer.decide(&ticket, &Verdict::Accept);
        assert_eq!(peer.ours.memory_used(), 0);
    }
}

#[test]
fn further_tickets_with_data_stay_out_of_the_servers_reserve() {
    // Buffers get half of the budget, and half of that is the reserve. Each ticket takes 60,000.
    let mut peer = Peer::of_server(approving(100).max_memory(1 << 20));
    let frames = [money(1, 1), data(1, 0, &[7; 30_000])];
    for _ in 0..4 {
        peer.hold(1, &frames);
    }
    assert_eq!(peer.send(1, &frames).status(), "T99");
    peer.hold(1, &[money(1, 1)]);
}
