//! The kinds of link that a host may have.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Btp,
    Http,
    HttpWithCallbacks,
    HttpSendOnly,
}
