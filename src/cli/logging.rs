//! The log, on standard error.

use std::io::Write;

use log::LevelFilter;

/// Only the server logs by default; other commands print their results.
pub fn start(is_server: bool) {
    let mut logger = env_logger::Builder::new();
    logger.filter_level(LevelFilter::Error).filter_module(
        "paidonce",
        if is_server {
            LevelFilter::Info
        } else {
            LevelFilter::Off
        },
    );
    logger.parse_default_env();
    // These would log addresses, which can hold tokens, and whatever a stranger sends.
    for module in ["ureq", "ureq_proto", "rustls", "actix_http"] {
        logger.filter_module(module, LevelFilter::Off);
    }
    logger.format(|out, record| {
        let style = out.default_level_style(record.level());
        let prefix = format!("{} {style}{:5}{style:#}", out.timestamp(), record.level());
        record
            .args()
            .to_string()
            .lines()
            .try_for_each(|line| writeln!(out, "{prefix} {line}"))
    });
    logger.init();
}
