use std::time::Duration;

use ilp_stream_core::{
    Instant, Ratio,
    packet::{AmountTooLarge, ErrorCode, Reject, Reply},
};

use crate::Books;

const NANOS: u128 = 1_000_000_000;

/// Which way a Prepare travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    /// From a client or a payment to the receiver.
    Forward,
    /// From the receiver to a client.
    Backward,
}

/// The settings of one connector. It rounds down by default, and rejects what has expired with R00.
///
/// Limits apply to each direction separately. In both, amounts are in the units of the
/// connector's link towards the clients.
#[derive(Clone, Debug)]
#[must_use]
pub struct Connector {
    rate: Ratio,
    backward_rate: Option<Ratio>,
    rounds_to_nearest: bool,
    max_packet: u64,
    states_limit: bool,
    pub(crate) delay: Duration,
    max_in_flight: u64,
    liquidity: Option<Allowance>,
    packets: Option<Allowance>,
}

#[derive(Clone, Copy, Debug)]
struct Allowance {
    capacity: u64,
    per_second: u64,
}

impl Default for Connector {
    fn default() -> Self {
        Self::new()
    }
}

impl Connector {
    /// Rate 1, no limits and no delay.
    pub fn new() -> Self {
        Self {
            rate: Ratio::ONE,
            backward_rate: None,
            rounds_to_nearest: false,
            max_packet: u64::MAX,
            states_limit: true,
            delay: Duration::ZERO,
            max_in_flight: u64::MAX,
            liquidity: None,
            packets: None,
        }
    }

    /// The base units that go forward for each that comes in.
    pub fn rate(self, rate: Ratio) -> Self {
        Self { rate, ..self }
    }

    /// The same for the way back. Default: the inverse of the rate.
    pub fn backward_rate(self, rate: Ratio) -> Self {
        Self { backward_rate: Some(rate), ..self }
    }

    /// Rounds to the nearest unit, and a half upwards, so that parts can deliver more than their sum.
    pub fn round_to_nearest(self) -> Self {
        Self { rounds_to_nearest: true, ..self }
    }

    /// Rejects larger amounts with an F08 that states the limit.
    pub fn max_packet(self, amount: u64) -> Self {
        Self { max_packet: amount, states_limit: true, ..self }
    }

    /// Rejects larger amounts with an F08 that has no details.
    pub fn unstated_max_packet(self, amount: u64) -> Self {
        Self { max_packet: amount, states_limit: false, ..self }
    }

    /// How long a packet takes each way, so half of what it adds to the round trip.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Rejects with T04 what would put more than `amount` in Prepares that await their replies.
    pub fn max_in_flight(self, amount: u64) -> Self {
        Self { max_in_flight: amount, ..self }
    }

    /// Rejects with T04 what a bucket of money cannot cover. The bucket starts full and refills
    /// steadily, and a rejected Prepare's money goes back into it.
    pub fn liquidity(self, capacity: u64, per_second: u64) -> Self {
        Self { liquidity: Some(Allowance { capacity, per_second }), ..self }
    }

    /// Rejects with T05 the Prepares beyond `per_second`, after a first `burst`.
    pub fn packet_rate(self, burst: u64, per_second: u64) -> Self {
        Self { packets: Some(Allowance { capacity: burst, per_second }), ..self }
    }

    /// What `amount` becomes, once rounded. It saturates at `u64::MAX`.
    pub fn convert(&self, direction: Direction, amount: u64) -> u64 {
        let rate = self.rate_of(direction);
        let denominator = u128::from(rate.denominator());
        let half = if self.rounds_to_nearest { denominator / 2 } else { 0 };
        let converted = (u128::from(amount) * u128::from(rate.numerator()) + half) / denominator;
        converted.try_into().unwrap_or(u64::MAX)
    }

    fn rate_of(&self, direction: Direction) -> Ratio {
        let inverse = Ratio::new(self.rate.denominator(), self.rate.numerator());
        match direction {
            Direction::Forward => self.rate,
            Direction::Backward => self.backward_rate.or(inverse).unwrap_or(Ratio::ZERO),
        }
    }
}

/// What has been taken from an [`Allowance`], in billionths so that it refills exactly.
#[derive(Default)]
struct Bucket {
    taken: u128,
    refilled_at: Instant,
}

impl Bucket {
    fn take(&mut self, now: Instant, allowance: Option<Allowance>, amount: u64) -> bool {
        let Some(Allowance { capacity, per_second }) = allowance else { return true };
        let elapsed = now.saturating_duration_since(self.refilled_at).as_nanos();
        self.taken = self.taken.saturating_sub(elapsed * u128::from(per_second));
        self.refilled_at = now;
        let taken = self.taken + u128::from(amount) * NANOS;
        let fits = amount == 0 || taken <= u128::from(capacity) * NANOS;
        if fits {
            self.taken = taken;
        }
        fits
    }

    fn put_back(&mut self, amount: u64) {
        self.taken = self.taken.saturating_sub(u128::from(amount) * NANOS);
    }
}

/// One direction of a connector at work.
#[derive(Default)]
pub(crate) struct Lane {
    pub(crate) books: Books,
    in_flight: u64,
    liquidity: Bucket,
    packets: Bucket,
}

/// A Prepare that a connector has passed on.
#[derive(Clone, Copy)]
pub(crate) struct Hold {
    incoming: u64,
    pub(crate) outgoing: u64,
    /// What it counts for against the limits.
    weight: u64,
}

impl Lane {
    pub(crate) fn admit(
        &mut self,
        settings: &Connector,
        direction: Direction,
        now: Instant,
        incoming: u64,
    ) -> Result<Hold, Reject> {
        let rate = settings.rate_of(direction);
        let outgoing = settings.convert(direction, incoming);
        let weight = if direction == Direction::Forward { incoming } else { outgoing };
        let overflows = u128::from(incoming) * u128::from(rate.numerator())
            > u128::from(u64::MAX) * u128::from(rate.denominator());

        if !self.packets.take(now, settings.packets, 1) {
            return Err(Reject::new(ErrorCode::T05_RATE_LIMITED, "too many packets"));
        }
        if weight > settings.max_packet && settings.states_limit && !overflows {
            return Err(AmountTooLarge { received: weight, maximum: settings.max_packet }.into());
        }
        if weight > settings.max_packet || overflows {
            return Err(Reject::new(ErrorCode::F08_AMOUNT_TOO_LARGE, "too large"));
        }
        let is_capped = settings.max_in_flight < u64::MAX;
        if is_capped && weight > settings.max_in_flight.saturating_sub(self.in_flight)
            || !self.liquidity.take(now, settings.liquidity, weight)
        {
            return Err(Reject::new(ErrorCode::T04_INSUFFICIENT_LIQUIDITY, "out of liquidity"));
        }
        self.in_flight = self.in_flight.saturating_add(weight);
        Ok(Hold { incoming, outgoing, weight })
    }

    pub(crate) fn settle(&mut self, hold: Hold, reply: &Reply) {
        self.in_flight = self.in_flight.saturating_sub(hold.weight);
        self.books.count_reply(reply, hold.incoming);
        match reply {
            Reply::Fulfill(_) => self.books.delivered += u128::from(hold.outgoing),
            Reply::Reject(_) => self.liquidity.put_back(hold.weight),
        }
    }
}
