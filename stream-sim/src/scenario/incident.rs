//! The faults that strike at a moment, and not a packet.

use ilp_stream_core::{Error, packet::Address, wire::Keys};

use super::{
    Check, rogue,
    route::{DRIFT, ratio, times},
    session::Session,
    stage::{Cue, Stage},
    tally::Fault,
    workload::Workload,
};
use crate::{Direction, Reach, Site};

pub(super) fn schedule(stage: &mut Stage<'_>) {
    let script = stage.script;
    for &(fault, _) in script.conditions.faults.iter().filter(|(it, _)| Fault::TIMED.contains(it)) {
        let most = if matches!(fault, Fault::RoguePrepare | Fault::Drift) { 24 } else { 3 };
        for _ in 0..stage.dice.scaled(1..=most) {
            let delay = stage.dice.up_to(script.horizon);
            stage.cue(delay, Cue::Strike(fault));
        }
    }
    stage.cue(script.conditions.window, Cue::Heal);
}

/// Ends every fault that would keep a job from finishing.
pub(super) fn heal(stage: &mut Stage<'_>) {
    stage.network.set_partitioned(false);
    if !stage.must_deliver() {
        stage.network.set_clock_offset(Site::Clients, 0);
        stage.network.set_clock_offset(Site::Receiver, 0);
        for (index, connector) in stage.script.route.connectors.iter().enumerate() {
            stage.network.change_connector(index, |_| connector.clone());
        }
    }
}

pub(super) fn strike<'a>(
    stage: &mut Stage<'a>,
    sessions: &mut [Session<'a>],
    fault: Fault,
) -> Check {
    let session = &mut sessions[stage.dice.index(sessions.len())];
    match fault {
        Fault::CancelPayment | Fault::RestartPayer => {
            return session.payer.as_mut().map_or(Ok(()), |payer| payer.interrupt(stage, fault));
        }
        Fault::Move | Fault::RestartClient | Fault::EndConnection => {
            return strike_connection(stage, session, fault);
        }
        Fault::RoguePrepare => forge(stage, session),
        Fault::RestartReceiver => {
            stage.network.restart_receiver();
            stage.ledger.on_receiver_restart();
            for party in sessions.iter().flat_map(|session| &session.parties.all) {
                stage.ledger.account(party.end).is_alive &=
                    stage.network.site(party.end) == Site::Clients;
            }
        }
        Fault::StopServer => match stage.network.server() {
            Some(server) => server.stop_accepting(),
            None => return Ok(()),
        },
        _ => strike_path(stage, fault),
    }
    stage.tally.fault(fault);
    Ok(())
}

fn strike_path(stage: &mut Stage<'_>, fault: Fault) {
    let (route, dice) = (&stage.script.route, &mut stage.dice);
    let (hop, site) = (dice.index(route.rates.len()), dice.pick(&[Site::Clients, Site::Receiver]));
    match fault {
        Fault::Drift | Fault::RateJump => {
            let thousandths = match fault {
                Fault::Drift => dice.within(1000 - DRIFT..=1000 + DRIFT),
                _ => dice.within(0..=2000),
            };
            let rate = times(route.rates[0], ratio(thousandths, 1000));
            stage.network.change_connector(0, |connector| connector.rate(rate));
        }
        Fault::Shrink | Fault::Collapse => {
            let amount = match fault {
                Fault::Shrink => dice.within(route.packet.div_ceil(2)..=route.packet),
                _ => dice.pick(&[0, route.packet / 8, route.packet / 20]),
            };
            let (limit, is_stated) = (route.at_link(hop, amount), dice.chance(60));
            stage.network.change_connector(hop, |connector| match is_stated {
                true => connector.max_packet(limit),
                false => connector.unstated_max_packet(limit),
            });
        }
        Fault::Outage => {
            stage.signals.outage_until.set(stage.network.elapsed() + dice.millis(10..=20_000))
        }
        Fault::Partition => {
            let delay = dice.millis(10..=90_000);
            stage.network.set_partitioned(true);
            stage.cue(delay, Cue::Reconnect);
        }
        _ => {
            let most = if fault == Fault::ClockStep { 400 } else { 600_000 };
            stage
                .network
                .set_clock_offset(site, dice.scaled(1..=most) as i64 * dice.pick(&[1, -1]));
        }
    }
}

fn strike_connection<'a>(stage: &mut Stage<'a>, session: &mut Session<'a>, fault: Fault) -> Check {
    let Workload::Streams(conversation) = session.workload else { return Ok(()) };
    let site = match fault {
        Fault::EndConnection => stage.dice.pick(&[Site::Clients, Site::Receiver]),
        _ => Site::Clients,
    };
    let party = session.parties.all.iter_mut().rfind(|party| stage.network.site(party.end) == site);
    let Some(party) = party.filter(|party| stage.ledger.account(party.end).is_alive) else {
        return Ok(());
    };
    let (end, now) = (party.end, stage.network.now_at(site));
    stage.network.note(format_args!("{fault:?} at {end}"));
    match (fault, stage.dice.within(0..=2)) {
        (Fault::Move, _) if conversation.reach == Reach::SendOnly && stage.must_deliver() => {
            return Ok(());
        }
        (Fault::Move, _) => stage.network.move_client(end),
        (Fault::RestartClient, _) => {
            stage.crash(end);
            session.connect(stage, conversation.reach)?;
        }
        (_, 0) => party.close(stage),
        (_, 1) => stage.network.connection(end).abort(now, "enough"),
        _ => stage.network.connection(end).terminate(now, Error::Cancelled),
    }
    stage.tally.fault(fault);
    Ok(())
}

fn forge(stage: &mut Stage<'_>, session: &Session<'_>) {
    let server =
        session.parties.all.iter().rfind(|party| stage.network.site(party.end) == Site::Receiver);
    let client: Option<Address> =
        server.and_then(|party| stage.network.view_connection(party.end)?.peer_address().cloned());
    let (direction, author, destination) = match client.filter(|_| stage.dice.chance(30)) {
        Some(client) => (Direction::Backward, Site::Receiver, client),
        None => (Direction::Forward, Site::Clients, session.credentials.address().clone()),
    };
    let (keys, route) = (Keys::derive(session.credentials.secret()), &stage.script.route);
    let most = route.for_sender(direction, route.packet);
    let prepare =
        rogue::prepare(&mut stage.dice, &keys, (author, destination), stage.network.now(), most);
    let packet = stage.network.send_raw(direction, prepare);
    stage.network.note(format_args!("{packet} is forged"));
}
