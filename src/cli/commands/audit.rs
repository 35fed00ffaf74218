//! `lalian audit`.

use clap::Args;
use serde_json::json;

use super::Context;
use crate::cli::log::Level;
use crate::cli::style::counted;
use crate::{AuditReport, Error, Result};

/// Run all audits over the whole published table, whoever wrote it
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian audit
  lalian audit orders --log-format json")]
pub struct Audit {
    /// Only this pipeline
    pipeline: Option<String>,
}

impl Audit {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let reports = context.project()?.audit(self.pipeline.as_deref()).await?;
        let mut failed = 0;
        for AuditReport {
            pipeline,
            day,
            failures,
        } in &reports
        {
            for failure in failures {
                context.log.fault(Level::Error, failure);
            }
            failed += failures.len();
            if failures.is_empty() {
                let through = day.map_or_else(String::new, |day| format!(" through {day}"));
                let message = format!("{pipeline}: all audits passed{through}");
                let facts = json!({ "event": "audited", "pipeline": pipeline, "day": day });
                context.log.event(Level::Info, &message, facts);
            }
        }
        context.log.summarise(json!({ "audits_failed": failed }));
        match failed {
            0 => Ok(()),
            _ => Err(Error::Audit(format!("{} failed", counted(failed, "audit")))),
        }
    }
}
