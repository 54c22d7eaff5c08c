//! The stored form of [`Totals`].
//!
//! It has no version field, and a binary format finds fields by their position. Its fields are
//! therefore fixed there, and only formats with named fields can gain `assumed`.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Totals;
use crate::stored::decimal;

macro_rules! form {
    ($form:ident, $(#[$assumed:meta])*) => {
        #[derive(Serialize, Deserialize)]
        #[serde(remote = "Totals", rename = "Totals")]
        struct $form {
            #[serde(with = "decimal")]
            sent: u64,
            #[serde(with = "decimal")]
            delivered: u64,
            #[serde(with = "decimal")]
            in_flight: u64,
            #[serde(with = "decimal")]
            in_doubt: u64,
            #[serde(with = "decimal")]
            unsent: u64,
            #[serde(with = "decimal")]
            received: u64,
            $(#[$assumed])*
            assumed: u64,
        }
    };
}

form!(Named, #[serde(with = "decimal", default, skip_serializing_if = "is_zero")]);
form!(Positional, #[serde(skip)]);

fn is_zero(amount: &u64) -> bool {
    *amount == 0
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            Named::serialize(self, out)
        } else {
            Positional::serialize(self, out)
        }
    }
}

impl<'de> Deserialize<'de> for Totals {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            Named::deserialize(input)
        } else {
            Positional::deserialize(input)
        }
    }
}
