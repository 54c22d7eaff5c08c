//! Amounts as people write and read them.

use std::{fmt, str::FromStr};

use ilp_stream_tokio::{Asset, Ratio, packet::Printable};

use crate::{failure::Failure, input::trim};

const TOO_LARGE: &str = "it is too large: an amount is at most 18446744073709551615 base units";

/// An AMOUNT argument: `1250`, `12.50USD` or `12.50 usd`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Amount {
    BaseUnits(u64),
    /// The digits on each side of the point, and the asset code.
    Real {
        whole: String,
        fraction: String,
        code: String,
    },
}

impl Amount {
    /// The error of text that does not start with a number.
    pub(crate) const NO_NUMBER: &str =
        "expected base units, as in 1250, or a decimal and then its code, as in 12.50USD";

    /// `None` for base units.
    pub(crate) fn code(&self) -> Option<&str> {
        match self {
            Self::BaseUnits(_) => None,
            Self::Real { code, .. } => Some(code),
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        match self {
            Self::BaseUnits(units) => *units == 0,
            Self::Real { whole, fraction, .. } => {
                whole.chars().chain(fraction.chars()).all(|digit| digit == '0')
            }
        }
    }

    /// The amount in its own code, at the scale of its own decimals.
    pub(crate) fn as_written(&self) -> Result<(u64, Asset), Failure> {
        let asset = match self {
            Self::BaseUnits(_) => Asset::new("", 0),
            Self::Real { fraction, code, .. } => {
                Asset::new(code, fraction.len().try_into().unwrap_or(u8::MAX))
            }
        };
        Ok((self.in_base_units(&asset)?, asset))
    }

    /// The amount in base units of `asset`, exactly, or a usage failure.
    pub(crate) fn in_base_units(&self, asset: &Asset) -> Result<u64, Failure> {
        let (whole, fraction, code) = match self {
            Self::BaseUnits(units) => return Ok(*units),
            Self::Real { whole, fraction, code } => (whole, fraction, code),
        };
        let refuse = |why: &str| Failure::usage(format_args!("cannot use {self}: {why}"));
        let (expected, scale) = (Printable(asset.code()), usize::from(asset.scale()));
        if !code.eq_ignore_ascii_case(asset.code()) {
            return Err(refuse(&format!(
                "the asset code is wrong, since the account is in {expected}"
            )));
        }
        // Zeros count too: the writer of 1.000 may have meant a thousand.
        if fraction.len() > scale {
            return Err(refuse(&format!("too many decimals, since {expected} has {scale} here")));
        }
        format!("0{whole}{fraction:0<scale$}").parse().map_err(|_| refuse(TOO_LARGE))
    }
}

impl FromStr for Amount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let text = trim(text);
        let (number, code) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let number = number.trim_end();
        check_digits(number)?;
        let exponent =
            code.strip_prefix(['e', 'E']).map(|rest| rest.trim_start_matches(['+', '-']));
        if exponent.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
            return Err("an exponent is not allowed: write the digits out");
        }
        if !code.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            return Err("expected only an asset code after the number, as in 12.50USD");
        }
        match (number.split_once('.'), code) {
            (None, "") => number.parse().map(Self::BaseUnits).map_err(|_| TOO_LARGE),
            (Some(_), "") => {
                Err("a decimal needs its asset code, as in 12.50USD; an integer is in base units")
            }
            (parts, code) => {
                let (whole, fraction) = parts.unwrap_or((number, ""));
                Ok(Self::Real { whole: whole.into(), fraction: fraction.into(), code: code.into() })
            }
        }
    }
}

/// Allows ASCII digits with at most one point, and names whatever else is there.
fn check_digits(number: &str) -> Result<(), &'static str> {
    const GROUPED: &str = "a thousands separator is not allowed: write 1250, not 1,250";
    let is_separator = |c: char| c.is_whitespace() || matches!(c, ',' | '_' | '\'' | '’');
    if number.starts_with(['-', '−']) {
        return Err("an amount cannot be negative");
    }
    let is_known = |c: char| c.is_ascii_digit() || c == '.' || is_separator(c);
    if !number.contains(|c: char| c.is_ascii_digit()) || !number.chars().all(is_known) {
        return Err(Amount::NO_NUMBER);
    }
    match number.rsplit_once(',') {
        Some((_, after)) if after.len() != 3 && !after.contains('.') => {
            Err("a decimal comma is not allowed: write 12.50USD, with a point")
        }
        Some((_, after)) if after.len() == 3 => Err(
            "a comma is not allowed, as a thousands separator or a decimal comma: write 1250 or 1.25USD",
        ),
        _ if number.contains(is_separator) || number.matches('.').count() > 1 => Err(GROUPED),
        _ => Ok(()),
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BaseUnits(units) => write!(f, "{units}"),
            Self::Real { whole, fraction, code } if fraction.is_empty() => {
                write!(f, "{whole} {code}")
            }
            Self::Real { whole, fraction, code } => write!(f, "{whole}.{fraction} {code}"),
        }
    }
}

/// Writes base units exactly, as `12.50 USD`. Zeros after the second decimal are left out.
pub(crate) fn real_units(units: impl Into<u128>, asset: &Asset) -> String {
    let scale = usize::from(asset.scale());
    let digits = format!("{:0>width$}", units.into(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let fraction = &fraction[..fraction.trim_end_matches('0').len().max(scale.min(2))];
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{whole}{point}{fraction} {}", Printable(asset.code()))
}

/// As [`real_units`], for an asset that may be unknown.
pub(crate) fn units_of(units: u64, asset: Option<&Asset>) -> String {
    match (units, asset) {
        (_, Some(asset)) => real_units(units, asset),
        (0, None) => "0".into(),
        (_, None) => format!("{units} base units"),
    }
}

/// Writes a rate between base units as one between whole units, to six digits.
pub(crate) fn real_rate(rate: Ratio, ours: &Asset, theirs: Option<&Asset>) -> String {
    let Some(theirs) = theirs else { return format!("{rate} per base unit") };
    let shift = i32::from(ours.scale()) - i32::from(theirs.scale());
    let rate = rate.numerator() as f64 / rate.denominator() as f64 * 10_f64.powi(shift);
    let rounded: f64 = format!("{rate:.5e}").parse().unwrap_or(rate);
    format!("{rounded} {} per {}", Printable(theirs.code()), Printable(ours.code()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cents(text: &str) -> Result<u64, String> {
        let amount: Amount = text.parse()?;
        amount.in_base_units(&Asset::new("USD", 2)).map_err(|failure| failure.message().into())
    }

    #[test]
    fn amounts_are_exact() {
        for text in ["1250", "12.50USD", "12.5 usd", "\u{feff} 012.50\u{a0}Usd\r\n"] {
            assert_eq!(cents(text), Ok(1250), "{text}");
        }
        assert_eq!(cents("12USD"), Ok(1200));
        assert_eq!(cents(".07USD"), Ok(7));
        assert_eq!(cents("184467440737095516.15USD"), Ok(u64::MAX));
    }

    #[test]
    fn a_refusal_names_its_cause() {
        for (text, cause) in [
            ("12.50", "needs its asset code"),
            ("1,250", "thousands separator"),
            ("1,250.00USD", "thousands separator"),
            ("1 250", "thousands separator"),
            ("1.250.000USD", "thousands separator"),
            ("12,50USD", "decimal comma"),
            ("12.50EUR", "code is wrong"),
            ("12.505USD", "too many decimals"),
            ("1.000USD", "too many decimals"),
            ("18446744073709551616", "too large"),
            ("184467440737095516.16USD", "too large"),
            ("-5", "negative"),
            ("1e3", "exponent"),
            ("$12", "expected base units"),
            ("１２", "expected base units"),
            (".USD", "expected base units"),
            ("", "expected base units"),
            ("12 USD 50", "only an asset code"),
        ] {
            assert!(cents(text).is_err_and(|why| why.contains(cause)), "{text}: {:?}", cents(text));
        }
    }

    #[test]
    fn what_is_printed_reads_back_the_same() {
        assert_eq!(real_units(12_500_000_000_u64, &Asset::new("USD", 9)), "12.50 USD");
        for scale in [0, 1, 2, 9, 19, 20, 255] {
            let asset = Asset::new("XRP", scale);
            for units in [0, 1, 10, 1250, 1_000_000_000, u64::MAX] {
                let amount: Amount = real_units(units, &asset).parse().unwrap();
                assert_eq!(amount.in_base_units(&asset).unwrap(), units);
            }
        }
    }
}
