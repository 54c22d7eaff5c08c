//! What to try after an error. A hint is given only where following it can work.

use std::{error::Error as _, io};

use ilp_stream_tokio::{
    Decline, ErrorCode, Ratio, StreamError,
    link::{LinkError, LinkErrorKind},
    packet::ErrorClass,
    spsp::{SpspError, SpspErrorKind},
    tls::rustls::{self, CertificateError},
};

/// It is withheld while money is in doubt with no journal, since a second run could pay that again.
pub(super) const TRY_LATER: &str = "try later, or wait longer with --timeout SECONDS";

pub(super) const DENIED: &str = "the receiver says that money in doubt never arrived; if you trust \
    it, --trust-receiver sends that money again";
pub(super) const UNANSWERED: &str = "the receiver has not said what arrived; if it never does, give \
    `ilp-stream settle` its total, or the packets from your connector's log";

pub(super) fn for_spsp(error: &SpspError) -> Option<&'static str> {
    Some(match error.kind() {
        _ if error.decline().is_some() => return None,
        SpspErrorKind::Insecure => "ask the receiver for an https URL that redirects only to https",
        SpspErrorKind::UntrustedCertificate => return for_link(error.source()?.downcast_ref()?),
        _ if error.is_open_payments() => {
            "create an incoming payment there with an Open Payments client, and pay its ilpAddress \
             with its sharedSecret as --secret"
        }
        SpspErrorKind::NotPublic => {
            "if you trust whoever named this host, give --allow-private, and leave out \
             --public-only if you gave it"
        }
        SpspErrorKind::Status(_) if error.is_retryable() => return None,
        SpspErrorKind::Unreachable | SpspErrorKind::TimedOut => {
            "check the payment pointer or URL, and that the receiver's server is running"
        }
        _ => "check the payment pointer or URL with the receiver",
    })
}

pub(super) fn for_incoming_payment(error: &SpspError) -> &'static str {
    match error.kind() {
        SpspErrorKind::NotPublic | SpspErrorKind::UntrustedCertificate => for_spsp(error),
        _ => None,
    }
    .unwrap_or("check the incoming payment's URL, and that its server is running")
}

pub(super) fn for_link(error: &LinkError) -> Option<&'static str> {
    Some(match error.kind() {
        LinkErrorKind::Unreachable | LinkErrorKind::TimedOut => {
            "check --link, and that the connector is running"
        }
        LinkErrorKind::TokenRefused => {
            "check --token or ILP_STREAM_TOKEN, or --jwt-secret and --jwt-subject"
        }
        LinkErrorKind::UntrustedCertificate => return for_certificate(error),
        LinkErrorKind::Protocol => {
            "check the scheme, port and path of --link, and whether it needs --tls-client-cert"
        }
        LinkErrorKind::AddressNotAllowed => {
            "use an https or btp+wss URL, or give --allow-cleartext if you trust the whole way there"
        }
        LinkErrorKind::Listen => "choose another port, or port 0 for any free one",
        _ => return None,
    })
}

fn for_certificate(error: &LinkError) -> Option<&'static str> {
    use CertificateError as Fault;
    let cause = error.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref()?;
    let rustls::Error::InvalidCertificate(fault) = cause else { return None };
    Some(match fault {
        Fault::UnknownIssuer | Fault::BadSignature => {
            "name the certificate's authority with --tls-ca FILE"
        }
        Fault::Expired | Fault::ExpiredContext { .. } => {
            "if this machine's date is right, ask whoever runs the server to renew its certificate"
        }
        Fault::NotValidYet | Fault::NotValidYetContext { .. } => "check this machine's date",
        Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
            "use a host name that the certificate has"
        }
        _ => "ask whoever runs the server for a valid certificate",
    })
}

pub(super) fn for_stream(error: &StreamError) -> Option<&'static str> {
    Some(match error {
        StreamError::Stalled(cause) => for_stream(cause).unwrap_or(TRY_LATER),
        StreamError::WrongSecret(_) => "check --secret, and that it was issued with this address",
        StreamError::Expired(reject) if reject.code() == ErrorCode::R00_TRANSFER_TIMED_OUT => {
            "check that the receiver is running; if it answers others, check this machine's clock, \
             or raise --expiry SECONDS"
        }
        StreamError::Expired(_) => "give packets longer with --expiry SECONDS",
        StreamError::LinkFailed(_) => "check --link, and that the connector is running",
        StreamError::LinkRefused(_) => {
            "check --link, and what logs you in: --token, --jwt-secret or --tls-client-cert"
        }
        StreamError::FloorNeeded { receiver: None, .. } => {
            "give --receiver-asset CODE:SCALE if you know it, or else --min-rate or --any-rate"
        }
        StreamError::FloorNeeded { .. } => {
            "see the rate with `ilp-stream quote`, then give --price, --min-rate or --any-rate"
        }
        StreamError::RateTooLow { rate, .. } if *rate == Ratio::ZERO => {
            "nothing arrives over this path; tell whoever runs your connector"
        }
        StreamError::RateTooLow { .. } => {
            "to accept this rate, raise --slippage, or lower --price or --min-rate"
        }
        StreamError::Underdelivered { .. } | StreamError::BreachedEarlier(_) => {
            "a connector on the path kept the difference; tell whoever runs yours, and pay no more \
             over this path"
        }
        StreamError::UnreadableReplies => {
            "the money that was sent is paid, so ask the receiver what arrived before sending more"
        }
        StreamError::AssetConflict { .. } => {
            "ask the receiver which asset it takes, and check the amount and --receiver-asset"
        }
        StreamError::ClosedByPeer { .. } => match error.decline()? {
            Decline::Paid => return None,
            Decline::Unknown => "check the payment pointer or URL with the receiver",
            _ => "ask the receiver for a new invoice",
        },
        StreamError::OverMaxSend { .. } => "raise --max-send, or pay less",
        StreamError::JournalFailed(_) => {
            "check the ledger's disk or database; the same command then asks the receiver about \
             what it failed to store"
        }
        StreamError::AmountTooSmall { .. } => "send more at once",
        // No amount was found that works, and none may exist at any slippage.
        StreamError::PacketLimitTooLow { nearest: None, .. } => {
            "ask whoever runs your connector for a path that takes larger packets"
        }
        StreamError::PacketLimitTooLow { .. } | StreamError::LostToRounding { .. } => {
            "allow more rounding loss with --slippage, or lower --min-rate if you gave it"
        }
        StreamError::ReceiverLimit { room: 0, .. } => {
            "ask the receiver whether it counts the invoice as paid, or must raise its limit"
        }
        StreamError::ReceiverLimit { .. } => "send less, or ask the receiver to raise its limit",
        StreamError::Rejected(reject) => match reject.code() {
            ErrorCode::F02_UNREACHABLE => {
                "check the address, and that the receiver is running on the same network"
            }
            code if code.class() == ErrorClass::Final => "ask whoever runs the rejecting node",
            _ => return None,
        },
        _ => return None,
    })
}
