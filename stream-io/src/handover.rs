/// What became of a reply that was handed to a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handover {
    /// It was written out. The network can still lose it.
    Sent,
    /// None of it left, and none ever will.
    NotSent,
    /// The link failed while writing it.
    Unknown,
}
