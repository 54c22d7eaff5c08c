//! The stored forms of [`Address`] and [`Asset`], which later releases must still read.

use alloc::{borrow::Cow, string::String};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{Address, Asset};

/// A string.
impl Serialize for Address {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let address = String::deserialize(input)?.parse();
        address.map_err(|error| D::Error::custom(format_args!("not an ILP address: {error}")))
    }
}

/// A peer's code may hold any text, which `CODE:SCALE` could not give back.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Asset", expecting = "an asset's code and scale")]
struct StoredAsset<'a> {
    code: Cow<'a, str>,
    scale: u8,
}

/// The fields `code` and `scale`.
impl Serialize for Asset {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        StoredAsset { code: self.code().into(), scale: self.scale() }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Asset {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        StoredAsset::deserialize(input).map(|asset| Self::new(&asset.code, asset.scale))
    }
}
