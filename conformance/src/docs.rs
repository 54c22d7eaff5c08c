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
    architecture: "ARCHITECTURE.md",
    changelog: "CHANGELOG.md",
    contributing: "CONTRIBUTING.md",
    readme: "README.md",
    cli: "docs/cli.md",
    concepts: "docs/concepts.md",
    conformance: "docs/conformance.md",
    deploying: "docs/deploying.md",
    doubt_queries: "docs/doubt-queries.md",
    embedding: "docs/embedding.md",
    from_javascript: "docs/from-javascript.md",
    limits: "docs/limits.md",
    links: "docs/links.md",
    metering: "docs/metering.md",
    money: "docs/money.md",
    payouts: "docs/payouts.md",
    performance: "docs/performance.md",
    receiving: "docs/receiving.md",
    security: "docs/security.md",
    sending: "docs/sending.md",
    simulation: "docs/simulation.md",
    stress: "docs/stress.md",
    tutorial: "docs/tutorial.md",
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

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let anchor = |line: &str| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(heading.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
    };
    for (path, page) in PAGES {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let from = root.join(path);
            let target = if file.is_empty() { from } else { from.with_file_name(file) };
            assert!(target.exists(), "{path}: {link}");
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                assert!(text.lines().filter_map(anchor).any(|it| it == heading), "{path}: {link}");
            }
        }
    }
}
