//! Which asset each token has, and what its amounts come to in the others.

use ilp_stream_io::{Asset, Ratio, packet::AmountTooLarge};

/// A token with an asset of its own. Any token gets in, so it is a name and not a secret.
#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) token: String,
    pub(super) asset: Asset,
    /// Whole units of `asset` for one whole unit of the connector's.
    pub(super) price: Ratio,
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
    /// `None` if a rate between two of the accounts does not fit in 64 bits.
    pub(super) fn new(
        asset: &Asset,
        accounts: &[Account],
        rate: Ratio,
        max_packet: Option<u64>,
    ) -> Option<Self> {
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
        let exchanges = accounts.iter().map(row).collect::<Option<_>>()?;
        Some(Self { accounts, exchanges })
    }

    pub(super) fn denomination(&self, token: &str) -> Denomination {
        Denomination(self.accounts.iter().rposition(|account| account.token == token).unwrap_or(0))
    }

    pub(super) fn asset(&self, denomination: Denomination) -> &Asset {
        &self.accounts[denomination.0].asset
    }

    pub(super) fn rate(&self, from: Denomination, to: Denomination) -> Ratio {
        self.exchanges[from.0][to.0].rate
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

    fn rates(scale: u8, price: Ratio, max_packet: Option<u64>) -> Option<Rates> {
        let bob = Account { token: "bob".into(), asset: Asset::new("EUR", scale), price };
        Rates::new(&Asset::new("USD", 2), &[bob], Ratio::percent(99), max_packet)
    }

    #[test]
    fn scales_prices_and_the_rate_apply_in_both_directions() {
        let rates = rates(4, Ratio::percent(80), Some(1000)).unwrap();
        let (usd, eur) = (rates.denomination("alice"), rates.denomination("bob"));
        assert_eq!(rates.convert(1000, usd, eur), Ok(79_200));
        assert_eq!(rates.convert(80_000, eur, usd), Ok(990));
        assert_eq!(rates.convert(80_001, eur, usd).unwrap_err().maximum, 80_000);
        assert_eq!(rates.convert(99, usd, usd), Ok(98));
    }

    #[test]
    fn nothing_overflows() {
        let rates = rates(12, Ratio::ONE, None).unwrap();
        let (usd, eur) = (rates.denomination("alice"), rates.denomination("bob"));
        let maximum = rates.convert(u64::MAX, usd, eur).unwrap_err().maximum;
        assert_eq!(maximum, u64::MAX / 9_900_000_000);
        assert!(self::rates(40, Ratio::ONE, None).is_none());
    }
}
