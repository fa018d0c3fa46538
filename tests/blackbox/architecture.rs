//! The rules of docs/architecture.md hold.

use crate::harness::project::{files, root};

#[test]
fn imports_point_one_way() {
    let base = ["domain", "config", "outbound", "crash"];
    let layers: [(&str, &[&str]); 12] = [
        ("cli", &["web", "worker", "sandbox", "service"]),
        ("web", &["service"]),
        ("worker", &["service"]),
        // A stand-in for a provider shares its API version and currency table.
        ("sandbox", &["service", "providers"]),
        ("service", &["store", "providers", "effects"]),
        // A refund is an effect that a provider carries out.
        ("effects", &["providers"]),
        ("providers", &[]),
        ("store", &[]),
        ("outbound", &[]),
        ("config", &[]),
        ("crash", &[]),
        ("domain", &[]),
    ];
    for (path, source) in files(&root().join("src"), "rs") {
        let module = path
            .strip_prefix(root().join("src"))
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        let Some((_, below)) = layers.iter().find(|(name, _)| *name == module) else {
            assert!(["lib", "main"].contains(&module), "{module} has no place among the layers");
            continue;
        };
        for import in source.split("crate::").skip(1).flat_map(first_segments) {
            let is_allowed =
                import == module || (module != "domain" && (base.contains(&import) || below.contains(&import)));
            assert!(is_allowed, "{} imports {import}", path.display());
        }
        assert!(module == "store" || !source.contains("rusqlite"), "{}", path.display());
        assert!(module == "web" || !source.contains("actix_web"), "{}", path.display());
        assert!(
            module != "domain" || ["::now()", "std::fs", "std::net", "std::env"].iter().all(|io| !source.contains(io)),
            "{}",
            path.display()
        );
    }
}

/// The modules that `a::b` or `{a::b, c::{d, e}}` name at the top.
fn first_segments(text: &str) -> Vec<&str> {
    let name_at = |at: usize| text[at..].trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
    let (mut names, mut depth) = (vec![name_at(0)], 0);
    for (at, c) in text.char_indices().take_while(|_| text.starts_with('{')) {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (c, depth) {
            (_, 0) => break,
            ('{' | ',', 1) => names.push(name_at(at + 1)),
            _ => {}
        }
    }
    names.into_iter().filter(|name| !name.is_empty()).collect()
}
