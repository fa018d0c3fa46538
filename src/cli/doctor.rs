//! `doctor`.

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::{Context, output::while_showing};
use crate::{
    app::doctor::{Finding, Severity, examine},
    domain::text::count,
};

pub fn describe(finding: &Finding) -> String {
    let mark = match finding.severity {
        Severity::Ok => "ok     ",
        Severity::Warning => "warning",
        Severity::Fault => "FAULT  ",
    };
    let fix = finding
        .fix
        .as_ref()
        .map(|fix| format!("\n           fix: {fix}"))
        .unwrap_or_default();
    format!("  {mark}  {}{fix}", finding.finding)
}

pub fn run(context: &Context) -> Result<()> {
    let app = context.open()?;
    let report: IndexMap<String, Vec<Finding>> = while_showing("Checking", || examine(&app))?
        .into_iter()
        .collect();
    context.out.either(&report, |report| {
        let lines = report.iter().flat_map(|(part, findings)| {
            [part.clone()]
                .into_iter()
                .chain(findings.iter().map(describe))
        });
        lines.collect::<Vec<_>>().join("\n")
    })?;
    let faults = report
        .values()
        .flatten()
        .filter(|finding| finding.severity == Severity::Fault)
        .count();
    ensure!(faults == 0, "found {}", count(faults, "fault"));
    Ok(())
}
