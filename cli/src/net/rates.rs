//! Which asset each token has, and what its amounts come to in the others.

use std::str::FromStr;

use ilp_stream_tokio::{Asset, Ratio, packet::AmountTooLarge};

use crate::{failure::Failure, input};

const MAX_ACCOUNTS: usize = 64;

/// A token with an asset of its own. Any token gets in, so it is a name and not a secret.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub(crate) token: String,
    pub(crate) asset: Asset,
    /// Whole units of `asset` for one whole unit of the network's.
    pub(crate) price: Ratio,
}

impl FromStr for Account {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let parts = input::trim(text).rsplit_once('=').filter(|(token, _)| !token.is_empty());
        let (token, terms) = parts.ok_or("expected a token and its asset, as in bob=EUR:2@0.92")?;
        let (asset, price) = terms.split_once('@').unwrap_or((terms, "1"));
        let (asset, price) = (input::asset(asset)?, input::positive_ratio(price)?);
        Ok(Self { token: token.into(), asset, price })
    }
}

/// An index into [`Rates`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Denomination(usize);

pub(super) struct Rates {
    /// The first is for every token that has no other.
    accounts: Vec<Account>,
    /// By source, then by destination.
    exchanges: Vec<Vec<Exchange>>,
}

#[derive(Clone, Copy)]
struct Exchange {
    rate: Ratio,
    max_packet: u64,
}

impl Rates {
    pub(super) fn new(
        asset: &Asset,
        accounts: &[Account],
        rate: Ratio,
        max_packet: Option<u64>,
    ) -> Result<Self, Failure> {
        if accounts.len() > MAX_ACCOUNTS {
            return Err(Failure::usage(format_args!(
                "give --account at most {MAX_ACCOUNTS} times"
            )));
        }
        let base = Account { token: String::new(), asset: asset.clone(), price: Ratio::ONE };
        let exchange = |from: &Account, to: &Account| {
            let rate = par(from, to)?.times(rate)?;
            // What arrives must fit in a packet too.
            let fitting = rate.inverse().map_or(u64::MAX, |inverse| inverse.mul_floor(u64::MAX));
            let worth = par(&base, from)?;
            let limit = max_packet.map_or(u64::MAX, |limit| worth.mul_floor(limit));
            Some(Exchange { rate, max_packet: limit.min(fitting) })
        };
        let accounts = [std::slice::from_ref(&base), accounts].concat();
        let row = |from| accounts.iter().map(|to| exchange(from, to)).collect();
        let exchanges = accounts.iter().map(row).collect::<Option<_>>().ok_or_else(|| {
            Failure::usage("these scales, prices and rate make an exchange rate beyond 64 bits")
        })?;
        Ok(Self { accounts, exchanges })
    }

    pub(super) fn denomination(&self, token: &str) -> Denomination {
        Denomination(self.accounts.iter().rposition(|account| account.token == token).unwrap_or(0))
    }

    pub(super) fn asset(&self, denomination: Denomination) -> &Asset {
        &self.accounts[denomination.0].asset
    }

    pub(super) fn convert(
        &self,
        amount: u64,
        from: Denomination,
        to: Denomination,
    ) -> Result<u64, AmountTooLarge> {
        let Exchange { rate, max_packet } = self.exchanges[from.0][to.0];
        if amount > max_packet {
            return Err(AmountTooLarge { received: amount, maximum: max_packet });
        }
        Ok(rate.mul_floor(amount))
    }
}

/// Base units of `to` for each of `from`, at their prices.
fn par(from: &Account, to: &Account) -> Option<Ratio> {
    let (from_scale, to_scale) = (from.asset.scale(), to.asset.scale());
    let power = Ratio::from(10_u64.checked_pow(from_scale.abs_diff(to_scale).into())?);
    let shift = if to_scale >= from_scale { power } else { power.inverse()? };
    to.price.times(from.price.inverse()?)?.times(shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(account: &str, max_packet: Option<u64>) -> Result<Rates, Failure> {
        let (usd, account) = (Asset::new("USD", 2), account.parse().unwrap());
        Rates::new(&usd, &[account], Ratio::percent(99), max_packet)
    }

    #[test]
    fn scales_prices_and_the_rate_apply_in_both_directions() {
        let rates = rates("bob=EUR:4@0.8", Some(1000)).unwrap();
        let (usd, eur) = (rates.denomination("alice"), rates.denomination("bob"));
        assert_eq!(rates.convert(1000, usd, eur), Ok(79_200));
        assert_eq!(rates.convert(80_000, eur, usd), Ok(990));
        assert_eq!(rates.convert(80_001, eur, usd).unwrap_err().maximum, 80_000);
        assert_eq!(rates.convert(99, usd, usd), Ok(98));
    }

    #[test]
    fn nothing_overflows() {
        let rates = rates("bob=EUR:12", None).unwrap();
        let (usd, eur) = (rates.denomination("alice"), rates.denomination("bob"));
        let maximum = rates.convert(u64::MAX, usd, eur).unwrap_err().maximum;
        assert_eq!(maximum, u64::MAX / 9_900_000_000);
        assert!(self::rates("bob=EUR:40", None).is_err());
    }
}
