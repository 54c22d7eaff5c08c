//! Punycode (RFC 3492), the form in which DNS carries a label that is not ASCII.

use std::collections::BTreeSet;

/// DNS allows no longer label. It also keeps the sums below far from overflowing.
const MAX_LABEL_LEN: usize = 63;

// The parameters of RFC 3492 §5.
const DIGITS: &[u8; BASE] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const BASE: usize = 36;
const T_MIN: usize = 1;
const T_MAX: usize = 26;
const SKEW: usize = 38;
const DAMP: usize = 700;
const INITIAL_BIAS: usize = 72;
const INITIAL_CODE: usize = 0x80;

/// `label` itself if it is ASCII, and otherwise its `xn--` form (§6.3) unless it is too long.
pub(super) fn encode_label(label: &str) -> Option<String> {
    if label.is_ascii() {
        return Some(label.to_owned());
    } else if label.chars().count() > MAX_LABEL_LEN {
        return None;
    }
    let ascii: String = label.chars().filter(char::is_ascii).collect();
    let mut encoded = if ascii.is_empty() { "xn--".to_owned() } else { format!("xn--{ascii}-") };
    let (mut code, mut delta, mut bias, mut placed) = (INITIAL_CODE, 0, INITIAL_BIAS, ascii.len());
    for next in label.chars().filter(|c| !c.is_ascii()).collect::<BTreeSet<_>>() {
        delta += (next as usize - code) * (placed + 1);
        for c in label.chars() {
            if c < next {
                delta += 1;
            } else if c == next {
                push_number(&mut encoded, delta, bias);
                let damping = if placed == ascii.len() { DAMP } else { 2 };
                placed += 1;
                (bias, delta) = (adapt(delta / damping, placed), 0);
            }
        }
        (code, delta) = (next as usize + 1, delta + 1);
    }
    Some(encoded)
}

/// Writes a variable-length integer (§3.3). A digit below its threshold is the last.
fn push_number(encoded: &mut String, mut number: usize, bias: usize) {
    for position in 1.. {
        let threshold = (position * BASE).saturating_sub(bias).clamp(T_MIN, T_MAX);
        let Some(excess) = number.checked_sub(threshold) else { break };
        encoded.push(DIGITS[threshold + excess % (BASE - threshold)].into());
        number = excess / (BASE - threshold);
    }
    encoded.push(DIGITS[number].into());
}

/// The bias for the next delta (§6.1), from the last one after its damping.
fn adapt(damped: usize, placed: usize) -> usize {
    let (mut delta, mut bias) = (damped + damped / placed, 0);
    while delta > (BASE - T_MIN) * T_MAX / 2 {
        delta /= BASE - T_MIN;
        bias += BASE;
    }
    bias + (BASE - T_MIN + 1) * delta / (delta + SKEW)
}
