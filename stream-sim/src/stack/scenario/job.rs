//! What every kind of payer is given, and what it must do.

use std::{fmt, sync::Arc};

use ilp_stream_io::{Client, Config, Ratio, runtime::BoxFuture};

use super::{access::Access, payee::Payee, process::Life, stage::Stage};
use crate::scenario::dice::Dice;

/// What a payer does. It lives outside the process, so its fields survive a kill as a disk would.
pub(super) trait Job: fmt::Debug + Send + Sync {
    /// Keeps trying until the job is done. It is called again after each kill.
    fn run(self: Arc<Self>, life: Life, client: Client) -> BoxFuture<()>;

    /// Checks the connector's books, once nothing moves any more.
    fn audit(&self, stage: &Stage);
}

/// Who pays whom, and over what path.
pub(super) struct Setup {
    pub(super) access: Access,
    pub(super) config: Config,
    pub(super) payee: Arc<Payee>,
    /// The payee's base units for each of the payer's.
    pub(super) rate: Ratio,
    /// The client's rate floor.
    pub(super) floor: Ratio,
    /// About the most that one packet carries, in the payer's units.
    pub(super) packet: u64,
    /// Whether it may move enough bytes to fill a link.
    pub(super) is_bulky: bool,
}

impl Setup {
    /// An amount of up to `packets` packets, and large enough to lose little to rounding.
    pub(super) fn draw_amount(&self, dice: &mut Dice, packets: u64) -> u64 {
        dice.scaled(self.packet / 2..=self.packet * packets)
    }
}

/// The trace has had all of it by the time that a job is shown.
impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let config = &self.config;
        f.debug_struct(&self.access.host)
            .field("expiry", &config.get_packet_expiry())
            .field("stall", &config.get_stall_timeout())
            .field("max_in_flight", &config.get_max_in_flight())
            .field("trusts", &config.get_trust_receiver())
            .field("padding", &config.get_padding())
            .finish()
    }
}
