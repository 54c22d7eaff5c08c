//! JSON Web Tokens (RFC 7519) signed with HS256, as `ilp-plugin-http` makes and checks them.
//!
//! Times are whole seconds since 1970 by the runtime's clock, so that a simulator can set them.
//!
//! `jsonwebtoken` does not fit a library. It has one crypto provider for the whole process, and panics
//! in every caller once two crates have asked for different ones.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Map, Value, json};
use sha2::Sha256;

use crate::{link::LinkError, net::token::Token};

/// The seconds for which a token of ours is valid. `ilp-plugin-http` gives its own as many.
pub(super) const LIFETIME: u64 = 30;

const HEADER: &str = r#"{"alg":"HS256","typ":"JWT"}"#;
const SIGNATURE_LEN: usize = 32;

/// RFC 7518 §3.2 asks for this much, since one token lets anybody test guesses at the secret.
const MIN_SECRET_LEN: usize = 32;

pub(super) struct Key(Hmac<Sha256>);

/// Why a token is refused. Only someone who has the secret learns more than `Unsigned`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Invalid {
    #[error("the token is wrong or missing")]
    Unsigned,
    #[error("the token is not a JWT with HS256")]
    Malformed,
    #[error("the token has no `exp`, and one that never expires is refused")]
    Endless,
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    Early,
}

impl Key {
    pub(super) fn new(secret: &Token) -> Result<Self, LinkError> {
        let secret = secret.expose().as_bytes();
        if secret.len() < MIN_SECRET_LEN {
            return Err(LinkError::invalid(format_args!(
                "a JWT secret needs at least {MIN_SECRET_LEN} bytes, or it can be guessed from one \
                 token: make one with `openssl rand -hex 32`, and give it to both ends"
            )));
        }
        Ok(Self(Hmac::new_from_slice(secret).expect("HMAC takes any key")))
    }

    /// It has no `iat`, which the Java connector would refuse whenever our clock is ahead of its own.
    pub(super) fn issue(&self, subject: Option<&str>, now: u64) -> String {
        let mut claims = json!({ "exp": now.saturating_add(LIFETIME) });
        if let Some(subject) = subject {
            claims["sub"] = subject.into();
        }
        self.sign(HEADER, &claims.to_string())
    }

    fn sign(&self, header: &str, claims: &str) -> String {
        let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        let signature = self.0.clone().chain_update(&signed).finalize().into_bytes();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    /// Nothing is parsed before the signature holds, and the header has no say in how that is
    /// checked. Of the claims only `exp`, which is required, and `nbf` count.
    pub(super) fn verify(&self, token: &[u8], now: u64) -> Result<(), Invalid> {
        let (signed, signature) = split_last_part(token).ok_or(Invalid::Unsigned)?;
        let mut decoded = [0; SIGNATURE_LEN];
        let len = URL_SAFE_NO_PAD.decode_slice(signature, &mut decoded).unwrap_or(0);
        let mac = self.0.clone().chain_update(signed);
        mac.verify_slice(&decoded[..len]).map_err(|_| Invalid::Unsigned)?;

        let (header, claims) = split_last_part(signed).ok_or(Invalid::Malformed)?;
        let (header, claims) = (object(header)?, object(claims)?);
        // RFC 7515 §4.1.11: `crit` names extensions that must be understood, and we know none.
        if header.get("alg").is_none_or(|alg| alg != "HS256") || header.contains_key("crit") {
            return Err(Invalid::Malformed);
        }
        let time = |name| claims.get(name).map(|at| at.as_f64().ok_or(Invalid::Malformed));
        match (time("exp").transpose()?, time("nbf").transpose()?) {
            (None, _) => Err(Invalid::Endless),
            (Some(expiry), _) if now as f64 >= expiry => Err(Invalid::Expired),
            (_, Some(start)) if (now as f64) < start => Err(Invalid::Early),
            _ => Ok(()),
        }
    }
}

fn split_last_part(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let dot = text.iter().rposition(|&byte| byte == b'.')?;
    Some((&text[..dot], &text[dot + 1..]))
}

fn object(part: &[u8]) -> Result<Map<String, Value>, Invalid> {
    let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| Invalid::Malformed)?;
    serde_json::from_slice(&json).map_err(|_| Invalid::Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(secret: &str) -> Key {
        Key::new(&Token::new(secret.repeat(11))).unwrap()
    }

    #[test]
    fn a_token_holds_until_its_expiry_and_only_under_its_key() {
        let token = key("one").issue(None, 1000);
        let verdicts = [("one", 0), ("one", 1029), ("one", 1030), ("two", 1000)]
            .map(|(secret, now)| key(secret).verify(token.as_bytes(), now));
        assert_eq!(verdicts, [Ok(()), Ok(()), Err(Invalid::Expired), Err(Invalid::Unsigned)]);
    }

    #[test]
    fn no_token_that_is_cut_or_changed_passes() {
        let (key, token) = (key("one"), key("one").issue(None, 1000).into_bytes());
        for at in 0..token.len() {
            let mut changed = token.clone();
            changed[at] ^= 1;
            for wrong in [&changed, &token[..at], &[&token, &token[at..]].concat()] {
                assert_eq!(key.verify(wrong, 1000), Err(Invalid::Unsigned));
            }
        }
    }

    #[test]
    fn a_signed_token_is_judged_by_its_header_and_its_times() {
        use Invalid::*;
        let key = key("one");
        for (header, claims, verdict) in [
            (HEADER, "{}", Err(Endless)),
            (HEADER, r#"{"iat":1000,"nbf":1000}"#, Err(Endless)),
            (HEADER, r#"{"sub":"alice","nbf":1000,"exp":1000.5}"#, Ok(())),
            (HEADER, r#"{"nbf":1001,"exp":2000}"#, Err(Early)),
            (HEADER, r#"{"exp":-1}"#, Err(Expired)),
            (HEADER, r#"{"exp":"2000"}"#, Err(Malformed)),
            (HEADER, r#"{"exp":null}"#, Err(Malformed)),
            (HEADER, "[]", Err(Malformed)),
            (r#"{"alg":"none"}"#, "{}", Err(Malformed)),
            (r#"{"alg":"HS256","crit":["b64"]}"#, "{}", Err(Malformed)),
            ("{}", "{}", Err(Malformed)),
        ] {
            let token = key.sign(header, claims);
            assert_eq!(key.verify(token.as_bytes(), 1000), verdict, "{header} {claims}");
        }
    }
}
