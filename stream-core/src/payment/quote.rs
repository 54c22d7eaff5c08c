use ilpv4_packet::Asset;

use super::Goal;
use crate::Ratio;

/// What a payment would cost and deliver. It holds no secret, and can be paid later through
/// [`Order::from`](crate::Order). Rates are the receiver's base units for each of ours.
///
/// It names no receiver and no date: keep it with what it was made for. Its floor and budget hold
/// whoever is paid, and whenever.
///
/// With the `serde` feature it is stored under a format version, with amounts as strings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(into = "stored::Stored", try_from = "stored::Stored")
)]
pub struct Quote {
    pub(super) goal: Goal,
    pub(super) sender_asset: Asset,
    pub(super) receiver_asset: Option<Asset>,
    pub(super) low_rate: Ratio,
    pub(super) high_rate: Ratio,
    pub(super) rate_floor: Ratio,
    pub(super) max_packet: u64,
}

impl Quote {
    /// What was asked for.
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// Our asset.
    pub fn sender_asset(&self) -> &Asset {
        &self.sender_asset
    }

    /// The receiver's asset, if it is known.
    pub fn receiver_asset(&self) -> Option<&Asset> {
        self.receiver_asset.as_ref()
    }

    /// The path's rate was at least this.
    pub fn low_rate(&self) -> Ratio {
        self.low_rate
    }

    /// The path's rate was below this.
    pub fn high_rate(&self) -> Ratio {
        self.high_rate
    }

    /// No packet will be paid below this rate, except that the last may round down.
    pub fn rate_floor(&self) -> Ratio {
        self.rate_floor
    }

    /// The most that one packet can carry, if probes of up to 10<sup>12</sup> met a limit.
    pub fn max_packet(&self) -> Option<u64> {
        Some(self.max_packet).filter(|&limit| limit < u64::MAX)
    }

    /// The most that the payment will send.
    pub fn max_send(&self) -> u64 {
        match self.goal {
            Goal::Send(amount) => amount,
            Goal::Deliver(amount) => self.rate_floor.div_ceil(amount),
        }
    }

    /// The least that the payment will have delivered, if it completes.
    pub fn min_delivery(&self) -> u64 {
        match self.goal {
            Goal::Send(amount) => self.rate_floor.mul_floor(amount).max(amount.min(1)),
            Goal::Deliver(amount) => amount,
        }
    }

    /// The smallest amount that delivers anything over this path.
    pub fn min_send(&self) -> u64 {
        self.low_rate.div_ceil(1)
    }
}

#[cfg(feature = "serde")]
mod stored {
    use alloc::{
        format,
        string::{String, ToString},
    };

    use super::{Asset, Goal, Quote};

    const VERSION: u32 = 1;

    /// Amounts are strings because JSON readers commonly round integers above 2^53.
    #[derive(serde::Serialize, serde::Deserialize)]
    pub(super) struct Stored {
        #[serde(deserialize_with = "known_version")]
        version: u32,
        goal: StoredGoal,
        sender_asset: StoredAsset,
        receiver_asset: Option<StoredAsset>,
        low_rate: String,
        high_rate: String,
        rate_floor: String,
        max_packet: String,
    }

    #[derive(serde::Serialize, serde::Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum StoredGoal {
        Send(String),
        Deliver(String),
    }

    #[derive(serde::Serialize, serde::Deserialize)]
    struct StoredAsset {
        code: String,
        scale: u8,
    }

    /// The version is written first, so this fails before another version's fields can.
    fn known_version<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
        match serde::Deserialize::deserialize(input)? {
            VERSION => Ok(VERSION),
            other => Err(serde::de::Error::custom(format_args!(
                "the quote has format version {other}, and this release reads version {VERSION}"
            ))),
        }
    }

    impl From<Quote> for Stored {
        fn from(quote: Quote) -> Self {
            let asset =
                |asset: Asset| StoredAsset { code: asset.code().into(), scale: asset.scale() };
            Self {
                version: VERSION,
                goal: match quote.goal {
                    Goal::Send(amount) => StoredGoal::Send(amount.to_string()),
                    Goal::Deliver(amount) => StoredGoal::Deliver(amount.to_string()),
                },
                sender_asset: asset(quote.sender_asset),
                receiver_asset: quote.receiver_asset.map(asset),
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
            let asset = |asset: StoredAsset| Asset::new(&asset.code, asset.scale);
            let quote = Self {
                goal: match stored.goal {
                    StoredGoal::Send(amount) => Goal::Send(parse("goal", &amount)?),
                    StoredGoal::Deliver(amount) => Goal::Deliver(parse("goal", &amount)?),
                },
                sender_asset: asset(stored.sender_asset),
                receiver_asset: stored.receiver_asset.map(asset),
                low_rate: parse("low_rate", &stored.low_rate)?,
                high_rate: parse("high_rate", &stored.high_rate)?,
                rate_floor: parse("rate_floor", &stored.rate_floor)?,
                max_packet: parse("max_packet", &stored.max_packet)?,
            };
            if matches!(quote.goal, Goal::Deliver(_)) && quote.rate_floor.is_zero() {
                return Err(
                    "the quote fixes a delivery but has no rate floor, and so no budget".into()
                );
            }
            Ok(quote)
        }
    }
}
