//! Applies the peer's control frames, whether they came in a Prepare or in a reply.

use super::{endpoint::Endpoint, lifecycle::ClosedBy};
use crate::{Error, Instant, StreamId, send::Lane, send::learn_asset, wire::Frame};

/// The packet that a frame came in, with that packet's sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carrier {
    Prepare(u64),
    Reply(u64),
}

/// The stream that a frame is about.
pub(super) fn stream_of(frame: &Frame<'_>) -> Option<StreamId> {
    match *frame {
        Frame::StreamClose { stream, .. }
        | Frame::StreamMoney { stream, .. }
        | Frame::StreamMaxMoney { stream, .. }
        | Frame::StreamMoneyBlocked { stream, .. }
        | Frame::StreamData { stream, .. }
        | Frame::StreamMaxData { stream, .. }
        | Frame::StreamDataBlocked { stream, .. }
        | Frame::StreamReceipt { stream, .. } => Some(stream),
        _ => None,
    }
}

impl Endpoint {
    /// Applies every frame but money, data and closes.
    pub(super) fn apply_control(
        &mut self,
        now: Instant,
        frame: &Frame<'_>,
        carrier: Carrier,
    ) -> Result<(), Error> {
        let shared = &mut self.streams.shared;
        let in_reply_to =
            if let Carrier::Reply(sequence) = carrier { Some(sequence) } else { None };
        let gained = match (*frame, carrier) {
            (
                Frame::StreamMoney { .. } | Frame::StreamData { .. } | Frame::StreamClose { .. },
                _,
            ) => false,
            (Frame::ConnectionAssetDetails { code, scale }, _) => {
                learn_asset(&mut self.peer.asset, code, scale).map(|()| false)?
            }
            (Frame::ConnectionNewAddress { .. }, Carrier::Reply(sequence))
                if !self.session.is_current(sequence) =>
            {
                false
            }
            (Frame::ConnectionNewAddress { address }, _) => {
                let named_at =
                    if let Carrier::Prepare(sequence) = carrier { Some(sequence) } else { None };
                self.on_address(address, named_at);
                false
            }
            (Frame::ConnectionMaxData { max_offset }, _) => {
                let before = shared.send_credit.room();
                shared.send_credit.on_limit(now, max_offset, in_reply_to);
                let gained = shared.send_credit.room() > before;
                if shared.send_credit.take_regression(now, &self.config.0) {
                    self.on_peer_forgot();
                }
                gained
            }
            (Frame::StreamMaxMoney { stream: id, total_received, .. }, _) => {
                let Some(stream) = self.streams.get_mut(id) else { return Ok(()) };
                let (is_waiting, evidence) =
                    (stream.money.awaits_limit(), stream.money.evidence_mut());
                if evidence.has_regressed(total_received, in_reply_to, self.session.next_sequence())
                {
                    self.on_peer_forgot();
                } else if !is_waiting && !evidence.would_rise(frame) {
                    // Every Fulfill has one of these, and mostly it gives the stream nothing to do.
                    evidence.note(frame);
                    return Ok(());
                }
                self.apply_to_stream(now, frame)
            }
            (Frame::ConnectionMaxStreamId { max_stream_id }, _) => {
                let rose = self.streams.ids.on_limit(max_stream_id);
                if rose {
                    self.streams.wake_opener();
                }
                rose
            }
            (Frame::ConnectionStreamIdBlocked { max_stream_id }, Carrier::Prepare(_)) => {
                self.streams.ids.catch_up(max_stream_id, &self.config.0);
                false
            }
            _ => self.apply_to_stream(now, frame),
        };
        if gained {
            self.timers.on_credit();
        }
        Ok(())
    }

    /// Returns whether we gained credit.
    fn apply_to_stream(&mut self, now: Instant, frame: &Frame<'_>) -> bool {
        let apply = |id| {
            self.streams.with(id, |stream, config, shared| {
                stream.on_frame(now, frame, false, config, shared)
            })
        };
        stream_of(frame).and_then(apply).unwrap_or(false)
    }

    fn on_peer_forgot(&mut self) {
        self.streams.with_all(|stream, _| stream.on_peer_forgot());
    }

    fn on_address(&mut self, address: &str, named_at: Option<u64>) {
        // No greeting can prove the address any more.
        if self.has_ended() {
            return;
        }
        if self.peer.on_address(address, named_at, self.session.is_greeted()) {
            self.session.on_new_address();
        }
        if !self.streams.shared.has_route && self.peer.address.is_some() {
            self.streams.shared.has_route = true;
            self.session.rest(Lane::Frames);
            // Each stream queues what it has had no way to send.
            self.streams.with_all(|_, _| {});
        }
    }

    /// Comes last, so that money and data beside a close still count.
    pub(super) fn apply_closes(&mut self, now: Instant, frames: &[Frame<'_>], carrier: Carrier) {
        let may_be_early = matches!(carrier, Carrier::Reply(_)) && self.local.address.is_some();
        for frame in frames {
            if let Frame::StreamClose { stream, .. } = *frame {
                self.streams.with(stream, |stream, config, shared| {
                    stream.on_frame(now, frame, may_be_early, config, shared)
                });
                self.timers.on_credit();
            }
        }
        let is_connection_close =
            |frame: &&Frame<'_>| matches!(frame, Frame::ConnectionClose { .. });
        if let Some(&Frame::ConnectionClose { code, message }) =
            frames.iter().find(is_connection_close)
        {
            let error = Error::from_close(code, message);
            self.end(now, error, ClosedBy::Peer);
        }
    }
}

pub(super) fn is_close(frame: &Frame<'_>) -> bool {
    matches!(frame, Frame::StreamClose { .. } | Frame::ConnectionClose { .. })
}
