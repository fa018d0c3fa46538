//! The rules of docs/architecture.md hold.

use std::path::PathBuf;

use crate::harness::project::{files, root};

/// A module may import only those in the rows below its own, so there can be no circle.
const LAYERS: [&[&str]; 12] = [
    &["lib", "main"],
    &["cli"],
    &["web", "worker", "sandbox"],
    &["app"],
    &["views"],
    &["context"],
    &["store", "effects"],
    &["config"],
    &["providers"],
    &["outbound"],
    &["settings", "clock", "crash"],
    &["domain"],
];

/// Each source file with the top-level module that it is in.
fn sources() -> Vec<(String, PathBuf, String)> {
    let src = root().join("src");
    let module_of = |path: &PathBuf| {
        path.strip_prefix(&src)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .replace(".rs", "")
    };
    files(&src, "rs")
        .into_iter()
        .map(|(path, source)| (module_of(&path), path, source))
        .collect()
}

fn depth_of(module: &str) -> usize {
    LAYERS
        .iter()
        .position(|row| row.contains(&module))
        .unwrap_or_else(|| panic!("{module} has no place among the layers"))
}

#[test]
fn imports_point_one_way() {
    for (module, path, source) in sources() {
        for import in source.split("crate::").skip(1).flat_map(first_segments) {
            assert!(
                import == module || depth_of(import) > depth_of(&module),
                "{} imports {import}",
                path.display()
            );
        }
    }
}

#[test]
fn the_database_and_the_web_framework_each_stay_in_their_room() {
    for (module, path, source) in sources() {
        assert!(
            module == "store" || !source.contains("rusqlite"),
            "{}",
            path.display()
        );
        assert!(
            module == "web" || !source.contains("actix_web"),
            "{}",
            path.display()
        );
    }
}

#[test]
fn the_domain_does_no_io_and_reads_no_clock() {
    for (_, path, source) in sources()
        .into_iter()
        .filter(|(module, ..)| module == "domain")
    {
        for io in ["::now()", "std::fs", "std::net", "std::env"] {
            assert!(!source.contains(io), "{} uses {io}", path.display());
        }
    }
}

#[test]
fn no_rule_use_case_or_view_names_a_provider() {
    let neutral = [
        "domain", "app", "views", "context", "store", "worker", "effects",
    ];
    for (_, path, source) in sources()
        .into_iter()
        .filter(|(module, ..)| neutral.contains(&module.as_str()))
    {
        let source = source.to_lowercase();
        assert!(
            !source.contains("btcpay") && !source.contains("stripe"),
            "{}",
            path.display()
        );
    }
}

/// The modules that `a::b` or `{a::b, c::{d, e}}` name at the top.
fn first_segments(text: &str) -> Vec<&str> {
    let name_at = |at: usize| {
        text[at..]
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
    };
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
