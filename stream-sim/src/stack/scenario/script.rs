//! What a seed draws.

use std::{sync::Arc, time::Duration};

use ilp_stream_io::{Asset, Config, Ratio};

use super::{
    access::Access,
    job::Setup,
    ledger::Character,
    payee::Payee,
    payer::Payer,
    stage::{self, Climate, OPENING_TIME, Stage},
};
use crate::{
    scenario::dice::Dice,
    stack::{Connector, Fault, World},
};

/// The receivers' assets, each with its price in ten-thousandths for one of the connector's.
const ASSETS: [(&str, u8, u64); 4] =
    [("USD", 6, 10_000), ("EUR", 6, 9200), ("BRL", 6, 49_637), ("JPY", 2, 1_500_000)];
/// Sockets with less room would take too many steps over large packets.
const BULK_BUFFER_LEN: usize = 32 * 1024;

pub(super) struct Script {
    pub(super) stage: Arc<Stage>,
    pub(super) connector_faults: Vec<(Fault, Ratio)>,
    pub(super) payees: Vec<Arc<Payee>>,
    pub(super) payers: Vec<Payer>,
}

impl Script {
    pub(super) fn draw(world: &World) -> Self {
        let dice = &mut world.roll(Dice::fork);
        let climate = match dice.within(1..=10) {
            1 => Climate::Smooth,
            2..=3 => Climate::Gentle,
            _ => Climate::Rough,
        };
        let calm_at = OPENING_TIME + dice.millis(200..=60_000);
        let is_bulky = dice.chance(12);
        if is_bulky {
            world.widen_buffers(BULK_BUFFER_LEN);
        }
        let mut connector_faults = Vec::new();
        for fault in stage::connector_faults() {
            // A refusal needs a paid packet on HTTP/2, and a delay matters most beside a kill.
            let needs_luck = matches!(fault, Fault::RefuseAfterForwarding | Fault::Delay);
            let (chance, shares) = if needs_luck { (60, 10..=50) } else { (25, 1..=30) };
            if climate == Climate::Rough && dice.chance(chance) {
                connector_faults.push((fault, Ratio::percent(dice.scaled(shares))));
            }
        }
        note!("{climate:?} until {calm_at:?}, with {connector_faults:?}");

        let receivers = 0..dice.pick(&[1, 1, 2]);
        let receivers: Vec<_> =
            receivers.map(|at| Access::draw(dice, format!("receiver{at}"), at, true)).collect();
        let max_packet = dice.scaled(100_000..=10_000_000);
        let connector = draw_connector(world, dice, &receivers, max_packet);
        let stage = Arc::new(Stage::new(world, connector, climate, calm_at));
        let payees =
            receivers.into_iter().map(|access| Payee::draw(dice, &stage, access)).collect();
        let mut script = Self { stage, connector_faults, payees, payers: Vec::new() };
        for number in 0..dice.pick(&[1, 2, 2, 3]) {
            let setup = script.draw_setup(dice, number, max_packet, is_bulky);
            script.payers.push(Payer::draw(dice, setup));
        }
        script
    }

    pub(super) fn accesses(&self) -> impl Iterator<Item = &Access> {
        let payees = self.payees.iter().map(|payee| &payee.access);
        payees.chain(self.payers.iter().map(|payer| &payer.setup.access))
    }

    fn draw_setup(&self, dice: &mut Dice, number: u16, max_packet: u64, is_bulky: bool) -> Setup {
        let (host, connector) = (format!("payer{number}"), &self.stage.connector);
        // The latest is a payer's where there is one, and a shared token is riskiest between payers.
        let others: Vec<_> = self.accesses().collect();
        let other = others[dice.index(others.len() + 1).min(others.len() - 1)];
        let access = (other.shared_with(host.clone()).filter(|_| dice.chance(40)))
            .unwrap_or_else(|| Access::draw(dice, host, others.len() as u16, false));
        let payee = self.payees[dice.index(self.payees.len())].clone();
        let rate = connector.rate_between(&access.token, &payee.access.token);
        let account = connector.account_of(&access.token);
        note!("{access:?} at {} pays {} at the rate {rate}", account.address(), payee.access.host);
        let floor = rate.times(Ratio::percent(98)).expect("the rates are small");
        let trusts = dice.chance(60) && payee.character() != Some(Character::Denying);
        Setup {
            config: draw_config(dice, self.stage.climate, is_bulky).trust_receiver(trusts),
            // No account has this token, so it stands for the connector's own asset.
            packet: connector.rate_between("", &access.token).mul_floor(max_packet),
            access,
            payee,
            rate,
            floor,
            is_bulky,
        }
    }
}

fn draw_connector(
    world: &World,
    dice: &mut Dice,
    receivers: &[Access],
    max_packet: u64,
) -> Connector {
    let mut builder = Connector::builder()
        .asset(Asset::new("USD", 6))
        .rate(Ratio::percent(dice.pick(&[100, 99])))
        .max_packet(max_packet)
        .delay(if dice.chance(50) { dice.millis(1..=50) } else { Duration::ZERO });
    for access in receivers {
        let (code, scale, price) = dice.pick(&ASSETS);
        let price = Ratio::new(price, 10_000).expect("the denominator is not zero");
        builder = builder.account(&access.token, Asset::new(code, scale), price);
    }
    note!("{builder:?}");
    builder.start(world.runtime()).expect("the settings are in range")
}

fn draw_config(dice: &mut Dice, climate: Climate, is_bulky: bool) -> Config {
    let config = match is_bulky && dice.chance(60) {
        // A dozen padded packets fill a BTP link.
        true => Config::new().padding(true),
        false => Config::new().max_in_flight(dice.pick(&[1, 4, 256, 256])),
    };
    if climate != Climate::Rough {
        return config;
    }
    let mut seconds = || Duration::from_secs(dice.pick(&[8, 15, 30]));
    config.packet_expiry(seconds()).stall_timeout(seconds())
}
