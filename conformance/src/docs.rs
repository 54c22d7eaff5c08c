//! The manual's pages, so that their code is compiled and run as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    cli: "docs/cli.md",
    concepts: "docs/concepts.md",
    conformance: "docs/conformance.md",
    deploying: "docs/deploying.md",
    embedding: "docs/embedding.md",
    from_javascript: "docs/from-javascript.md",
    fuzzing: "docs/fuzzing.md",
    ledger: "docs/ledger.md",
    limits: "docs/limits.md",
    links: "docs/links.md",
    money: "docs/money.md",
    payouts: "docs/payouts.md",
    performance: "docs/performance.md",
    receiving: "docs/receiving.md",
    security: "docs/security.md",
    sending: "docs/sending.md",
    simulation: "docs/simulation.md",
}
