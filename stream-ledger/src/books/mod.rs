//! The rules of the books, with no I/O. A store locks and loads the rows that a change depends on,
//! asks here what becomes of them, and writes that in the same transaction.

mod batch;
mod doubts;
mod entry;
mod receipts;
mod voids;

pub(crate) use batch::{Admission, Batch, Decision, Known, Loaded, Posting};
pub(crate) use doubts::{Booked, Evidence, Findings, Inquiry, books_id};
pub(crate) use entry::Entry;
use ilp_stream_tokio::Timestamp;
pub(crate) use receipts::{Counter, CounterKey, ReceiptTotals, Share, VoidShare};
pub(crate) use voids::{Account, Reversal, VoidPacket};

pub(crate) fn now() -> Timestamp {
    ilp_stream_tokio::runtime().timestamp()
}
