//! Which Rejects must wait, so that they cannot beat another process's Fulfill.

use core::time::Duration;

use ilpv4_packet::{ErrorCode, Grounds, Reject};

/// The time that another receiver gets to commit a packet and write its Fulfill. It is less than a
/// sender's patience with its probes, so that one with a wrong secret still hears so.
const COMMIT_TIME: Duration = Duration::from_secs(2);
/// The wait of a Reject that ordinary payments meet on their way, which must stay short.
const LIMIT_TIME: Duration = Duration::from_millis(200);
/// The longest wait, however far off the expiry is.
const MAX_HOLD: Duration = Duration::from_secs(60);
/// What a wait leaves for the Reject to travel, where the expiry allows. A ticket's deadline leaves
/// twice as much, so a wait until expiry outlasts it.
const RETURN_TIME: Duration = Duration::from_millis(500);

/// How long a Reject that this crate has just made must wait before it is given to the link.
///
/// A connector may copy a Prepare to several processes and keep the first answer. If that is a
/// Reject, whoever fulfilled the packet has booked money that nobody pays.
///
/// | The Reject | On a shared link | On any other |
/// |---|---|---|
/// | Of a probe, of a packet below its minimum, or of one that was read and has no money | At once | At once |
/// | Of money over a stream's limit | 200 ms | At once |
/// | Of a replay | 2 s | 2 s |
/// | F02 or T01 for money, as from a process that only sends | Until the expiry, and 60 s at most | At once |
/// | Any other | 2 s | At once |
///
/// Every wait ends half a second before the expiry, or after three quarters of a shorter time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RejectHold {
    duration: Duration,
    delays_close: bool,
}

impl RejectHold {
    /// The wait of `reject`, which answers a Prepare of `amount` that expires in `time_left`.
    /// `None` means that it races nothing. `is_link_shared` says whether other processes may get
    /// copies of the link's Prepares.
    pub fn of(
        reject: &Reject,
        amount: u64,
        time_left: Duration,
        is_link_shared: bool,
    ) -> Option<Self> {
        let code = reject.code();
        let is_unreachable =
            matches!(code, ErrorCode::F02_UNREACHABLE | ErrorCode::T01_PEER_UNREACHABLE);
        let is_not_ours = is_unreachable || code == ErrorCode::F06_UNEXPECTED_PAYMENT;
        // Only the reply to a packet that was decrypted has data.
        let was_read = !reject.data().is_empty();
        let wanted = match reject.grounds() {
            // Receivers on separate links can share a ledger, and one of them has just booked it.
            Grounds::Replay => COMMIT_TIME,
            _ if !is_link_shared || was_read && amount == 0 => return None,
            Grounds::Unfulfillable if was_read => return None,
            Grounds::Limit => LIMIT_TIME,
            // A bystander has nothing to tell, and the owner may take until its ticket's deadline.
            _ if is_unreachable && amount > 0 => MAX_HOLD,
            _ => COMMIT_TIME,
        };
        let duration = wanted.min(time_left - RETURN_TIME.min(time_left / 4));
        (!duration.is_zero()).then_some(Self { duration, delays_close: !is_not_ours })
    }

    /// The time to wait. It ends before the Prepare expires.
    pub fn duration(self) -> Duration {
        self.duration
    }

    /// Whether closing the link should wait for it, which takes two seconds at most. If not, the
    /// packet is somebody else's, and a process that is leaving gives no answer.
    pub fn delays_close(self) -> bool {
        self.delays_close
    }
}
