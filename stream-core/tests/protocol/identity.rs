//! Whose packet it is, where credentials are used twice or a connector turns a packet round.

use ilp_stream_core::{packet::Prepare, wire::Frame, *};

use self::Whose::*;
use crate::{peer::*, world::*};

/// Where a second sender of this library could start.
const OTHER_KIN: u64 = 2 * KIN;
const MOVE: Frame<'_> = Frame::ConnectionNewAddress { address: "test.alice" };

#[derive(Clone, Copy, Debug, PartialEq)]
enum Whose {
    Client,
    /// It is handed back, for a connection of its own.
    Newcomer,
    /// It is told that it has been replaced.
    Stranger,
    /// It is told to try again.
    Unclear,
}

impl Peer {
    /// A client whose first packet to arrive has this sequence and these frames.
    fn starting_at(sequence: u64, frames: &[Frame<'_>]) -> (Self, Prepare) {
        let mut forge = Forge::issued(&CredentialOptions::new());
        forge.sequence = sequence - 1;
        let first = forge.prepare(0, frames);
        let mut peer = Self::opened_by(Config::new().receive_max(100), forge, &first);
        assert_eq!(peer.whose_is(&first), Client);
        (peer, first)
    }

    fn whose_is(&mut self, prepare: &Prepare) -> Whose {
        if self.ours.handle_prepare(self.now(), ReplyToken(0), prepare) == Handling::Reroute {
            return Newcomer;
        }
        let answer = self.reply();
        match answer.close() {
            Some((_, "another client has taken over these credentials")) => Stranger,
            None if answer.status() == "T99" => Unclear,
            _ => Client,
        }
    }

    fn whose(&mut self, sequence: u64, amount: u64, frames: &[Frame<'_>]) -> Whose {
        self.forge.sequence = sequence - 1;
        let prepare = self.forge.prepare(amount, frames);
        self.whose_is(&prepare)
    }

    /// The next packet, which expires `seconds` after the start.
    fn whose_until(&mut self, seconds: u32, amount: u64, frames: &[Frame<'_>]) -> Whose {
        let expires_at = after(seconds * SECOND).wall();
        let prepare = Prepare { expires_at, ..self.forge.prepare(amount, frames) };
        self.whose_is(&prepare)
    }
}

#[test]
fn a_second_introduction_is_judged_by_where_the_clients_bytes_began() {
    for (sequence, whose) in [(1, Newcomer), (3, Unclear), (5, Newcomer), (6, Newcomer)] {
        let (mut peer, greeting) = Peer::starting_at(1, &[USD]);
        // An empty packet may be a probe from among the greetings.
        peer.whose(2, 0, &[]);
        peer.whose(5, 0, &[data(1, 0, b"bytes")]);
        assert_eq!((peer.whose_is(&greeting), peer.whose(7, 0, &[MOVE])), (Client, Client));
        assert_eq!(peer.whose(sequence, 0, &[USD]), whose, "{sequence}");
    }
}

#[test]
fn a_client_may_greet_again_until_it_has_gone_on_and_bytes_are_at_stake() {
    let (mut peer, _) = Peer::starting_at(1, &[MOVE, USD]);
    peer.whose(2, 10, &[money(1, 1)]);
    assert_eq!([3, 1].map(|sequence| peer.whose(sequence, 0, &[USD])), [Client, Newcomer]);
    assert_eq!(ready(peer.ours.outcome()), Err(Error::PeerRestarted));

    let (mut peer, _) = Peer::starting_at(1, &[MOVE, USD]);
    let stream = peer.open();
    peer.write(stream, b"ours");
    assert_eq!(peer.whose(2, 0, &[USD]), Client);
}

#[test]
fn a_newcomer_takes_over_a_connection_that_has_only_received_money() {
    let (mut peer, _) = Peer::starting_at(KIN + 1, &[USD]);
    peer.pay(10);
    assert_eq!(peer.whose(OTHER_KIN + 1, 0, &[USD]), Client);
    assert_eq!((&*peer.pay(5), peer.received(1)), (FULFILLED, 15));
    assert_eq!(peer.whose(KIN + 3, 0, &[GOODBYE]), Stranger);
}

#[test]
fn a_greeting_older_than_the_clients_displaces_it_only_if_it_is_tried_again() {
    let (mut peer, _) = Peer::starting_at(KIN + 1, &[MOVE, USD]);
    peer.forge.sequence = OTHER_KIN;
    let tries = [20, 20, 19, 21].map(|seconds| peer.whose_until(seconds, 0, &[USD]));
    assert_eq!(tries, [Unclear, Unclear, Unclear, Newcomer]);
}

#[test]
fn a_memo_older_than_the_clients_greeting_displaces_it_only_if_it_is_tried_again() {
    let memo = [money(1, 1), data(1, 0, b"memo")];
    for (retry, whose) in [(KIN + 2, Stranger), (OTHER_KIN + 3, Client)] {
        let (mut peer, _) = Peer::starting_at(KIN + 1, &[USD]);
        peer.forge.sequence = OTHER_KIN + 1;
        assert_eq!((peer.whose_until(20, 5, &memo), peer.ours.totals().received), (Unclear, 0));
        peer.forge.sequence = retry - 1;
        assert_eq!((peer.whose_until(21, 5, &memo), peer.received(1)), (Client, 5));
        assert_eq!(peer.whose(OTHER_KIN + 4, 0, &[data(1, 4, b"more")]), whose);
    }
}

#[test]
fn another_sender_is_served_only_where_that_cannot_harm_the_client() {
    // The last two are for a client with no address, and for one with an address.
    for (amount, frames, expected) in [
        (5, &[money(1, 1)][..], [Client, Client]),
        (5, &[money(1, 1), max_money(1, 0, 0)], [Client, Client]),
        (0, &[max_money(1, 1, 0)], [Client, Stranger]),
        (0, &[MOVE], [Client, Stranger]),
        (5, &[money(1, 1), data(1, 0, b"memo")], [Client, Stranger]),
        (5, &[money(1, 1), data(1, 4, b"more")], [Stranger, Stranger]),
        (0, &[data(1, 0, b"bytes")], [Stranger, Stranger]),
        (0, &[stream_close(1)], [Stranger, Stranger]),
    ] {
        let found = [&[USD][..], &[MOVE, USD]].map(|greeting| {
            Peer::starting_at(KIN + 1, greeting).0.whose(OTHER_KIN + 2, amount, frames)
        });
        assert_eq!(found, expected, "{frames:?}");
    }
}

#[test]
fn a_client_is_known_however_far_it_counts_and_bytes_from_far_behind_it_must_come_again() {
    let (mut peer, greeting) = Peer::starting_at(KIN + 1, &[MOVE, USD]);
    for step in 1..=100 {
        assert_eq!(peer.whose(KIN + step * 8000, 0, &[data(1, step - 1, b"a")]), Client);
    }
    // A client that was replaced may have stopped at any sequence that its successor has passed.
    assert_eq!(peer.whose(KIN + 400_000, 0, &[data(1, 100, b"b")]), Unclear);
    assert_eq!(peer.whose(KIN + 400_001, 5, &[money(1, 1)]), Client);
    assert_eq!(peer.whose(KIN + 900_000, 0, &[data(1, 100, b"b")]), Stranger);
    assert_eq!((peer.whose_is(&greeting), peer.read(ONE)), (Client, vec![b'a'; 100]));
    assert_eq!(peer.whose(KIN + 8193, 0, &[USD]), Newcomer);
}

#[test]
fn no_end_uses_a_sequence_at_which_quilt_closes_the_connection() {
    let mut server = Peer::greeting(Config::new(), &CredentialOptions::new(), &[MOVE, USD]).0;
    let mut client = Peer::unmet(Config::new());
    let mut firsts = Vec::from([&mut server, &mut client].map(|peer| {
        peer.open();
        peer.poll()[0].packet.sequence()
    }));
    for seed in 0..100 {
        firsts.push(payment(Order::send(1), seed).poll_prepare(start()).unwrap().0.sequence());
    }
    assert!(firsts.iter().all(|first| first + 400_000_000 < 1 << 31), "{firsts:?}");
}

#[test]
fn a_greeting_that_was_overtaken_clears_the_bytes_of_other_implementations_only() {
    // A sender of this library waits for its greeting's answer, so another connection gave that.
    for (base, status) in [(0, FULFILLED), (KIN, "F99")] {
        let (mut peer, _) = Peer::starting_at(base + 2, &[]);
        assert_eq!(peer.whose(base + 1, 0, &[USD]), Client);
        peer.forge.sequence = base + 2;
        assert_eq!(peer.send(0, &[data(1, 0, b"bytes")]).status(), status);
    }
}

#[test]
fn a_closed_connection_answers_its_client_only_while_it_lingers() {
    let (mut peer, _) = Peer::starting_at(1, &[USD]);
    peer.ours.abort(peer.now(), "enough");
    peer.wait(9 * SECOND);
    assert_eq!(peer.whose(2, 0, &[]), Client);
    peer.wait(SECOND);
    assert_eq!(peer.whose(3, 0, &[]), Newcomer);
}

#[test]
fn a_client_knows_its_own_bytes_however_much_money_it_has_sent_since() {
    let mut peer = Peer::of_client(Config::new().replay_memory(2), &[]);
    peer.write(ONE, b"ours");
    let [own] = peer.converse(&[]).try_into().unwrap();
    for _ in 0..5 {
        peer.ours.pay(ONE, 100).unwrap();
    }
    peer.converse(&[]);
    assert_eq!((&*peer.exchange(&own.prepare).status(), peer.ours.totals().sent), ("F06", 500));
}
