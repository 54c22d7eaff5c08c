//! A charge against an ample allowance. It completes, or both ends hear that it cannot.

use std::task::Poll;

use ilp_stream_core::{Config, Error, Event, RateFloor, StreamId};

use super::{Case, HOUR, KEPT, Runner, oracle::Oracle};
use crate::scenario::Check;

impl Runner {
    pub(super) fn charge(&mut self, case: &Case, amount: u64) -> Check {
        let market = &case.market;
        let floor =
            case.fixed_floor().or(market.rate().times(KEPT)).ok_or("the floor overflows")?;
        let network = self.start(case, 0);
        network.note(format_args!("{case:?}, as a charge"));
        let client = network.connect(Config::new().rate_floor(RateFloor::Exact(floor)));
        let (payer, stream) = (network.connection(client), StreamId::new(1));
        let is_open = payer.open_stream() == Poll::Ready(Ok(stream));
        ensure!(is_open && payer.pay_up_to(stream, u64::MAX / 2).is_ok(), "charges: no allowance");

        let mut told_of = None;
        let ending = network.run_until(HOUR, |network, event| {
            let crate::Event::Connection(end, event) = event else { return None };
            match event {
                Event::StreamOpened(id) => {
                    return network.connection(end).charge(id, amount).err().map(Err);
                }
                Event::RoomUnfillable(_, room) => told_of = Some(room),
                // A path that carries no packet at all fails the allowance.
                Event::AllowanceFailed(_, error) => return Some(Err(*error)),
                Event::CallEnded(_, report) => return Some(Ok(report)),
                _ => {}
            }
            None
        });
        let ending = ending.map_err(|failure| format!("liveness: a charge: {}", failure.reason))?;
        self.count_steps();
        let oracle = Oracle { market, floor, tried: &[] };
        let is_short = match ending
            .as_ref()
            .map(|report| (report.error(), report.totals().received))
        {
            Ok((None, received)) if received == amount => false,
            Ok((Some(&Error::Unfillable { room, .. }), received))
                if received + room == amount && told_of == Some(room) =>
            {
                true
            }
            Err(
                Error::RateTooLow { .. }
                | Error::PacketLimitTooLow { .. }
                | Error::LostToRounding { .. },
            ) => true,
            _ => {
                return Err(format!(
                    "charges: one of {amount} ended with {ending:?}, and the payer heard of {told_of:?}"
                ));
            }
        };
        // No sender owes its peer packets that pass only by gaining from connectors' rounding.
        let is_needless = is_short && market.rate() >= floor && oracle.finds_fill(amount);
        self.summary.planning.charges += 1;
        self.summary.planning.needless_unfilled += u64::from(is_needless);
        Ok(())
    }
}
