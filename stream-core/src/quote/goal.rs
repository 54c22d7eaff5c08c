/// Which end of a payment is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// Send exactly this, in our base units.
    Send(u64),
    /// Deliver this, in the receiver's base units: exactly, or over by less than one of our
    /// units is worth.
    Deliver(u64),
}
