use alloc::sync::Arc;
use core::fmt;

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
