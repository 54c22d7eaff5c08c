//! Keeps a query on the public Internet, where its pointer comes from a stranger.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use super::{SpspError, SpspErrorKind};
use crate::{
    Runtime,
    net::{target::Target, url::Host},
};

/// Multicast, and the blocks that IANA's special-purpose registry does not call globally reachable.
const SPECIAL_V4: [([u8; 4], u32); 14] = [
    ([0, 0, 0, 0], 8),       // This network
    ([10, 0, 0, 0], 8),      // Private
    ([100, 64, 0, 0], 10),   // Behind a carrier's NAT
    ([127, 0, 0, 0], 8),     // Loopback
    ([169, 254, 0, 0], 16),  // Link-local
    ([172, 16, 0, 0], 12),   // Private
    ([192, 0, 0, 0], 24),    // Protocol assignments
    ([192, 0, 2, 0], 24),    // Documentation
    ([192, 168, 0, 0], 16),  // Private
    ([198, 18, 0, 0], 15),   // Benchmarking
    ([198, 51, 100, 0], 24), // Documentation
    ([203, 0, 113, 0], 24),  // Documentation
    ([224, 0, 0, 0], 4),     // Multicast
    ([240, 0, 0, 0], 4),     // Reserved, and broadcast
];

/// The public addresses of `target`'s host. There is at least one.
pub(super) async fn addresses(
    runtime: &Arc<dyn Runtime>,
    target: &Target,
) -> Result<Vec<IpAddr>, SpspError> {
    let refuse = |why| {
        let message = format!("the SPSP server {target} was not asked: {why}");
        SpspError::new(SpspErrorKind::NotPublic, message)
    };
    let mut addresses = match target.url().host() {
        Host::Address(address) => vec![*address],
        Host::Name(name) => runtime.resolve(name).await.map_err(|error| match error.kind() {
            io::ErrorKind::Unsupported => refuse("this runtime cannot tell if its host is public"),
            _ => SpspError::from_link(target.unreachable(error)),
        })?,
    };
    addresses.retain(|address| is_public(*address));
    // The message leaves the addresses out, since it may be shown to that stranger.
    if addresses.is_empty() { Err(refuse("its host has no public address")) } else { Ok(addresses) }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let shared_bits = |block| (address.to_bits() ^ u32::from_be_bytes(block)).leading_zeros();
    SPECIAL_V4.into_iter().all(|(block, prefix_len)| shared_bits(block) < prefix_len)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // An IPv4 address that is mapped, or reached through NAT64, is judged as itself.
        [0, 0, 0, 0, 0, 0xffff, _, _] | [0x64, 0xff9b, 0, 0, 0, 0, _, _] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Protocol assignments with Teredo, documentation, and 6to4.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] | [0x2002, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
