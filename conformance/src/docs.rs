//! The manual's pages, so that their code is compiled and run as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[(&str, &str)] = &[$(($path, include_str!(concat!("../../", $path))),)*];
    };
}

pages! {
    readme: "README.md",
    cli: "docs/cli.md",
    concepts: "docs/concepts.md",
    conformance: "docs/conformance.md",
    deploying: "docs/deploying.md",
    doubt_queries: "docs/doubt-queries.md",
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
    wallets: "docs/wallets.md",
}

/// Only rustdoc hides a line that starts with `#`. Everywhere else the reader would see it.
#[test]
fn no_example_has_hidden_lines() {
    for (path, page) in PAGES {
        let examples = page.split("```").filter(|block| block.starts_with("rust"));
        for line in examples.flat_map(str::lines) {
            assert_ne!(line.split_whitespace().next(), Some("#"), "{path}: {line}");
        }
    }
}
