use alloc::sync::Arc;
use core::{fmt, str::FromStr};

use crate::Printable;

/// What an amount counts: one unit of an amount is 10<sup>-scale</sup> of `code`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Asset {
    code: Arc<str>,
    scale: u8,
}

impl Asset {
    /// An asset such as `Asset::new("USD", 2)` for cents.
    pub fn new(code: &str, scale: u8) -> Self {
        Self { code: code.into(), scale }
    }

    /// The currency or other unit. One that came from a peer may hold any text.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// The number of decimal places.
    pub fn scale(&self) -> u8 {
        self.scale
    }
}

/// Writes `CODE:SCALE`.
impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Printable(&self.code), self.scale)
    }
}

/// Text that is not an [`Asset`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected an asset code and a scale from 0 to 255, such as USD:2")]
#[non_exhaustive]
pub struct ParseAssetError;

/// Reads `CODE:SCALE`, where the code is visible ASCII.
///
/// ```
/// # use ilpv4_packet::Asset;
/// assert_eq!(" USD:2".parse(), Ok(Asset::new("USD", 2)));
/// assert!(["USD", ":2", "USD:256"].iter().all(|text| text.parse::<Asset>().is_err()));
/// ```
impl FromStr for Asset {
    type Err = ParseAssetError;

    fn from_str(text: &str) -> Result<Self, ParseAssetError> {
        let (code, scale) = text.rsplit_once(':').ok_or(ParseAssetError)?;
        let (code, scale) = (code.trim(), scale.trim().parse().map_err(|_| ParseAssetError)?);
        let is_code = !code.is_empty() && code.chars().all(|c| c.is_ascii_graphic());
        is_code.then(|| Self::new(code, scale)).ok_or(ParseAssetError)
    }
}
