//! The part of a session that exists once it has something to send: its packets, and what becomes
//! of their money.

use alloc::boxed::Box;

use ilpv4_packet::Condition;

use super::{
    packet::{PacketKind, SentPacket, SentPackets, Standing},
    plan::Portion,
    questions::{Asked, Origin, Questions, Ruling},
    recovery::Recovery,
    response::Response,
    trust::Trust,
    write_ahead::WriteAhead,
};
use crate::{
    Error, Instant, PrepareId, ReceiverSays, Settlement,
    config::Settings,
    doubt::BooksId,
    journal::{Entry, Record},
    totals::{Fate, Movement},
    wire::{Frame, condition_of},
};

pub(super) struct Traffic<P> {
    pub(super) sent: SentPackets<P>,
    pub(super) recovery: Recovery,
    pub(super) trust: Trust,
    pub(super) journal: Option<Box<WriteAhead>>,
    /// It is there only while there is something to ask or to take in.
    pub(super) questions: Option<Box<Questions>>,
    /// The books that the receiver named first, and our first sequence after that.
    books: Option<(BooksId, u64)>,
    /// Since when the link has taken no Prepare although there may be one to send.
    pub(super) link_full_since: Option<Instant>,
}

impl<P: Clone> Traffic<P> {
    pub(super) fn new(config: &Settings) -> Self {
        Self {
            sent: SentPackets::new(),
            recovery: Recovery::new(config),
            trust: Trust::default(),
            journal: None,
            questions: None,
            books: None,
            link_full_since: None,
        }
    }

    pub(super) fn record_of(
        &self,
        sent: &SentPacket<P>,
        condition: Condition,
        it: Portion,
    ) -> Record {
        let books = self.books.filter(|&(_, since)| sent.sequence >= since).map(|(id, _)| id);
        Record { books, ..Record::new(condition, it.amount, it.minimum, sent.expires_at) }
    }

    /// Takes in what the reply to a packet without money says of doubts.
    pub(super) fn note(
        &mut self,
        now: Instant,
        kind: PacketKind,
        response: &Response<'_>,
        next: u64,
    ) {
        for frame in response.frames() {
            if let Frame::ConnectionBooks { books } = *frame {
                let (known, since) = self.books.get_or_insert((books, next));
                // Behind one address with several books, none can vouch for a packet.
                *since = if *known == books { *since } else { u64::MAX };
            }
        }
        if let (PacketKind::Query, Some(questions)) = (kind, &mut self.questions) {
            questions.on_response(now, response);
        }
    }

    pub(super) fn ask(&mut self, now: Instant, config: &Settings, asked: Asked) {
        self.questions.get_or_insert_with(|| Box::new(Questions::new(config))).add(now, asked);
    }

    /// Keeps a packet that has just been lost while the receiver is asked about it, unless the
    /// receiver has shown that it keeps no books. Returns whether it is kept.
    pub(super) fn question(
        &mut self,
        now: Instant,
        config: &Settings,
        sent: &SentPacket<P>,
    ) -> bool {
        let may_know = self.books.is_some() || !self.recovery.was_answered();
        let (PacketKind::Money(portion), true) = (sent.kind, may_know) else { return false };
        let record = self.record_of(sent, condition_of(&sent.fulfillment), portion);
        let (id, origin) = (PrepareId(sent.sequence), Origin::ThisSession);
        self.ask(now, config, Asked { id, record, origin });
        true
    }

    pub(super) fn poll_answered(&mut self, origin: Origin) -> Option<(Asked, Ruling)> {
        let answered = self.questions.as_mut()?.poll_answered(origin);
        self.questions.take_if(|questions| questions.is_empty());
        answered
    }

    pub(super) fn forget_question(&mut self, condition: Condition) {
        self.questions.iter_mut().for_each(|questions| questions.forget(condition));
        self.questions.take_if(|questions| questions.is_empty());
    }

    /// Books the fate of a packet's money, and gives the breach if that is a reason to stop.
    #[inline(always)]
    pub(super) fn book(
        &mut self,
        sent: &SentPacket<P>,
        movement: Movement,
        response: &Response<'_>,
    ) -> Option<Error> {
        if sent.standing == Standing::Questioned {
            self.forget_question(condition_of(&sent.fulfillment));
        }
        self.journal.iter_mut().for_each(|it| it.on_resolved(sent.sequence, movement.fate));
        if movement.fate == Fate::InDoubt {
            let standing =
                if movement.was_in_doubt { sent.standing } else { Standing::InDoubt(None) };
            self.sent.put_in_doubt(sent.clone(), standing);
        }
        self.judge(movement, response)
    }

    /// Notes the receiver's word that a packet of this session, which is in doubt, never came.
    pub(super) fn deny(&mut self, id: PrepareId) {
        if let Some(sent) = self.sent.take_doubt(id) {
            self.sent.put_in_doubt(sent, Standing::InDoubt(Some(ReceiverSays::Unpaid)));
            self.journal.iter_mut().for_each(|journal| journal.on_denied(id.0));
        }
    }

    /// Closes a record of an earlier session.
    pub(super) fn close_record(&mut self, record: Record, settlement: Settlement) {
        self.forget_question(record.condition);
        self.write(Entry::Closed(record, settlement));
        let movement = settlement.movement(record.amount, record.min_delivery);
        self.judge(movement, &Response::from_settlement(settlement));
    }

    pub(super) fn write(&mut self, entry: Entry) {
        if let Some(journal) = &mut self.journal {
            journal.add(entry);
        }
    }

    /// A journal is told of a breach in the group that has the packet's outcome.
    fn judge(&mut self, movement: Movement, response: &Response<'_>) -> Option<Error> {
        let error = self.trust.judge(movement, response).err()?;
        self.trust.breach().into_iter().for_each(|breach| self.write(Entry::Breached(breach)));
        Some(error)
    }
}
