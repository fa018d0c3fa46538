//! The files of the project itself.

use std::path::{Path, PathBuf};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn files(dir: &Path, extension: &str) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => files(&path, extension),
        Some(own) if own == extension => {
            vec![(path.clone(), std::fs::read_to_string(path).unwrap())]
        }
        _ => Vec::new(),
    };
    dir.read_dir()
        .unwrap()
        .flat_map(|entry| read(entry.unwrap().path()))
        .collect()
}

/// The first TOML block in a page of the manual that has this table.
pub fn sample(page: &str, table: &str) -> String {
    let page = std::fs::read_to_string(root().join(page)).unwrap();
    let mut blocks = page
        .split("```")
        .filter_map(|block| block.strip_prefix("toml"));
    blocks
        .find(|block| block.contains(&format!("[{table}]")))
        .unwrap()
        .to_owned()
}
