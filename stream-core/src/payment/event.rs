//! What a payment tells its application.

use alloc::boxed::Box;

use crate::{Quote, Report, Totals};

/// Something that happened in a [`Payment`](crate::Payment).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum PaymentEvent {
    /// The path has been probed, and the payment is possible on these terms. With
    /// [`Order::no_probe`](crate::Order::no_probe) it comes at once, and again if the path has to
    /// be probed after all.
    Quoted(Box<Quote>),
    /// The totals have changed since the last such event.
    Progress(Totals),
    /// It is over, and no packet is in flight. This is the last event.
    Ended(Box<Report>),
}

/// The events that wait to be polled. Repeats merge.
#[derive(Default)]
pub(super) struct Unreported {
    pub(super) quote: bool,
    pub(super) progress: bool,
    pub(super) end: bool,
}
