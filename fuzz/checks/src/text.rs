//! What people type and what applications store.

use ilp_stream_core::{Goal, Quote, Ratio, SharedSecret};
use ilp_stream_io::spsp::PaymentPointer;

use crate::fixtures::assert_printable;

/// Reads the input as a ratio, a secret, a stored quote and a payment pointer.
pub fn text(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    ratio(&text);
    secret(&text);
    quote(&text);
    pointer(&text);
}

fn ratio(text: &str) {
    let Ok(ratio) = text.parse::<Ratio>() else { return };
    assert_eq!(format!("{ratio:#}").parse(), Ok(ratio));
    assert_eq!(ratio.mul_floor(ratio.denominator()), ratio.numerator());
    if let Ok(float) = text.trim().parse::<f64>() {
        let exact = ratio.numerator() as f64 / ratio.denominator() as f64;
        assert!((exact - float).abs() <= float * 1e-12, "{text} read as {ratio:#}");
    }
    if let Ok(shown) = ratio.to_string().parse::<Ratio>() {
        assert!(shown <= ratio);
    }
}

fn secret(text: &str) {
    let Ok(secret) = text.parse::<SharedSecret>() else { return };
    let bare = |text: &str| -> String {
        let standard = text.replace('-', "+").replace('_', "/");
        standard.chars().filter(|c| !c.is_whitespace() && !"=\u{feff}".contains(*c)).collect()
    };
    assert_eq!(bare(&secret.to_base64()), bare(text));
}

fn quote(text: &str) {
    let Ok(quote) = serde_json::from_str::<Quote>(text) else { return };
    let stored = serde_json::to_string(&quote).unwrap();
    assert_eq!(serde_json::from_str::<Quote>(&stored).unwrap(), quote);
    match quote.goal() {
        Goal::Send(amount) => assert_eq!(quote.max_send(), amount),
        Goal::Deliver(amount) => {
            let budget = quote.max_send();
            assert!(budget == u64::MAX || quote.rate_floor().mul_floor(budget) >= amount);
        }
    }
    assert!(quote.min_send() > 0);
}

fn pointer(text: &str) {
    match text.parse::<PaymentPointer>() {
        Ok(pointer) => {
            assert_secure(pointer.url());
            // Escaping can take a URL past the length that is read.
            if pointer.url().len() <= 2048 {
                assert_eq!(pointer.to_string().parse::<PaymentPointer>().ok(), Some(pointer));
            }
        }
        Err(error) => assert_printable(&error),
    }
}

/// A shared secret travels in the clear only on loopback.
pub(crate) fn assert_secure(url: &str) {
    let (scheme, rest) = url.split_once("://").unwrap();
    let authority = rest.split('/').next().unwrap();
    let host_and_port = authority.rsplit('@').next().unwrap();
    let host = host_and_port.split(':').next().unwrap();
    let is_loopback = host == "localhost"
        || host_and_port.starts_with("[::1]")
        || host.parse().is_ok_and(|address: std::net::Ipv4Addr| address.is_loopback());
    assert!(scheme == "https" || (scheme == "http" && is_loopback), "{url}");
}
