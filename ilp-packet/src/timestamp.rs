use core::{fmt, time::Duration};

const DAY_MILLIS: i64 = 86_400_000;
/// 0000-01-01T00:00:00.000Z and 9999-12-31T23:59:59.999Z: what four year digits can say.
const EARLIEST: i64 = -62_167_219_200_000;
const LATEST: i64 = 253_402_300_799_999;
/// Days to 1970-01-01 from 1 March of the year -400, where the calendar arithmetic starts.
const EPOCH_DAYS: i64 = 719_468 + ERA_DAYS as i64;
const ERA_DAYS: u32 = 146_097;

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
        let pair = |at: usize| u32::from(digits[at] - b'0') * 10 + u32::from(digits[at + 1] - b'0');
        let (year, month, day) = (pair(0) * 100 + pair(2), pair(4), pair(6));
        let (hour, minute, second) = (pair(8), pair(10), pair(12));
        if day == 0 || day > days_in_month(year, month) || hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let millis = ((hour * 60 + minute) * 60 + second) * 1000
            + pair(14) * 10
            + u32::from(digits[16] - b'0');
        Some(Self::from_unix_millis(
            days_from_date(year, month, day) * DAY_MILLIS + i64::from(millis),
        ))
    }

    pub(crate) fn to_digits(self) -> [u8; 17] {
        let (year, month, day) = date_from_days(self.0.div_euclid(DAY_MILLIS));
        let millis = self.0.rem_euclid(DAY_MILLIS) as u32;
        let seconds = millis / 1000;
        let pairs = [
            year / 100,
            year % 100,
            month,
            day,
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60,
            millis % 1000 / 10,
        ];
        let mut digits = [b'0' + (millis % 10) as u8; 17];
        for (slot, pair) in digits.chunks_exact_mut(2).zip(pairs) {
            slot[0] = b'0' + pair as u8 / 10;
            slot[1] = b'0' + pair as u8 % 10;
        }
        digits
    }
}

/// Zero for a month that does not exist.
fn days_in_month(year: u32, month: u32) -> u32 {
    let leap = year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 => 28 + u32::from(leap),
        _ => 0,
    }
}

// Both conversions start the year in March, which puts the leap day last.
fn days_from_date(year: u32, month: u32, day: u32) -> i64 {
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1;
    i64::from(days) - EPOCH_DAYS
}

fn date_from_days(days: i64) -> (u32, u32, u32) {
    let quarter_days = 4 * (days + EPOCH_DAYS) as u32 + 3;
    let century = quarter_days / ERA_DAYS;
    let in_century = (quarter_days % ERA_DAYS) | 3;
    let year = century * 100 + in_century / 1461;
    let day_of_year = in_century % 1461 / 4;
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    if month < 10 { (year - 400, month + 3, day) } else { (year - 399, month - 9, day) }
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
