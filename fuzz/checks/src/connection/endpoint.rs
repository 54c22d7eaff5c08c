//! Drives one connection as an application and its event loop would.

use std::{task::Poll, time::Duration};

use arbitrary::Arbitrary;
use ilp_stream_core::{
    CallId, Connection, ConnectionId, Error, Event, Handling, Instant, ReplyToken, StreamId,
    Ticket, Totals, Verdict,
    packet::{Prepare, Reply},
    wire::StreamPacket,
};

use super::books::Books;
use crate::{
    fixtures::{MAX_POLLS, MAX_WAKEUPS, assert_printable, at},
    remote::{Remote, Response},
    script::{CONNECTION_WINDOW, Frames, MAX_CONTENT_LEN, Number, content},
};

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Call {
    Open,
    Pay(Number),
    PayUpTo(Number),
    SetSendMax(Number),
    Charge(Number),
    ChargeUpTo(Number),
    SetReceiveMax(Number),
    SetOvershoot(u8),
    Cancel(u8),
    Write(Number),
    Read(Number),
    SetApproval(bool),
    Move(bool),
    End(u8),
}

pub(super) struct Endpoint {
    connection: Connection,
    pub(super) id: Option<ConnectionId>,
    pub(super) remote: Remote,
    pay_count: usize,
    pub(super) now: Instant,
    books: Books,
    tickets: Vec<(ReplyToken, Box<Ticket>)>,
    open_calls: Vec<CallId>,
    is_finished: bool,
}

impl Endpoint {
    pub(super) fn new(
        connection: Connection,
        id: Option<ConnectionId>,
        remote: Remote,
        books: Books,
        now: Instant,
    ) -> Self {
        let (tickets, open_calls) = (Vec::new(), Vec::new());
        Self {
            connection,
            id,
            remote,
            now,
            books,
            tickets,
            open_calls,
            pay_count: 0,
            is_finished: false,
        }
    }

    pub(super) fn deliver(&mut self, prepare: &Prepare) -> Handling {
        let token = self.books.next_token();
        let handling = self.connection.handle_prepare(at(self.now), token, prepare);
        if handling == Handling::Taken {
            self.books.on_prepare(prepare, at(self.now), &self.remote.keys);
        }
        handling
    }

    pub(super) fn call(&mut self, id: StreamId, call: &Call) {
        let (connection, stream) = (&mut self.connection, self.books.stream(id));
        let received = connection.stream_totals(id).map_or(0, |totals| totals.received);
        let result = match *call {
            Call::Open => return drop(connection.open_stream()),
            Call::Pay(Number(amount)) => connection.pay(id, amount).map(|call| {
                self.pay_count += 1;
                self.open_calls.push(call);
                stream.budget += u128::from(amount);
            }),
            Call::PayUpTo(Number(amount)) => {
                connection.pay_up_to(id, amount).map(|()| stream.budget += u128::from(amount))
            }
            Call::SetSendMax(Number(total)) => (connection.set_send_max(id, total))
                .map(|()| stream.budget = stream.budget.max(total.into())),
            Call::Charge(Number(amount)) => connection.charge(id, amount).map(|call| {
                self.open_calls.push(call);
                stream.make_room(received, amount);
            }),
            Call::ChargeUpTo(Number(amount)) => {
                connection.charge_up_to(id, amount).map(|()| stream.make_room(received, amount))
            }
            Call::SetReceiveMax(Number(total)) => {
                connection.set_receive_max(id, total).map(|()| stream.limit = total)
            }
            Call::SetOvershoot(amount) => (connection.set_receive_overshoot(id, amount.into()))
                .map(|()| stream.overshoot = stream.overshoot.max(amount.into())),
            Call::Cancel(which) => {
                let call = self.open_calls.iter().cycle().nth(which.into());
                return call.into_iter().for_each(|&call| connection.cancel(call));
            }
            Call::Write(len) => match connection.write(id, content(stream.written, clamp(len))) {
                Poll::Ready(result) => result.map(|len| stream.written += len as u64),
                Poll::Pending => Ok(()),
            },
            Call::Read(len) => {
                let mut buffer = vec![0; clamp(len)];
                let Poll::Ready(result) = connection.read(id, &mut buffer) else { return };
                result.map(|len| {
                    assert!(buffer[..len] == *content(stream.read, len), "wrong bytes were read");
                    stream.read += len as u64;
                })
            }
            Call::SetApproval(approval) => return connection.set_approval(approval),
            Call::Move(far) => {
                let address = if far { "test.far" } else { "test.one" };
                return connection.set_address(address.parse().unwrap());
            }
            Call::End(how) => return self.end(id, how),
        };
        result.err().iter().for_each(assert_printable);
    }

    fn end(&mut self, id: StreamId, how: u8) {
        let (connection, now) = (&mut self.connection, at(self.now));
        match how % 12 {
            0..3 => connection.close_stream(id),
            3..6 => connection.release_stream(id),
            6..8 => connection.abort_stream(id, "no"),
            8..10 => connection.close(now),
            10 => connection.abort(now, "no"),
            _ => connection.terminate(now, Error::Cancelled),
        }
    }

    pub(super) fn decide(&mut self, which: u8, verdict: u8) {
        self.take_events();
        self.audit();
        let Some((token, ticket)) = self.tickets.iter().rev().take(4).cycle().nth(which.into())
        else {
            return;
        };
        let verdict = match verdict % 16 {
            1 => Verdict::Refuse("no".into()),
            2..5 => Verdict::Defer,
            5 => Verdict::AcceptWithTotals(vec![(StreamId::new(1), 7)]),
            _ => Verdict::Accept,
        };
        let (token, was_open) = (*token, self.books.awaits(*token));
        let is_in_time = self.now < ticket.deadline();
        let result = self.connection.decide(at(self.now), ticket.id(), &verdict);
        assert_eq!(result.is_ok(), was_open && is_in_time);
        let is_fulfilled = self.take_replies().contains(&token);
        assert_eq!(is_fulfilled, result.is_ok() && verdict.is_accept());
    }

    pub(super) fn converse(&mut self, rounds: u8) {
        for _ in 0..rounds {
            self.respond_to_all(&Response::Honest(Frames(Vec::new())));
            self.wake(self.now + Duration::from_millis(20));
        }
    }

    pub(super) fn respond(&mut self, which: u8, response: &Response) {
        if let Some(id) = self.remote.pick(which) {
            let outcome = self.remote.respond(id, response);
            self.connection.handle_reply(at(self.now), id, &outcome);
        }
    }

    pub(super) fn respond_to_all(&mut self, response: &Response) {
        self.poll();
        (0..self.remote.open_count()).for_each(|_| self.respond(0, response));
    }

    pub(super) fn settle(&mut self, which: u8, is_paid: bool) {
        let Some(id) = self.remote.pick(which) else { return };
        let is_in_doubt = self.connection.doubts().any(|doubt| doubt.id == id);
        self.remote.settle(id, is_paid, is_in_doubt, |settlement| {
            self.connection.settle(at(self.now), id, settlement)
        });
    }

    pub(super) fn wait_for_deadline(&mut self) {
        self.poll();
        self.wake(self.connection.next_deadline().unwrap_or(self.now).max(self.now));
    }

    pub(super) fn wake(&mut self, now: Instant) {
        self.now = now;
        for _ in 0..4 {
            self.connection.handle_timeout(at(now));
            self.poll();
            if self.connection.next_deadline().is_none_or(|deadline| deadline > now) {
                return;
            }
        }
        panic!("its deadline spins");
    }

    /// Takes all that the connection holds, so that wrong holds and wrong bytes come to light.
    pub(super) fn take_everything(&mut self) {
        self.take_events();
        while !self.tickets.is_empty() {
            self.decide(0, 0);
            self.tickets.pop();
        }
        for id in self.books.stream_ids() {
            self.call(id, &Call::Read(Number(u64::MAX)));
        }
        self.audit();
    }

    /// With a silent peer and an idle application, everything must come to an end.
    pub(super) fn wind_down(&mut self) {
        for _ in 0..MAX_WAKEUPS {
            self.wait_for_deadline();
            self.audit();
            if self.is_finished {
                assert_eq!(self.books.unanswered(), 0, "a Prepare got no reply");
                return assert_eq!(self.open_calls, [], "a call never ended");
            }
            assert!(self.connection.next_deadline().is_some(), "not finished, and no timer");
        }
        panic!("it does not finish when the peer is silent");
    }

    pub(super) fn poll(&mut self) {
        self.take_replies();
        for _ in 0..MAX_POLLS {
            let Some((id, prepare)) = self.connection.poll_prepare(at(self.now)) else {
                return self.take_events();
            };
            let (plaintext, is_fulfillable) = self.remote.take(id, &prepare);
            let packet = StreamPacket::decode(&plaintext).unwrap();
            if is_fulfillable && prepare.amount > 0 {
                let floor = self.connection.rate_floor().expect("money with no floor");
                self.remote.check_floor(floor, self.pay_count);
            }
            self.books.on_frames(&packet);
        }
        panic!("it sends without bound");
    }

    fn take_events(&mut self) {
        while let Some(event) = self.connection.poll_event() {
            match event {
                Event::Ticket(token, ticket) => {
                    let shared: u64 = ticket.shares().iter().map(|share| share.amount).sum();
                    assert_eq!(shared, ticket.amount());
                    self.tickets.push((token, ticket));
                }
                Event::CallEnded(call, report) => {
                    let index = self.open_calls.iter().position(|&open| open == call);
                    self.open_calls.remove(index.expect("a call ended twice"));
                    assert_eq!(report.totals().in_flight, 0);
                    report.error().into_iter().for_each(assert_printable);
                }
                Event::Closed => {
                    assert!(self.connection.outcome().is_ready());
                    assert_eq!(self.connection.totals().in_flight, 0);
                }
                Event::Finished => assert!(!std::mem::replace(&mut self.is_finished, true)),
                _ => {}
            }
        }
    }

    /// Gives the tokens that were fulfilled.
    fn take_replies(&mut self) -> Vec<ReplyToken> {
        let mut fulfilled = Vec::new();
        while let Some((token, reply)) = self.connection.poll_reply() {
            let plaintext = (!reply.data().is_empty())
                .then(|| self.remote.open(reply.data(), reply.encoded_len()));
            self.books.on_reply(token, &reply, plaintext.as_deref());
            fulfilled.extend(matches!(reply, Reply::Fulfill(_)).then_some(token));
        }
        fulfilled
    }

    pub(super) fn audit(&mut self) {
        self.take_replies();
        self.remote.audit(self.connection.totals(), Totals::default());
        self.books.audit(&self.connection);
        assert!(self.connection.buffered_bytes().0 <= CONNECTION_WINDOW);
    }
}

fn clamp(len: Number) -> usize {
    len.0.min(MAX_CONTENT_LEN as u64) as usize
}
