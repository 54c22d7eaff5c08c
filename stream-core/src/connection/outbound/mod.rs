//! What a connection's next Prepare carries. [`resolve`] takes it from there.
//!
//! Money and frames travel apart: `ilp-protocol-stream` keeps the data of a packet that it
//! rejects, and the resent copy then stalls its stream for good.

mod frames;
pub(super) mod resolve;

use ilpv4_packet::Prepare;

use super::{
    endpoint::Endpoint,
    lifecycle::Phase,
    payload::{Item, Payload},
    shared::Queue,
    side::Side,
};
use crate::{
    Error, Instant, Now, PrepareId, Ratio,
    send::{Lane, Obstacle, PacketKind, RateBounds, Terms},
    wire::{Draft, Frame},
};

#[derive(Default)]
pub(super) struct Outbound {
    /// Fixed once set, so that it cannot drift down with the rate.
    pub(super) floor: Option<Ratio>,
    money_went_last: bool,
}

/// What planning money came to.
enum Planned {
    Packet(PacketKind, Payload),
    /// No packet, but the state has changed, and another try may give one.
    Again,
    /// No packet until one that is in flight is resolved.
    Wait,
}

impl Outbound {
    /// `open_tickets` each have a claim on one of the secret's remaining encryptions.
    pub(super) fn next_prepare(
        &mut self,
        now: Now,
        endpoint: &mut Endpoint,
        open_tickets: usize,
    ) -> Option<(PrepareId, Prepare)> {
        if endpoint.has_ended() {
            return next_goodbye(now, endpoint, open_tickets);
        }
        if let Some(address) =
            endpoint.peer.address.as_ref().filter(|_| endpoint.session.is_greeted())
            && let Some(query) = endpoint.session.next_query(now, address, Payload::Nothing)
        {
            return Some(query);
        }
        if !endpoint.has_work(Lane::Money) && !endpoint.has_work(Lane::Frames) {
            return None;
        }
        if !endpoint.streams.shared.has_route {
            endpoint.session.note_failure(Lane::Frames, now.instant, Error::NoAddress);
            return None;
        }
        if !endpoint.session.is_greeted() {
            return next_greeting(now, endpoint);
        }
        // The lanes take turns. Only a packet uses one up, or a lane that always has something to
        // say could take every slot that comes free.
        if self.money_went_last
            && let Some(frames) = next_frames(now, endpoint)
        {
            self.money_went_last = false;
            return Some(frames);
        }
        let money = self.next_money(now, endpoint);
        self.money_went_last |= money.is_some();
        // Planning money can end a pay and so start a close, so frames always get the last look.
        money.or_else(|| next_frames(now, endpoint))
    }

    fn next_money(&mut self, now: Now, endpoint: &mut Endpoint) -> Option<(PrepareId, Prepare)> {
        while endpoint.has_work(Lane::Money) && endpoint.session.is_ready(Lane::Money, now.instant)
        {
            let (kind, payload) = match self.plan_money(now.instant, endpoint) {
                Ok(Planned::Packet(kind, payload)) => (kind, payload),
                Ok(Planned::Again) => continue,
                Ok(Planned::Wait) => return None,
                Err(error) => {
                    endpoint.fail(now.instant, Lane::Money, error);
                    return None;
                }
            };
            let mut draft = endpoint.session.draft(kind, endpoint.peer.address.as_ref()?);
            if let Payload::Money(stream, _) = payload {
                draft.push(Frame::StreamMoney { stream, shares: 1 });
                endpoint.streams.shared.lease.on_money();
            }
            return send(now, endpoint, &mut draft, kind, payload);
        }
        None
    }

    /// Probes until the path is known, and then gives the next stream with money its turn.
    fn plan_money(&mut self, now: Instant, endpoint: &mut Endpoint) -> Result<Planned, Error> {
        endpoint.session.check_trust()?;
        if endpoint.session.path().is_probing() {
            let probe = endpoint.session.next_probe(now);
            return Ok(
                probe.map_or(Planned::Again, |probe| Planned::Packet(probe, Payload::Nothing))
            );
        }
        endpoint.session.check_doubts()?;
        let rate = match endpoint.session.path().survey(now) {
            Ok(rate) => rate,
            Err(Obstacle::Impossible(error)) => return Err(error),
            Err(_) => return Ok(Planned::Again),
        };
        let floor = self.floor.map_or_else(|| first_floor(endpoint, rate), Ok)?;
        // A path that delivers nothing has shown no rate to tie the floor to.
        self.floor = self.floor.or((!rate.low.is_zero()).then_some(floor));
        let terms = Terms { rate, floor, patience: endpoint.config.0.stall_timeout };
        // The stream whose turn it is keeps it, so that small packets cannot starve a large one.
        let (streams, in_flight) = (&endpoint.streams, endpoint.streams.shared.totals.in_flight);
        let unsent =
            || Some(streams.get(streams.shared.first_in(Queue::Money)?)?.money.totals().unsent);
        if !endpoint.session.has_room_for(in_flight, || unsent().unwrap_or(0)) {
            return Ok(Planned::Wait);
        }
        let path = endpoint.session.path();
        let planned = endpoint.streams.with_next(Queue::Money, |stream, _, shared| {
            let money = stream.can_send().then_some(&mut stream.money)?;
            let (portion, source) = money.take_portion(now, path, terms, shared)?;
            Some(Planned::Packet(PacketKind::Money(portion), Payload::Money(stream.id, source)))
        });
        Ok(planned.unwrap_or(Planned::Again))
    }
}

fn next_greeting(now: Now, endpoint: &mut Endpoint) -> Option<(PrepareId, Prepare)> {
    if !endpoint.session.should_greet(now.instant) {
        return None;
    }
    let mut draft = endpoint.session.draft(PacketKind::Greeting, endpoint.peer.address.as_ref()?);
    if endpoint.side == Side::Client && !endpoint.is_connected {
        let asset = &endpoint.local.asset;
        draft.push(endpoint.local.address_frame_or(endpoint.session.stand_in_address()));
        draft.push(Frame::ConnectionAssetDetails { code: asset.code(), scale: asset.scale() });
        endpoint.streams.shared.owed.on_greeting_sent();
    }
    frames::push_limits(&mut endpoint.streams, &mut draft);
    send(now, endpoint, &mut draft, PacketKind::Greeting, Payload::Nothing)
}

fn next_frames(now: Now, endpoint: &mut Endpoint) -> Option<(PrepareId, Prepare)> {
    if !endpoint.has_work(Lane::Frames) || !endpoint.session.is_ready(Lane::Frames, now.instant) {
        return None;
    }
    let mut draft = endpoint.session.draft(PacketKind::Control, endpoint.peer.address.as_ref()?);
    let items = frames::fill(&mut endpoint.streams, &endpoint.local, &mut draft);
    if items.is_empty() {
        return None;
    }
    let has_data = items.iter().any(|item| matches!(item, Item::Data(..)));
    let kind = if has_data { PacketKind::Data } else { PacketKind::Control };
    send(now, endpoint, &mut draft, kind, Payload::Frames(items))
}

fn next_goodbye(
    now: Now,
    endpoint: &mut Endpoint,
    open_tickets: usize,
) -> Option<(PrepareId, Prepare)> {
    let Phase::Ended(end) = &endpoint.phase else { return None };
    if !endpoint.session.should_say_goodbye(open_tickets) {
        return None;
    }
    let mut draft = endpoint.session.draft(PacketKind::Goodbye, endpoint.peer.address.as_ref()?);
    let (code, message) = end.close_reason();
    draft.push(Frame::ConnectionClose { code, message });
    send(now, endpoint, &mut draft, PacketKind::Goodbye, Payload::Nothing)
}

#[inline(always)]
fn send(
    now: Now,
    endpoint: &mut Endpoint,
    draft: &mut Draft,
    kind: PacketKind,
    payload: Payload,
) -> Option<(PrepareId, Prepare)> {
    let destination = endpoint.peer.address.as_ref()?;
    endpoint.streams.shared.send_credit.on_prepare_sent(endpoint.session.next_sequence());
    if payload.is_awaited() {
        endpoint.timers.on_payload_sent();
    }
    Some(endpoint.session.send(now, destination, draft, kind, payload))
}

fn first_floor(endpoint: &Endpoint, rate: RateBounds) -> Result<Ratio, Error> {
    let (config, ours, theirs) =
        (&endpoint.config.0, &endpoint.local.asset, endpoint.peer.asset.as_ref());
    config.rate_floor.resolve(config.slippage, ours, theirs, rate.low)
}
