//! `lalian check`.

use clap::Args;
use serde_json::json;

use super::Context;
use crate::cli::log::Level;
use crate::cli::style::counted;
use crate::{Error, Project, Result, Severity};

/// Parse and plan every SQL file without reading data
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian check
  lalian check --hivevar region=north")]
pub struct Check {}

impl Check {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let (named, log) = (context.common.project.as_deref(), context.log);
        let findings = Project::check_at(named, &super::here()?, context.options()).await?;
        let (mut errors, mut warnings) = (0, 0);
        for finding in &findings {
            let (level, count) = match finding.severity {
                Severity::Error => (Level::Error, &mut errors),
                Severity::Warning => (Level::Warning, &mut warnings),
            };
            *count += 1;
            log.fault(level, &finding.error);
        }
        log.summarise(json!({ "errors": errors, "warnings": warnings }));
        let mut found = format!("found {}", counted(errors, "error"));
        if warnings > 0 {
            found += &format!(" and {}", counted(warnings, "warning"));
        }
        if errors > 0 {
            return Err(Error::invalid(found));
        }
        log.info(&found);
        Ok(())
    }
}
