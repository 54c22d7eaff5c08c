//! The simulator's own books, kept from the packets alone, and the rules that they are held to.

mod inbox;
mod outbox;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ilp_stream_core::{
    Connection, RateFloor, ReceiptKey, Totals,
    packet::{Address, Reply},
    wire::{ENVELOPE_LEN, Keys},
};
use inbox::{Inbox, ReceiptTotals};
use outbox::Outbox;

use super::{Check, terms::Terms};
use crate::{Direction, EndId, Network, PacketNumber, Record, Site};

/// What goes with one set of credentials.
#[derive(Clone)]
pub(super) struct Secrets {
    pub(super) keys: Keys,
    pub(super) receipts: Option<ReceiptKey>,
}

/// The books of one end.
pub(super) struct Account {
    pub(super) outbox: Outbox,
    pub(super) inbox: Inbox,
    pub(super) is_alive: bool,
    terms: Terms,
    encrypted: u64,
}

pub(super) struct Ledger {
    accounts: BTreeMap<EndId, Account>,
    secrets: BTreeMap<Address, Secrets>,
    receiver: Terms,
    nonces: BTreeSet<[u8; 12]>,
    /// The money of each Fulfill that was given and that no sender has seen.
    unseen: BTreeMap<PacketNumber, u64>,
    seen: u128,
    receipt_totals: ReceiptTotals,
    /// Counts the Fulfills that moved money or bytes, the attempts at payments, and the calls that
    /// ended. What follows an ending is owed a whole timeout of its own.
    pub(super) progress: u64,
}

impl Ledger {
    pub(super) fn on_receiver_restart(&mut self) {
        self.account(EndId::RECEIVER).inbox.forget_owed();
        self.receipt_totals.retain(|&(.., owner), _| owner.is_some());
    }

    pub(super) fn new(receiver: &Terms) -> Self {
        Self {
            accounts: BTreeMap::new(),
            secrets: BTreeMap::new(),
            receiver: receiver.clone(),
            nonces: BTreeSet::new(),
            unseen: BTreeMap::new(),
            seen: 0,
            receipt_totals: ReceiptTotals::new(),
            progress: 0,
        }
    }

    pub(super) fn learn(&mut self, address: Address, secrets: Secrets) {
        self.secrets.insert(address, secrets);
    }

    pub(super) fn open(&mut self, end: EndId, terms: &Terms) -> &mut Account {
        self.accounts.entry(end).or_insert_with(|| Account::new(terms))
    }

    /// An end that was not opened is one of the receiver's.
    pub(super) fn account(&mut self, end: EndId) -> &mut Account {
        self.accounts.entry(end).or_insert_with(|| Account::new(&self.receiver))
    }

    pub(super) fn paid_unseen(&self, packet: PacketNumber) -> Option<u64> {
        self.unseen.get(&packet).copied()
    }

    pub(super) fn book(&mut self, network: &Network, record: &Record) -> Check {
        let (end, now) = (record.end(), network.elapsed());
        let account = self.accounts.entry(end).or_insert_with(|| Account::new(&self.receiver));
        let address = match (network.credentials(end), record) {
            (Some(credentials), _) => Some(credentials.address()),
            (None, Record::Arrived { prepare, .. }) => Some(&prepare.destination),
            (None, Record::Answered { packet, .. }) => account.inbox.destination(*packet),
            (None, _) => None,
        };
        let Some(secrets) = address.and_then(|address| self.secrets.get(address)) else {
            return Ok(());
        };
        let (envelope, len) = match record {
            Record::Sent { packet, id, prepare, .. } => {
                let floor = match network.view_payment(end) {
                    Some(payment) => payment.quote().map(|quote| quote.rate_floor()),
                    None => network.view_connection(end).and_then(Connection::rate_floor),
                };
                let known = &mut account.outbox.known_floor;
                match network.view_connection(end).map(Connection::peer_asset) {
                    Some(Some(asset)) => *known = known.and(account.terms.floor_towards(asset)),
                    Some(None) if account.terms.rate_floor == RateFloor::Par => *known = None,
                    _ => {}
                }
                account.outbox.on_sent(now, &secrets.keys, (*packet, *id), prepare, floor)?;
                (&prepare.data, prepare.encoded_len())
            }
            Record::Heard { packet, id, outcome, .. } => {
                if account.outbox.on_heard(&secrets.keys, *id, outcome) {
                    self.seen += u128::from(self.unseen.remove(packet).unwrap_or(0));
                    self.progress += 1;
                }
                return Ok(());
            }
            Record::Arrived { packet, prepare, .. } => {
                account.inbox.on_arrived(now, *packet, prepare);
                return Ok(());
            }
            Record::Answered { packet, reply, .. } => {
                let has_receipts = network.site(end) == Site::Receiver;
                let receipts = secrets.receipts.as_ref().filter(|_| has_receipts);
                let amount = account.inbox.on_answered(
                    now,
                    end,
                    (&secrets.keys, receipts.zip(Some(&mut self.receipt_totals))),
                    *packet,
                    reply,
                )?;
                if matches!(reply, Reply::Fulfill(_)) && amount > 0 {
                    self.unseen.insert(*packet, amount);
                }
                (reply.data(), reply.encoded_len())
            }
        };
        ensure!(len <= account.terms.max_packet_len, "packet size: {end} sent {len} bytes");
        if let Some(nonce) = envelope.first_chunk().filter(|_| envelope.len() >= ENVELOPE_LEN) {
            ensure!(self.nonces.insert(*nonce), "nonces: {end} repeated one");
            account.encrypted += 1;
            let is_within =
                account.encrypted <= account.terms.max_packets || end == EndId::RECEIVER;
            ensure!(is_within, "packet count: {end} encrypted more than its limit");
        }
        Ok(())
    }

    /// Compares what every end believes with the books.
    pub(super) fn audit(&mut self, network: &Network) -> Check {
        for (&end, account) in self.accounts.iter_mut().filter(|(_, account)| account.is_alive) {
            account.audit(network, end).map_err(|reason| format!("{reason}, at {end}"))?;
        }
        Ok(())
    }

    /// The last audit, once nothing moves. `may_lose` is whether the path may have lost Fulfills.
    pub(super) fn close(&self, network: &Network, may_lose: bool) -> Check {
        for (end, account) in self.accounts.iter().filter(|(_, account)| account.is_alive) {
            ensure!(account.inbox.owed() == 0, "one reply: {end} left a Prepare unanswered");
        }
        let received = |(&end, account): (&EndId, &Account)| match network.view_connection(end) {
            Some(connection) if account.is_alive => u128::from(connection.totals().received),
            _ => account.inbox.received,
        };
        let held: u128 = self.accounts.iter().map(received).sum();
        let lost: u128 = self.unseen.values().copied().map(u128::from).sum();
        let carried =
            [Direction::Forward, Direction::Backward].map(|way| network.books(way).delivered);
        ensure!(
            held == self.seen + lost && held == carried.iter().sum(),
            "books: receivers hold {held}, senders saw {}, the path lost {lost} of {carried:?}",
            self.seen
        );
        ensure!(
            may_lose || lost == 0,
            "books: {lost} was paid unseen, over a path that loses nothing"
        );
        Ok(())
    }
}

impl Account {
    fn new(terms: &Terms) -> Self {
        Self {
            outbox: Outbox::new(terms),
            inbox: Inbox::new(terms),
            is_alive: true,
            terms: terms.clone(),
            encrypted: 0,
        }
    }

    fn audit(&mut self, network: &Network, end: EndId) -> Check {
        let now: Duration = network.elapsed();
        if let Some(payment) = network.view_payment(end) {
            return self.outbox.audit(now, payment.totals());
        }
        let Some(connection) = network.view_connection(end) else { return Ok(()) };
        let totals: Totals = connection.totals();
        self.outbox.audit(now, totals)?;
        self.outbox.audit_streams(connection)?;
        self.inbox.audit(now, connection)?;

        let (unread, unacknowledged) = connection.buffered_bytes();
        let streams = self.outbox.stream_count() as u64;
        ensure!(unread <= self.terms.connection_window, "buffers: {unread} bytes are unread");
        ensure!(
            unacknowledged <= self.terms.send_buffer as u64 * streams,
            "buffers: {unacknowledged} bytes await acknowledgement"
        );
        let tickets = self.inbox.distinct_owed().min(connection.open_tickets());
        ensure!(tickets <= self.terms.max_tickets, "buffers: {tickets} tickets are open");
        Ok(())
    }
}
