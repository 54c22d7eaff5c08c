//! Layers run one way: no two modules of the core, stream-io or the simulator import each other, directly or
//! through others, a parent and its own children aside. A module counts with all that is below it.

mod modules;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use modules::{Crate, Files, Path};

/// Every use that is part of a ring, as `from -> to`.
fn rings(files: Files<'_>) -> Vec<String> {
    // Each use is lifted to the two siblings whose subtrees it joins.
    let mut edges = BTreeMap::<(Path, Path), Vec<String>>::new();
    for (from, to) in Crate::read(files).uses() {
        if let Some(fork) = from.iter().zip(&to).position(|(ours, theirs)| ours != theirs) {
            let siblings = (from[..=fork].to_vec(), to[..=fork].to_vec());
            let text = format!("{} -> {}", from.join("::"), to.join("::"));
            edges.entry(siblings).or_default().push(text);
        }
    }
    let reaches = |start: &Path, goal: &Path| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(at) = next.pop() {
            let onward = edges.keys().filter(|(from, to)| from == at && seen.insert(to));
            next.extend(onward.map(|(_, to)| to));
        }
        seen.contains(goal)
    };
    let in_rings = edges.iter().filter(|((from, to), _)| reaches(to, from));
    in_rings.flat_map(|(_, uses)| uses.clone()).collect()
}

fn assert_has_no_rings(folder: &str) {
    let root = env!("CARGO_MANIFEST_DIR");
    let files = |name: &str| fs::read_to_string(format!("{root}/../{folder}/src/{name}")).ok();
    assert!(Crate::read(&files).uses().len() > 100, "the uses of {folder} were not found");
    let rings = rings(&files);
    assert!(rings.is_empty(), "these uses in {folder} form rings:\n{}", rings.join("\n"));
}

#[test]
fn stream_core_has_no_rings() {
    assert_has_no_rings("stream-core");
}

#[test]
fn stream_io_has_no_rings() {
    assert_has_no_rings("stream-io");
}

#[test]
fn stream_sim_has_no_rings() {
    assert_has_no_rings("stream-sim");
}

fn rings_in(source: &str) -> Vec<String> {
    rings(&|name| (name == "lib.rs").then(|| source.to_owned()))
}

/// The rings of a crate in which `a` uses `b`, and `b` has this code.
fn rings_with(code: &str) -> Vec<String> {
    rings_in(&format!(
        "pub use a::{{A, A as Alias}}; mod a {{ use crate::b::B; pub struct A; }} mod b {{ {code} }}"
    ))
}

#[test]
fn a_ring_is_found_however_the_use_is_written() {
    for code in [
        "use crate::a::A;",
        "use crate::A;",
        "use super::{Alias as Other};",
        "use crate::a::{self};",
        "use crate::a::*;",
        "use crate::*; struct B(A);",
        "struct B(Vec<crate::A>);",
        "fn f() { super::Alias::new(); }",
        "fn f() { use crate::A; }",
        "fn f() { assert!(matches!(x, crate::A)); }",
        "#[cfg(not(test))] use crate::A;",
    ] {
        assert_eq!(rings_with(code), ["a -> b", "b -> a"], "{code}");
    }
}

#[test]
fn long_rings_and_those_between_subtrees_are_found_at_every_level() {
    let long = "mod p { mod a { use super::b::B; } mod b { use super::c::C; } \
                mod c { use super::a::A; } mod d { use super::a::A; } }";
    assert_eq!(rings_in(long), ["p::a -> p::b", "p::b -> p::c", "p::c -> p::a"]);
    let subtrees = "mod a { mod x { use crate::b::Y; } mod z {} } \
                    mod b { pub use y::Y; mod y {} mod w { use super::super::a::z::Z; } }";
    assert_eq!(rings_in(subtrees), ["a::x -> b::y", "b::w -> a::z"]);
}

#[test]
fn tests_doc_links_other_crates_and_parents_make_no_ring() {
    for code in [
        "#[cfg(test)] mod tests { use crate::A; }",
        "#[cfg(test)] use crate::A;",
        "impl B { #[cfg(test)] fn f(_: crate::A) {} }",
        "/** See [`A`](crate::A). */ struct B;",
        "use other::a::A;",
        "use child::C; struct B; mod child { use super::B; }",
    ] {
        assert_eq!(rings_with(code), [""; 0], "{code}");
    }
}
