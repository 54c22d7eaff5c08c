//! The `url` crate is the reference: what it reads must be read the same way.

use percent_encoding::percent_decode_str;
use proptest::{collection::vec, prelude::*, sample::select};
use url::Position;

use super::{Host, Url, UrlError};

/// The text, authority, port, path, and path with query.
type Parts = (String, String, u16, String, String);

fn our_parts(url: &Url) -> Parts {
    let (path, target) = (url.path().into(), url.path_and_query().into());
    (url.as_str().into(), url.authority().into(), url.port(), path, target)
}

fn their_parts(mut url: url::Url) -> Option<Parts> {
    ["http", "https", "ws", "wss"].contains(&url.scheme()).then_some(())?;
    url.set_username("").and(url.set_password(None)).unwrap();
    Some((
        url.as_str().into(),
        url[Position::BeforeHost..Position::AfterPort].into(),
        url.port_or_known_default()?,
        url.path().into(),
        url[Position::BeforePath..Position::AfterQuery].into(),
    ))
}

#[track_caller]
fn assert_agrees(text: &str) {
    let ours = Url::parse(text).ok();
    let ours = ours.map(|(url, login)| (our_parts(&url), [login.username, login.password]));
    let theirs = url::Url::parse(text).ok().and_then(|url| {
        let login = [url.username(), url.password().unwrap_or_default()];
        let login = login.map(|part| percent_decode_str(part).collect::<Vec<_>>());
        Some((their_parts(url)?, login))
    });
    assert_eq!(ours, theirs, "{text:?}");
}

/// Up to `most` of the pieces that `|` separates, in any order.
fn soup(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces.split('|').collect::<Vec<_>>()), 0..=most).prop_map(|pieces| pieces.concat())
}

const MARKS: &str = "/|/|/|\\|.|..|%2e|%2E|?|#|@|:|ab|Host|1|80|%|%41|%2f|%ff| |\t|\n|[|]|=|+|'|^";
const NUMBERS: &str = ".|.|.|.|0|1|7|8|127|255|256|65536|4294967295|0x|0X|f|+|%31";
const GROUPS: &str = ":|:|:|::|0|0:0|0:0:0|1|00a|FFFF|ffff:|12345|1.2.3.4|01.2.3.4|%25";

fn url() -> impl Strategy<Value = String> {
    let host = prop_oneof![
        "[a-cA-C_.-]{1,6}",
        soup(NUMBERS, 8),
        soup(GROUPS, 7).prop_map(|groups| format!("[{groups}]")),
    ];
    let start = "(https?|wss?|HTTPS|ftp):(//|//|//|/|///|\\\\/)?([!-.0-9:=@a-c%é ]{0,8}@)?";
    (start, host, "(:(80|443|0443|0|65535|65536|\\+1|))?", "[/?#]?", soup(MARKS, 8))
        .prop_map(|(start, host, port, mark, rest)| [start, host, port, mark, rest].concat())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn urls_are_read_alike(text in url()) {
        assert_agrees(&text);
    }

    #[test]
    fn jumbles_are_read_alike(text in soup(MARKS, 10)) {
        assert_agrees(&format!("https://{text}"));
    }

    #[test]
    fn references_are_resolved_alike(
        base in "https?://(host|\\[::1\\]:8)(/|/ab|/ab/|/ab//cd)(\\?q/r)?(#f)?",
        scheme in "(http:|HTTPS:|wss:|mailto:|||)",
        rest in soup(MARKS, 6),
    ) {
        let reference = scheme + &rest;
        let ours = Url::parse(&base).unwrap().0.join(&reference).ok().map(|url| our_parts(&url));
        let theirs = url::Url::parse(&base).unwrap().join(&reference).ok().and_then(their_parts);
        // `url` finds an empty host in `///host`, where the standard skips every slash.
        let plain = reference.replace(['\t', '\n'], "").replace('\\', "/");
        if theirs.is_some() || !plain.trim_start().starts_with("///") {
            prop_assert_eq!(ours, theirs);
        }
    }

    #[test]
    fn names_in_other_scripts_are_encoded_alike(
        name in "([a-zA-Z0-9ß-öÀ-Öα-ωΑ-Ρа-яА-Яぁ-ゖ一-龥가-힣ก-ฮक-ह]{1,20}[.。]|[א-ת]{1,9}\\.)",
    ) {
        assert_agrees(&format!("wss://{name}ｅxample/"));
    }
}

#[test]
fn each_ascii_character_is_treated_alike_in_every_part() {
    for c in (0..=0x7f).map(char::from).chain(['é', '\u{a0}']) {
        for template in ["u_v:p@h", "u:p_q@h", "g_h", "h:1_", "h/ab_c", "h/?a_b", "h/#a_b", "h/_"] {
            assert_agrees(&format!("https://{}", template.replace('_', &c.to_string())));
        }
    }
}

#[test]
fn a_name_that_is_not_normalized_never_becomes_another_valid_name() {
    let mut alike = 0;
    for name in ('\u{80}'..='\u{1ffff}').map(|c| format!("{c}.example")) {
        let Ok(ours) = Host::parse(&name).map(|host| host.to_string()) else { continue };
        if let Ok(valid) = url::Host::parse(&ours) {
            assert_eq!(url::Host::parse(&name), Ok(valid), "{name:?}");
            alike += 1;
        }
    }
    assert!(alike > 70_000, "{alike}");
    let apart = Host::parse("bu\u{308}cher.example").unwrap().to_string();
    assert!(url::Host::parse(&apart).is_err(), "{apart}");
}

#[test]
fn a_label_too_long_for_dns_is_not_encoded() {
    assert!(Host::parse(&"\u{10ffff}".repeat(63)).is_ok());
    assert_eq!(Host::parse(&"é".repeat(64)), Err(UrlError::Name));
}
