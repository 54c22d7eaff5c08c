use core::{cmp::Ordering, fmt, str::FromStr};

/// An exact non-negative fraction: an exchange rate, a price or a slippage.
///
/// ```
/// use ilp_stream_core::Ratio;
///
/// let rate: Ratio = "0.995".parse()?;
/// assert_eq!(Some(rate), Ratio::new(199, 200));
/// assert_eq!((rate.mul_floor(100), rate.mul_ceil(100)), (99, 100));
/// # Ok::<(), ilp_stream_core::ParseRatioError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    numerator: u64,
    denominator: u64,
}

impl Ratio {
    /// Zero.
    pub const ZERO: Self = Self::of(0, 1);
    /// One.
    pub const ONE: Self = Self::of(1, 1);

    /// `numerator / denominator`, unless the denominator is zero.
    pub const fn new(numerator: u64, denominator: u64) -> Option<Self> {
        if denominator == 0 { None } else { Some(Self { numerator, denominator }) }
    }

    /// `percent / 100`.
    pub const fn percent(percent: u64) -> Self {
        Self::of(percent, 100)
    }

    /// For callers whose denominator is an amount that they know to be positive.
    pub(crate) const fn of(numerator: u64, denominator: u64) -> Self {
        Self { numerator, denominator: if denominator == 0 { 1 } else { denominator } }
    }

    /// The numerator. The fraction need not be in lowest terms.
    pub fn numerator(self) -> u64 {
        self.numerator
    }

    /// The denominator, which is never zero.
    pub fn denominator(self) -> u64 {
        self.denominator
    }

    /// `amount` times this, rounded down. Saturates at `u64::MAX`.
    pub fn mul_floor(self, amount: u64) -> u64 {
        match amount.checked_mul(self.numerator) {
            Some(product) => product / self.denominator,
            None => saturate(wide(amount, self.numerator) / u128::from(self.denominator)),
        }
    }

    /// `amount` times this, rounded up. Saturates at `u64::MAX`.
    pub fn mul_ceil(self, amount: u64) -> u64 {
        match amount.checked_mul(self.numerator) {
            Some(product) => product.div_ceil(self.denominator),
            None => saturate(wide(amount, self.numerator).div_ceil(self.denominator.into())),
        }
    }

    /// `amount` over this, rounded down. Dividing by zero saturates.
    pub(crate) fn div_floor(self, amount: u64) -> u64 {
        self.inverse().map_or(u64::MAX, |inverse| inverse.mul_floor(amount))
    }

    /// `amount` over this, rounded up. Dividing by zero saturates.
    pub(crate) fn div_ceil(self, amount: u64) -> u64 {
        self.inverse().map_or(u64::MAX, |inverse| inverse.mul_ceil(amount))
    }

    pub(crate) fn mul_overflows(self, amount: u64) -> bool {
        wide(amount, self.numerator) > wide(u64::MAX, self.denominator)
    }

    pub(crate) fn is_zero(self) -> bool {
        self.numerator == 0
    }

    /// One minus this, or zero.
    pub(crate) fn complement(self) -> Self {
        Self::of(self.denominator.saturating_sub(self.numerator), self.denominator)
    }

    /// One over this, unless it is zero.
    pub const fn inverse(self) -> Option<Self> {
        Self::new(self.denominator, self.numerator)
    }

    /// The product in lowest terms, or `None` if it exceeds `u64::MAX`. If its terms need over
    /// 64 bits it is rounded up, so that a rate floor never sinks.
    ///
    /// ```
    /// # use ilp_stream_core::Ratio;
    /// let (euros_a_dollar, yen_a_dollar) = (Ratio::percent(90), Ratio::from(150));
    /// let yen_a_euro = euros_a_dollar.inverse().and_then(|dollars| dollars.times(yen_a_dollar));
    /// assert_eq!(yen_a_euro, Ratio::new(500, 3));
    /// ```
    pub fn times(self, other: Self) -> Option<Self> {
        Self::at_least(
            wide(self.numerator, other.numerator),
            wide(self.denominator, other.denominator),
        )
    }

    /// This times 10<sup>`exponent`</sup>, rounded as in [`times`](Self::times).
    pub(crate) fn shifted(mut self, mut exponent: i16) -> Option<Self> {
        while exponent != 0 {
            let step = exponent.clamp(-19, 19);
            let power = 10u64.pow(step.unsigned_abs().into());
            self = self.times(if step > 0 { Self::of(power, 1) } else { Self::of(1, power) })?;
            exponent -= step;
        }
        Some(self)
    }

    pub(crate) fn reduced(self) -> Self {
        self.times(Self::ONE).unwrap_or(self)
    }

    /// The smallest fraction with 64-bit terms that is not below `p / q`, by continued fractions.
    fn at_least(mut p: u128, mut q: u128) -> Option<Self> {
        let (mut older, mut newer) = ((0u64, 1u64), (1u64, 0u64));
        let mut newer_is_above = true;
        while q != 0 {
            let headroom =
                |older: u64, newer: u64| (u64::MAX - older).checked_div(newer).unwrap_or(u64::MAX);
            let fitting = headroom(older.0, newer.0).min(headroom(older.1, newer.1));
            let term = saturate(p / q).min(fitting);
            let next = (older.0 + term * newer.0, older.1 + term * newer.1);
            if u128::from(term) < p / q {
                let above = if newer_is_above { newer } else { next };
                return Self::new(above.0, above.1);
            }
            (older, newer, newer_is_above) = (newer, next, !newer_is_above);
            (p, q) = (q, p % q);
        }
        Self::new(newer.0, newer.1)
    }
}

fn wide(a: u64, b: u64) -> u128 {
    u128::from(a) * u128::from(b)
}

fn saturate(value: u128) -> u64 {
    u64::try_from(value).unwrap_or(u64::MAX)
}

impl From<u64> for Ratio {
    fn from(whole: u64) -> Self {
        Self::of(whole, 1)
    }
}

impl Ord for Ratio {
    fn cmp(&self, other: &Self) -> Ordering {
        wide(self.numerator, other.denominator).cmp(&wide(other.numerator, self.denominator))
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

/// Writes a decimal, cut after nine significant places. `{:#}` writes the exact `n/d`.
impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return write!(f, "{}/{}", self.numerator, self.denominator);
        }
        write!(f, "{}", self.numerator / self.denominator)?;
        let mut remainder = self.numerator % self.denominator;
        if remainder > 0 {
            f.write_str(".")?;
        }
        let mut significant = 0;
        while remainder > 0 && significant < 9 {
            let (tenfold, denominator) = (wide(remainder, 10), u128::from(self.denominator));
            let digit = tenfold / denominator;
            remainder = saturate(tenfold % denominator);
            significant += u8::from(significant > 0 || digit > 0 || *self > Self::ONE);
            write!(f, "{digit}")?;
        }
        Ok(())
    }
}

/// Text that is not a [`Ratio`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a decimal such as 0.01 or a fraction such as 1/3, of at most 19 digits")]
#[non_exhaustive]
pub struct ParseRatioError;

/// Reads a decimal such as `0.01`, or a fraction such as `1/3`, exactly.
impl FromStr for Ratio {
    type Err = ParseRatioError;

    fn from_str(text: &str) -> Result<Self, ParseRatioError> {
        parse(text.trim()).ok_or(ParseRatioError)
    }
}

fn parse(text: &str) -> Option<Ratio> {
    let append = |start: u64, digits: &str| {
        digits
            .chars()
            .try_fold(start, |value, c| value.checked_mul(10)?.checked_add(c.to_digit(10)?.into()))
    };
    if !text.split('/').all(|part| part.contains(|c: char| c.is_ascii_digit())) {
        return None;
    }
    if let Some((numerator, denominator)) = text.split_once('/') {
        return Ratio::new(append(0, numerator)?, append(0, denominator)?);
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    Ratio::new(
        append(append(0, whole)?, fraction)?,
        10u64.checked_pow(fraction.len().try_into().ok()?)?,
    )
}
