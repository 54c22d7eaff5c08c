//! A server's places and memory, under peers with no manners.

use std::{collections::BTreeMap, task::Poll};

use ilp_stream_core::{packet::Prepare, wire::Frame, *};

use crate::{peer::*, world::*};

const MIB: usize = 1 << 20;
static CHUNK: [u8; 30_000] = [7; 30_000];

/// A server with its connections, whose application reads only when a test says so.
struct Host {
    server: Server,
    connections: BTreeMap<ConnectionId, Connection>,
    latest: Option<ConnectionId>,
    now: Now,
}

impl Host {
    fn new(config: Config) -> Self {
        let server = Server::new(config.receive_max(u64::MAX), issuer());
        Self { server, connections: BTreeMap::new(), latest: None, now: start() }
    }

    fn latest(&mut self) -> &mut Connection {
        self.connections.get_mut(&self.latest.unwrap()).unwrap()
    }

    /// Gives the reply, unless it waits on a ticket.
    fn offer(&mut self, forge: &Forge, prepare: &Prepare) -> Option<Answer> {
        loop {
            let id = match self.server.route(self.now, prepare, || rng(2)) {
                Route::Refused(reply) => return Some(forge.read(reply)),
                Route::Existing(id) => id,
                Route::New(id, connection) => {
                    self.connections.insert(id, *connection);
                    id
                }
            };
            if let Some(idle) = self.server.poll_evicted() {
                self.connections.get_mut(&idle).unwrap().terminate(self.now, Error::IdleTimeout);
            }
            self.latest = Some(id);
            let now = self.now;
            match self.latest().handle_prepare(now, ReplyToken(0), prepare) {
                Handling::Taken => return Some(forge.read(self.latest().poll_reply()?.1)),
                Handling::Reroute => self.server.remove(id),
            }
        }
    }

    fn send(&mut self, forge: &mut Forge, amount: u64, frames: &[Frame<'_>]) -> Answer {
        let prepare = forge.prepare(amount, frames);
        self.offer(forge, &prepare).unwrap()
    }

    fn read_all(&mut self) -> usize {
        let (mut buffer, mut total) = ([0; 50_000], 0);
        while let Poll::Ready(Ok(len @ 1..)) = self.latest().read(ONE, &mut buffer) {
            total += len;
        }
        total
    }

    /// Grows the window of stream 1 with a few bytes. Gives the next offset, and the limit.
    fn widen(&mut self, forge: &mut Forge) -> (u64, u64) {
        let blocked = Frame::StreamDataBlocked { stream: ONE, max_offset: PLENTY };
        for offset in 0..8 {
            self.send(forge, 0, &[blocked, data(1, offset, b"x")]);
            assert_eq!(self.read_all(), 1);
        }
        (8, limit_in(&self.send(forge, 0, &[blocked])))
    }

    /// Leaves a gap, and sends behind it until that is refused or the window is full.
    fn hoard(&mut self, forge: &mut Forge) {
        let (next, limit) = self.widen(forge);
        let mut offsets = (next + 1..limit.saturating_sub(30_000)).step_by(CHUNK.len());
        offsets.all(|offset| self.send(forge, 0, &[data(1, offset, &CHUNK)]).status() == FULFILLED);
    }

    fn unfinished(&mut self) -> usize {
        self.connections.retain(|_, connection| {
            !std::iter::from_fn(|| connection.poll_event()).any(|it| matches!(it, Event::Finished))
        });
        self.connections.len()
    }
}

fn client(seed: u64) -> Forge {
    Forge::new(issuer().issue(&CredentialOptions::new(), &mut rng(seed)).unwrap())
}

fn limit_in(answer: &Answer) -> u64 {
    let limit = answer.frames().iter().find_map(|frame| match *frame {
        Frame::StreamMaxData { max_offset, .. } => Some(max_offset),
        _ => None,
    });
    limit.unwrap()
}

#[test]
fn memory_follows_the_bytes_and_not_their_offsets() {
    let (mut host, mut forge) = (Host::new(Config::new()), client(1));
    let (_, limit) = host.widen(&mut forge);
    assert!(limit > 4_194_000);
    assert_eq!(host.send(&mut forge, 0, &[data(1, 4_194_000, b"x")]).status(), FULFILLED);
    assert!((1..1024).contains(&host.server.memory_used()), "{}", host.server.memory_used());
    host.connections.clear();
    assert_eq!(host.server.memory_used(), 0);
}

#[test]
fn hoarders_stay_within_the_budget_and_stop_neither_money_nor_data_that_is_read() {
    let mut host = Host::new(Config::new().max_memory(8 * MIB));
    (1..200).for_each(|seed| host.hoard(&mut client(seed)));
    assert!((MIB..=3 * MIB).contains(&host.server.memory_used()));
    assert!(host.server.refusals(Limit::Memory) > 0);

    let mut honest = client(0);
    assert_eq!(host.send(&mut honest, 100, &[money(1, 1)]).status(), FULFILLED);
    let (mut offset, mut limit) = (0, 16_384);
    while offset < 500_000 {
        let bytes = &CHUNK[..CHUNK.len().min((limit - offset) as usize)];
        assert_eq!(host.send(&mut honest, 0, &[data(1, offset, bytes)]).status(), FULFILLED);
        offset += host.read_all() as u64;
        limit = limit_in(&host.send(&mut honest, 0, &[max_data(1, 0)]));
    }
    assert_eq!(limit - offset, 16_384, "the window did not shrink");
}

#[test]
fn data_that_nobody_reads_stays_within_the_budget_and_money_still_flows() {
    let mut host = Host::new(Config::new().max_memory(2 * MIB).approval(true));
    for seed in 1..100 {
        let mut forge = client(seed);
        for stream in [1, 3, 5] {
            host.send(&mut forge, 0, &[data(stream, 0, &CHUNK)]);
        }
        for _ in 0..5 {
            let with_money = forge.prepare(1, &[money(1, 1), data(1, 0, &CHUNK)]);
            host.offer(&forge, &with_money);
        }
    }
    assert!((MIB / 2..=MIB + MIB / 8).contains(&host.server.memory_used()));
    let mut honest = client(0);
    assert_eq!(host.send(&mut honest, 0, &[data(1, 0, &CHUNK)]).status(), "T99");
    let prepare = honest.prepare(100, &[money(1, 1)]);
    assert!(host.offer(&honest, &prepare).is_none() && host.latest().open_tickets() == 1);
}

#[test]
fn a_gap_can_be_filled_however_full_the_share_is() {
    let (mut host, mut forge) = (Host::new(Config::new().max_memory(MIB)), client(1));
    host.hoard(&mut forge);
    (2..20).for_each(|seed| host.hoard(&mut client(seed)));
    assert_eq!(host.send(&mut forge, 0, &[data(1, 8, b"x")]).status(), FULFILLED);
    assert!(host.read_all() > 4 * CHUNK.len());
}

#[test]
fn writes_stay_within_the_budget_and_a_writer_is_woken_when_memory_is_back() {
    let mut host = Host::new(Config::new().max_memory(MIB));
    let mut written = 0;
    for seed in 0.. {
        host.send(&mut client(seed), 0, &[max_data(1, 0)]);
        let Poll::Ready(len) = host.latest().write(ONE, &[0; MIB]) else { break };
        written += len.unwrap();
    }
    assert!((MIB / 4..=MIB / 2).contains(&written) && host.server.memory_used() == written);
    let mut waiting = host.connections.pop_last().unwrap().1;
    host.connections.clear();
    // An empty write in between must not make it forget the writer.
    assert_eq!(waiting.write(ONE, b""), Poll::Ready(Ok(0)));
    assert!(waiting.poll_prepare(start()).is_none());
    waiting.handle_timeout(after(waiting.next_deadline().unwrap().since_start()));
    assert!(std::iter::from_fn(|| waiting.poll_event()).any(|it| matches!(it, Event::Writable(_))));
    assert_eq!(waiting.write(ONE, b"now"), Poll::Ready(Ok(3)));
}

#[test]
fn replay_memory_shrinks_to_the_budget_and_still_catches_recent_repeats() {
    let mut host = Host::new(Config::new().max_memory(MIB));
    for seed in 0..40 {
        let mut forge = client(seed);
        let prepares: Vec<_> = (0..1000).map(|_| forge.prepare(1, &[money(1, 1)])).collect();
        assert!(prepares.iter().all(|it| host.offer(&forge, it).unwrap().status() == FULFILLED));
        assert_eq!(host.offer(&forge, &prepares[998]).unwrap().status(), "F99");
    }
    assert!((MIB / 8..=MIB / 4).contains(&host.server.memory_used()));
}

#[test]
fn streams_beyond_the_budget_get_t99_and_a_first_stream_never_does() {
    let mut host = Host::new(Config::new().max_memory(MIB));
    let many: Vec<_> = (0..10).map(|index| max_data(2 * index + 1, 0)).collect();
    let refused = (1..100).find(|&seed| host.send(&mut client(seed), 0, &many).status() == "T99");
    assert!(refused > Some(40) && host.server.memory_used() <= MIB / 4);
    assert_eq!(host.send(&mut client(0), 100, &[money(1, 1)]).status(), FULFILLED);
}

#[test]
fn idle_connections_that_never_paid_make_way_longest_silent_first() {
    let mut host = Host::new(Config::new().max_connections(3));
    let [mut payer, mut chatty, mut silent, mut late, mut later] = [1, 2, 3, 4, 5].map(client);
    host.send(&mut payer, 1, &[money(1, 1)]);
    host.send(&mut chatty, 0, &[]);
    host.send(&mut silent, 0, &[]);
    let silent = host.latest.unwrap();
    assert_eq!(host.send(&mut late, 1, &[money(1, 1)]).status(), "T99");

    host.now = after(3 * SECOND);
    host.send(&mut chatty, 0, &[]);
    assert_eq!(host.send(&mut late, 1, &[money(1, 1)]).status(), FULFILLED);
    assert_eq!(host.connections[&silent].outcome(), Poll::Ready(Err(Error::IdleTimeout)));
    assert_eq!(host.send(&mut later, 1, &[money(1, 1)]).status(), "T99");
    host.now = after(6 * SECOND);
    assert_eq!(host.send(&mut later, 1, &[money(1, 1)]).status(), FULFILLED);
    host.now = after(9 * SECOND);
    assert_eq!(host.send(&mut chatty, 0, &[]).status(), "T99");
    let counts = [Limit::Connections, Limit::IdleConnections].map(|it| host.server.refusals(it));
    assert_eq!((counts, host.unfinished()), ([3, 2], 3));
}

#[test]
fn connections_that_were_replaced_do_not_linger() {
    let (mut host, mut forge) = (Host::new(Config::new().max_connections(1)), client(1));
    for _ in 0..1000 {
        let answer = host.send(&mut forge, 0, &[USD, max_data(999, 0)]);
        assert_eq!(answer.close().map(|(code, _)| code), Some(CloseCode::STREAM_ID_ERROR));
        assert_eq!(host.unfinished(), 1);
    }
    assert_eq!(host.server.refusals(Limit::Streams), 1000);
}

#[test]
fn a_replaced_connection_counts_while_its_tickets_are_open() {
    let (mut host, mut forge) =
        (Host::new(Config::new().max_connections(1).approval(true)), client(1));
    let held = forge.prepare(1, &[money(1, 1)]);
    assert!(host.offer(&forge, &held).is_none());
    host.send(&mut forge, 0, &[GOODBYE]);
    assert_eq!(host.send(&mut forge, 0, &[USD]).status(), "T99");
    host.latest().handle_timeout(after(25 * SECOND));
    assert_eq!(host.send(&mut forge, 0, &[USD]).status(), FULFILLED);
}

#[test]
fn a_copy_of_a_pending_prepare_is_answered_after_it_whatever_else_holds() {
    let troubles: [fn(&mut Host, &mut Forge, &mut Prepare); 5] = [
        |_, _, _| {},
        |_, _, copy| copy.amount -= 1,
        |host, _, _| host.server.stop_accepting(),
        |host, _, _| host.latest().abort(start(), "enough"),
        |host, forge, _| drop(host.send(forge, 0, &[GOODBYE])),
    ];
    for trouble in troubles {
        let (mut host, mut forge) =
            (Host::new(Config::new().approval(true).max_tickets(1)), client(1));
        let mut prepare = forge.prepare(10, &[money(1, 1)]);
        assert!(host.offer(&forge, &prepare).is_none());
        trouble(&mut host, &mut forge, &mut prepare);
        assert!(host.offer(&forge, &prepare).is_none() && host.offer(&forge, &prepare).is_none());
        assert_eq!(host.connections.len(), 1);

        let ticket = std::iter::from_fn(|| host.latest().poll_event()).find_map(|it| match it {
            Event::Ticket(_, ticket) => Some(ticket.id()),
            _ => None,
        });
        host.latest().decide(start(), ticket.unwrap(), &Verdict::Accept).unwrap();
        let replies = std::iter::from_fn(|| host.latest().poll_reply());
        let statuses: Vec<_> = replies.map(|(_, reply)| forge.read(reply).status()).collect();
        assert_eq!(statuses, [FULFILLED, "F99", "F99"]);
    }
}

#[test]
fn a_closing_server_takes_nothing_new_beside_an_open_ticket() {
    let (mut host, mut forge) = (Host::new(Config::new().approval(true)), client(1));
    let held = forge.prepare(10, &[money(1, 1)]);
    assert!(host.offer(&forge, &held).is_none());
    host.server.stop_accepting();
    assert_eq!(host.send(&mut forge, 10, &[money(1, 1)]).status(), "T99");
}

#[test]
fn each_refusal_for_a_limit_is_counted_under_it() {
    let config = Config::new().approval(true).max_tickets(1).max_fragments(1);
    let (mut host, mut forge) = (Host::new(config.connection_window(1 << 16)), client(1));
    let held = forge.prepare(u64::MAX, &[money(1, 1)]);
    host.offer(&forge, &held);
    host.send(&mut forge, 1, &[money(1, 1)]);
    host.latest().set_approval(false);
    host.send(&mut forge, 1, &[money(1, 1)]);
    host.send(&mut forge, 0, &[data(1, 0, b"x"), data(1, 10, b"x"), data(1, 20, b"x")]);
    host.send(&mut forge, 0, &[data(3, 60_000, b"x")]);
    host.send(&mut forge, 0, &[data(5, 60_000, b"x")]);
    host.send(&mut forge, 0, &[data(1, PLENTY, b"x")]);
    let counts = Limit::ALL.iter().map(|&limit| (limit.name(), host.server.refusals(limit)));
    assert_eq!(
        counts.filter(|&(_, count)| count > 0).collect::<Vec<_>>(),
        [("tickets", 1), ("receive_max", 1), ("fragments", 1), ("window", 2)]
    );
}

#[test]
fn the_data_of_a_packet_that_awaits_its_verdict_counts_twice_against_the_budget() {
    let [plain, with_data] = [0, 10_000].map(|len| {
        let mut host = Host::new(Config::new().approval(true));
        let mut forge = Forge::issued(&CredentialOptions::new());
        let prepare = forge.prepare(1, &[money(1, 1), data(1, 0, &CHUNK[..len])]);
        assert!(host.offer(&forge, &prepare).is_none());
        host.server.memory_used()
    });
    assert!(with_data >= plain + 20_000, "{with_data} against {plain}");
}
