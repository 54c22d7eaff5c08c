//! The stored form of an [`Order`], which later releases must still read.

use alloc::string::String;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use ilpv4_packet::Asset;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Order, inherited::Inherited};
use crate::{Goal, Quote, RateFloor, Ratio, Totals, stored::decimal};

/// An unknown field may be a limit that this release would not keep to.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Order", rename = "Order", deny_unknown_fields)]
struct Stored {
    goal: Goal,
    quote: Option<Quote>,
    rate_floor: Option<RateFloor>,
    slippage: Option<Ratio>,
    receiver_asset: Option<Asset>,
    earlier: Totals,
    #[serde(skip)]
    inherited: Option<Inherited>,
    #[serde(with = "decimal")]
    max_send: u64,
    #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
    application_data: Bytes,
    #[serde(rename = "no_probe")]
    skips_probes: bool,
}

/// It fails after [`resume_from`](Order::resume_from), since a copy of a journal would go stale and
/// pay again what has left since.
impl Serialize for Order {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.inherited {
            None => Stored::serialize(self, out),
            Some(_) => Err(ser::Error::custom("store an order before it resumes from a journal")),
        }
    }
}

impl<'de> Deserialize<'de> for Order {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let order = Stored::deserialize(input)?;
        let earlier = order.earlier;
        Ok(order.resume(earlier))
    }
}

fn to_base64<S: Serializer>(data: &Bytes, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&STANDARD.encode(data))
}

fn from_base64<'de, D: Deserializer<'de>>(input: D) -> Result<Bytes, D::Error> {
    STANDARD.decode(String::deserialize(input)?).map(Bytes::from).map_err(de::Error::custom)
}
