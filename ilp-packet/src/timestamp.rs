use core::{fmt, time::Duration};

/// 0000-01-01T00:00:00.000Z and 9999-12-31T23:59:59.999Z: what four year digits can say.
const EARLIEST: i64 = -62_167_219_200_000;
const LATEST: i64 = 253_402_300_799_999;

/// A moment in UTC, to the millisecond, within the years 0 to 9999.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The moment `millis` after the start of 1970, clamped to the years 0 to 9999.
    #[inline]
    pub fn from_unix_millis(millis: i64) -> Self {
        Self(millis.clamp(EARLIEST, LATEST))
    }

    /// Milliseconds since the start of 1970.
    #[inline]
    pub fn unix_millis(self) -> i64 {
        self.0
    }

    /// The moment `duration` later, or the end of the year 9999.
    #[inline]
    #[must_use]
    pub fn saturating_add(self, duration: Duration) -> Self {
        let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self::from_unix_millis(self.0.saturating_add(millis))
    }

    /// The time from `earlier` to this moment, or zero if `earlier` is later.
    #[inline]
    pub fn saturating_duration_since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    /// Reads `YYYYMMDDHHmmssSSS`, in which leap seconds are smeared and so never appear.
    pub(crate) fn from_digits(digits: &[u8; 17]) -> Option<Self> {
        if !digits.iter().fold(true, |valid, digit| valid & digit.is_ascii_digit()) {
            return None;
        }
        let pair = |at: usize| (digits[at] - b'0') * 10 + (digits[at + 1] - b'0');
        let year = i32::from(pair(0)) * 100 + i32::from(pair(2));
        let [month, day, hour, minute, second] = [4, 6, 8, 10, 12].map(pair);
        let is_day =
            (1..=12).contains(&month) && (1..=datealgo::days_in_month(year, month)).contains(&day);
        (is_day && hour < 24 && minute < 60 && second < 60).then(|| {
            let seconds = datealgo::datetime_to_secs((year, month, day, hour, minute, second));
            Self(seconds * 1000 + i64::from(pair(14)) * 10 + i64::from(digits[16] - b'0'))
        })
    }

    pub(crate) fn to_digits(self) -> [u8; 17] {
        let (seconds, millis) = (self.0.div_euclid(1000), self.0.rem_euclid(1000));
        let (year, month, day, hour, minute, second) = datealgo::secs_to_datetime(seconds);
        let (century, year) = ((year / 100) as u8, (year % 100) as u8);
        let pairs = [century, year, month, day, hour, minute, second, (millis / 10) as u8];
        let mut digits = [b'0' + (millis % 10) as u8; 17];
        for (slot, pair) in digits.chunks_exact_mut(2).zip(pairs) {
            slot.copy_from_slice(&[b'0' + pair / 10, b'0' + pair % 10]);
        }
        digits
    }
}

/// Rounds down to the millisecond, and clamps to the years 0 to 9999.
#[cfg(feature = "std")]
impl From<std::time::SystemTime> for Timestamp {
    fn from(time: std::time::SystemTime) -> Self {
        match time.duration_since(std::time::UNIX_EPOCH) {
            Ok(after) => Self::default().saturating_add(after),
            Err(before) => {
                let millis = before.duration().as_nanos().div_ceil(1_000_000);
                Self::from_unix_millis(-millis.try_into().unwrap_or(i64::MAX))
            }
        }
    }
}

/// Writes RFC 3339, as in `2017-12-23T01:21:40.549Z`.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = self.to_digits().into_iter();
        "####-##-##T##:##:##.###Z".chars().try_for_each(|c| {
            let digit = if c == '#' { digits.next() } else { None };
            fmt::Write::write_char(f, digit.map_or(c, char::from))
        })
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
