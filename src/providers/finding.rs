//! One result of checking the set-up.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Ok,
    Warning,
    Fault,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub finding: String,
    #[serde(rename = "mend")]
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(finding: impl Into<String>) -> Self {
        Self {
            severity: Severity::Ok,
            finding: finding.into(),
            fix: None,
        }
    }

    pub fn warning(finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            finding: finding.into(),
            fix: Some(fix.into()),
        }
    }

    pub fn fault(finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity: Severity::Fault,
            ..Self::warning(finding, fix)
        }
    }
}
