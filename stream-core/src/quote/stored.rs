//! The stored form of a [`Quote`], which later releases must still read.

use alloc::{
    format,
    string::{String, ToString},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use ilpv4_packet::Asset;

use super::{Goal, Quote};
use crate::Totals;

const VERSION: u32 = 2;

/// Amounts are strings because JSON readers commonly round integers above 2^53.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Stored {
    #[serde(deserialize_with = "known_version")]
    version: u32,
    goal: StoredGoal,
    sender_asset: Asset,
    receiver_asset: Option<Asset>,
    low_rate: String,
    high_rate: String,
    rate_floor: String,
    max_packet: String,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredGoal {
    // Version 1 has these two. A binary format finds variants by their position.
    Send(String),
    Deliver(String),
    SendWith(Details),
    DeliverWith(Details),
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Details {
    amount: String,
    /// In base64.
    application_data: String,
    earlier: Totals,
    max_send: Option<String>,
}

/// The version is written first, so this fails before another version's fields can.
fn known_version<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    match serde::Deserialize::deserialize(input)? {
        version @ 1..=VERSION => Ok(version),
        other => Err(serde::de::Error::custom(format_args!(
            "the quote has format version {other}, and this release reads up to version {VERSION}"
        ))),
    }
}

impl From<Quote> for Stored {
    fn from(quote: Quote) -> Self {
        let details = |amount: u64| Details {
            amount: amount.to_string(),
            application_data: STANDARD.encode(&quote.application_data),
            earlier: quote.earlier,
            max_send: (quote.send_cap < u64::MAX).then(|| quote.send_cap.to_string()),
        };
        Self {
            version: VERSION,
            goal: match quote.goal {
                Goal::Send(amount) => StoredGoal::SendWith(details(amount)),
                Goal::Deliver(amount) => StoredGoal::DeliverWith(details(amount)),
            },
            sender_asset: quote.sender_asset,
            receiver_asset: quote.receiver_asset,
            low_rate: format!("{:#}", quote.low_rate),
            high_rate: format!("{:#}", quote.high_rate),
            rate_floor: format!("{:#}", quote.rate_floor),
            max_packet: quote.max_packet.to_string(),
        }
    }
}

impl TryFrom<Stored> for Quote {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        fn parse<T: core::str::FromStr<Err: core::fmt::Display>>(
            field: &str,
            text: &str,
        ) -> Result<T, String> {
            text.parse().map_err(|error| format!("the quote's {field} is invalid: {error}"))
        }
        let plain = |amount| Details {
            amount,
            application_data: String::new(),
            earlier: Totals::default(),
            max_send: None,
        };
        let (goal, details): (fn(u64) -> Goal, _) = match stored.goal {
            StoredGoal::Send(amount) => (Goal::Send, plain(amount)),
            StoredGoal::Deliver(amount) => (Goal::Deliver, plain(amount)),
            StoredGoal::SendWith(details) => (Goal::Send, details),
            StoredGoal::DeliverWith(details) => (Goal::Deliver, details),
        };
        let application_data = STANDARD
            .decode(details.application_data)
            .map_err(|error| format!("the quote's application_data is invalid: {error}"))?;
        let quote = Self {
            goal: goal(parse("goal", &details.amount)?),
            application_data: application_data.into(),
            earlier: details.earlier,
            send_cap: details.max_send.map_or(Ok(u64::MAX), |cap| parse("max_send", &cap))?,
            sender_asset: stored.sender_asset,
            receiver_asset: stored.receiver_asset,
            low_rate: parse("low_rate", &stored.low_rate)?,
            high_rate: parse("high_rate", &stored.high_rate)?,
            rate_floor: parse("rate_floor", &stored.rate_floor)?,
            max_packet: parse("max_packet", &stored.max_packet)?,
        };
        if matches!(quote.goal, Goal::Deliver(_)) && quote.rate_floor.is_zero() {
            return Err("the quote fixes a delivery but has no rate floor, and so no budget".into());
        }
        Ok(quote)
    }
}
