//! Draws what the applications do.

use std::time::Duration;

use ilp_stream_core::Goal;

use super::{
    conditions::Conditions,
    dice::Dice,
    route::{DRIFT, Route, ratio, times},
    terms::Terms,
};
use crate::{Direction, Reach, Site};

#[derive(Debug)]
pub(super) enum Workload {
    Streams(Conversation),
    Payment(Purchase),
}

/// One connection's streams.
#[derive(Debug)]
pub(super) struct Conversation {
    pub(super) reach: Reach,
    pub(super) closer: Site,
    /// The closer closes the connection as soon as it has queued everything.
    pub(super) is_hasty: bool,
    pub(super) streams: Vec<StreamPlan>,
}

#[derive(Debug)]
pub(super) struct StreamPlan {
    pub(super) opener: Site,
    pub(super) closer: Site,
    /// The closer closes the stream as soon as it has queued everything. Only it sends.
    pub(super) is_hasty: bool,
    /// By [`Site`].
    pub(super) roles: [Role; 2],
}

/// One end's part in a stream.
#[derive(Debug, Default)]
pub(super) struct Role {
    /// Each with its time after the end learns of the stream.
    pub(super) steps: Vec<(Duration, Step)>,
    pub(super) bytes: u64,
    /// How much of its allowance may stay behind, as too little to meet the floor.
    pub(super) dust: u64,
    /// How long it rests after each read.
    pub(super) read_pause: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Pay(u64),
    PayUpTo(u64),
    SendMax(u64),
    Charge(u64),
    ChargeUpTo(u64),
    ReceiveMax(u64),
    Write,
    Cancel,
    Close,
    Abort,
    Release,
}

/// A one-shot payment.
#[derive(Debug)]
pub(super) struct Purchase {
    pub(super) goal: Goal,
    pub(super) is_quoted_first: bool,
    pub(super) skips_probes: bool,
    pub(super) memo_len: u64,
    /// What a server lets the payment's stream receive.
    pub(super) receive_max: u64,
}

/// What a seed has drawn before its workloads.
#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) conditions: &'a Conditions,
    pub(super) route: &'a Route,
    pub(super) is_stateless: bool,
    pub(super) horizon: Duration,
}

impl Workload {
    /// `terms` are the client's and the receiver's.
    pub(super) fn draw(dice: &mut Dice, setting: Setting<'_>, terms: [&Terms; 2]) -> Self {
        let mut drawer = Drawer { dice, setting, terms };
        if drawer.dice.chance(if setting.is_stateless { 75 } else { 30 }) {
            Self::Payment(drawer.purchase())
        } else {
            Self::Streams(drawer.conversation())
        }
    }
}

pub(super) fn other(site: Site) -> Site {
    if site == Site::Clients { Site::Receiver } else { Site::Clients }
}

/// The byte at `offset` of what `writer` writes on `stream`.
pub(super) fn pattern(stream: u64, writer: Site, offset: u64) -> u8 {
    let salt = stream.wrapping_mul(2).wrapping_add(writer as u64) << 40;
    (offset.wrapping_add(salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
}

struct Drawer<'a> {
    dice: &'a mut Dice,
    setting: Setting<'a>,
    terms: [&'a Terms; 2],
}

impl Drawer<'_> {
    /// True `percent` times in a hundred, and never where everything must be delivered.
    fn goes_wrong(&mut self, percent: u64) -> bool {
        !self.setting.conditions.is_recoverable && self.dice.chance(percent)
    }

    fn site(&mut self) -> Site {
        self.dice.pick(&[Site::Clients, Site::Receiver])
    }

    fn moment(&mut self) -> Duration {
        if self.dice.chance(50) { Duration::ZERO } else { self.dice.up_to(self.setting.horizon) }
    }

    fn amount(&mut self, direction: Direction, packets: u64) -> u64 {
        let route = self.setting.route;
        let most = route.packet * self.dice.scaled(1..=packets);
        let amount = match self.goes_wrong(15) {
            true => self.dice.scaled(1..=route.grain.min(most)),
            false => self.dice.within(route.grain.min(most)..=most),
        };
        route.for_sender(direction, amount)
    }

    fn purchase(&mut self) -> Purchase {
        let amount = self.amount(Direction::Forward, 60);
        let worth = self.setting.route.rate(Direction::Forward).mul_ceil(amount);
        Purchase {
            goal: if self.dice.chance(50) { Goal::Send(amount) } else { Goal::Deliver(worth) },
            is_quoted_first: self.dice.chance(40),
            skips_probes: amount.is_multiple_of(3),
            memo_len: self.dice.rarely(20, 1..=2048, 0),
            receive_max: if self.goes_wrong(30) {
                self.dice.within(1..=worth * 2)
            } else {
                u64::MAX
            },
        }
    }

    fn conversation(&mut self) -> Conversation {
        let reach = if self.dice.chance(75) { Reach::Addressed } else { Reach::SendOnly };
        let is_one_way =
            self.setting.is_stateless || reach == Reach::SendOnly && !self.goes_wrong(20);
        let closer = if is_one_way { Site::Clients } else { self.site() };
        let is_hasty = self.dice.chance(15);
        let count = self.dice.rarely(5, 5..=14, 0).max(self.dice.pick(&[1, 1, 2, 3, 4]));
        let streams = (0..count)
            .map(|_| {
                let [opener, closer] =
                    [(); 2].map(|()| if is_one_way || is_hasty { closer } else { self.site() });
                let is_hasty = is_hasty || self.dice.chance(30);
                let mut plan = StreamPlan { opener, closer, is_hasty, roles: Default::default() };
                self.flow(&mut plan, closer, count);
                if !is_one_way && !is_hasty {
                    self.flow(&mut plan, other(closer), count);
                }
                self.interrupt(&mut plan);
                plan
            })
            .collect();
        Conversation { reach, closer, is_hasty, streams }
    }

    /// Adds what `sender` sends, and what its peer does to take it.
    fn flow(&mut self, plan: &mut StreamPlan, sender: Site, streams: u64) {
        let (ours, theirs) = (sender as usize, other(sender) as usize);
        if self.dice.chance(45) && (!self.setting.is_stateless || self.goes_wrong(10)) {
            let longest = self.dice.pick(&[3_000, 3_000, 40_000, 240_000]);
            plan.roles[ours].bytes = self.dice.within(1..=longest / streams.isqrt());
            plan.roles[ours].steps.push((self.moment(), Step::Write));
            plan.roles[theirs].read_pause = Duration::from_millis(self.dice.rarely(35, 1..=500, 0));
        }
        if !self.dice.chance(70) {
            return;
        }
        let direction =
            if sender == Site::Clients { Direction::Forward } else { Direction::Backward };
        let style = self.dice.within(0..=if plan.is_hasty { 1 } else { 4 });
        let (mut total, mut at) = (0, Duration::ZERO);
        for _ in 0..self.dice.pick(&[1, 1, 2, 3]) {
            let amount = self.amount(direction, 24 / streams.isqrt());
            (total, at) = (total + amount, at + self.moment());
            let step = match style {
                2 => Step::SendMax(total),
                3 => Step::PayUpTo(amount),
                4 if self.dice.chance(50) => Step::PayUpTo(amount),
                _ => Step::Pay(amount),
            };
            plan.roles[ours].steps.push((at, step));
        }
        if style == 2 && self.goes_wrong(30) {
            let lower = Step::SendMax(self.dice.within(0..=total));
            plan.roles[ours].steps.push((at + self.moment(), lower));
        }
        let route = self.setting.route;
        let dust =
            if route.is_exact || style < 2 { 0 } else { route.for_sender(direction, route.grain) };
        plan.roles[ours].dust = dust;
        if self.terms[theirs].receive_max == 0 {
            // Above rate 1 a pay ends at a gap that no amount fills, so its room comes at once.
            let fits_gaps = route.is_exact || matches!(style, 2 | 3);
            // Money that overshoots one charge does not count towards the next.
            let is_gradual = fits_gaps && self.terms[theirs].overshoot == 0 || self.goes_wrong(50);
            let steps = self.room(direction, (total - dust.min(total), total), is_gradual);
            plan.roles[theirs].steps.extend(steps);
        }
    }

    /// Makes room for what a sender sends, which is between `least` and `most`.
    fn room(
        &mut self,
        direction: Direction,
        (least, most): (u64, u64),
        is_gradual: bool,
    ) -> Vec<(Duration, Step)> {
        let route = self.setting.route;
        let (mut sure, mut possible) = (least, most);
        if !route.is_exact {
            let rate = route.rate(direction);
            // With no floor, each packet may lose much of itself to rounding.
            sure = rate.mul_floor(least) / 2;
            possible = times(rate, ratio(1001 + DRIFT, 1000)).mul_ceil(most);
        }
        if self.goes_wrong(25) {
            possible = self.dice.within(0..=possible);
            sure = possible;
        }
        let (style, parts) =
            (self.dice.within(0..=2), if is_gradual { self.dice.within(1..=3) } else { 1 });
        let (mut steps, mut made, mut at) = (Vec::new(), 0, Duration::ZERO);
        for part in 1..=parts {
            let amount =
                if part == parts { sure - made } else { self.dice.within(0..=sure - made) };
            let spare = if part == parts { possible - sure } else { 0 };
            (made, at) = (made + amount, at + self.moment());
            match style {
                0 => steps.extend([(at, Step::Charge(amount)), (at, Step::ChargeUpTo(spare))]),
                1 => steps.push((at, Step::ChargeUpTo(amount + spare))),
                _ => steps.push((at, Step::ReceiveMax(made + spare))),
            }
        }
        steps
    }

    fn interrupt(&mut self, plan: &mut StreamPlan) {
        while self.goes_wrong(25) {
            let step = self.dice.pick(&[
                Step::Cancel,
                Step::Cancel,
                Step::Close,
                Step::Abort,
                Step::Release,
            ]);
            let at = self.dice.up_to(self.setting.horizon);
            plan.roles[self.site() as usize].steps.push((at, step));
        }
    }
}
