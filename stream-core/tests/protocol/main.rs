//! The core through its public API: the wire format, credentials, and a scripted peer that tries
//! each rule of RFC 29 and each limit. `docs/conformance.md` maps the rules to these tests.

mod addresses;
mod calls;
mod capacity;
mod closing;
mod credentials;
mod data;
mod doubts;
mod identity;
mod inspection;
mod journal;
mod lifecycle;
mod limits;
mod money;
mod outbound;
mod packets;
mod payments;
mod peer;
mod quote;
mod ratio;
mod reject_holds;
mod replies;
mod rooms;
mod sender;
mod shop;
mod stateless;
mod stored;
mod streams;
mod tickets;
mod vectors;
mod waiting;
mod wire;
mod world;
