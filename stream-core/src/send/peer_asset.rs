//! What a peer says of its asset.

use ilpv4_packet::Asset;

use crate::{CloseCode, Error};

/// The longest asset code that is kept from a peer.
const MAX_ASSET_CODE_LEN: usize = 255;

/// Records a peer's asset details, which may never change (RFC 29 §4.3.3).
pub(crate) fn learn_asset(known: &mut Option<Asset>, code: &str, scale: u8) -> Result<(), Error> {
    match known {
        Some(asset) if asset.code() == code && asset.scale() == scale => Ok(()),
        _ if code.len() > MAX_ASSET_CODE_LEN => Err(Error::Violation {
            code: CloseCode::PROTOCOL_VIOLATION,
            reason: "its asset code is longer than 255 bytes",
        }),
        Some(asset) => {
            Err(Error::AssetConflict { expected: asset.clone(), found: Asset::new(code, scale) })
        }
        None => {
            *known = Some(Asset::new(code, scale));
            Ok(())
        }
    }
}
