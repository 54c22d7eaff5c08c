//! Which addresses a client may dial.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// A rule for the address that is dialled. A name is resolved once, and only the addresses that
/// pass are tried, so a DNS answer that changes gains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Anywhere,
    /// The public Internet alone, for a host that a stranger has named.
    Public,
    /// This machine and private networks, for a token that travels in clear. It is narrower than
    /// all that is not public, since tunnels such as 6to4 do cross the Internet.
    Private,
    Loopback,
    Nowhere,
}

impl Reach {
    pub(crate) fn allows(self, address: IpAddr) -> bool {
        match (self, address.to_canonical()) {
            (Self::Anywhere, _) => true,
            (Self::Nowhere, _) => false,
            (Self::Public, IpAddr::V4(address)) => is_public_v4(address),
            (Self::Public, IpAddr::V6(address)) => is_public_v6(address),
            // Dialling the unspecified address reaches this machine.
            (Self::Private, address) if address.is_loopback() || address.is_unspecified() => true,
            (Self::Private, IpAddr::V4(address)) => {
                address.is_private() || address.is_link_local() || is_in(address, SHARED_V4)
            }
            (Self::Private, IpAddr::V6(address)) => {
                address.is_unique_local() || address.is_unicast_link_local()
            }
            (Self::Loopback, address) => address.is_loopback(),
        }
    }
}

/// The first address of a block, and the length of its prefix.
type Block = ([u8; 4], u32);

/// Behind a carrier's NAT, and in overlay networks.
const SHARED_V4: Block = ([100, 64, 0, 0], 10);

/// Multicast, and the blocks that IANA's special-purpose registry does not call globally reachable.
const SPECIAL_V4: [Block; 15] = [
    ([0, 0, 0, 0], 8),       // This network
    ([10, 0, 0, 0], 8),      // Private
    SHARED_V4,               // Shared
    ([127, 0, 0, 0], 8),     // Loopback
    ([169, 254, 0, 0], 16),  // Link-local
    ([172, 16, 0, 0], 12),   // Private
    ([192, 0, 0, 0], 24),    // Protocol assignments
    ([192, 0, 2, 0], 24),    // Documentation
    ([192, 88, 99, 0], 24),  // Relays of 6to4 and 6a44
    ([192, 168, 0, 0], 16),  // Private
    ([198, 18, 0, 0], 15),   // Benchmarking
    ([198, 51, 100, 0], 24), // Documentation
    ([203, 0, 113, 0], 24),  // Documentation
    ([224, 0, 0, 0], 4),     // Multicast
    ([240, 0, 0, 0], 4),     // Reserved, and broadcast
];

fn is_in(address: Ipv4Addr, (first, prefix_len): Block) -> bool {
    (address.to_bits() ^ u32::from_be_bytes(first)).leading_zeros() >= prefix_len
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    !SPECIAL_V4.into_iter().any(|block| is_in(address, block))
}

/// Every special-purpose block that is not named here lies outside `2000::/3`.
fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // An IPv4 address that is reached through NAT64 is judged as itself.
        [0x64, 0xff9b, 0, 0, 0, 0, _, _] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Protocol assignments with Teredo, documentation, and 6to4.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
