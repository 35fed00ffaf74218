//! `lalian explain`.

use clap::Args;

use super::Context;
use crate::cli::output;
use crate::cli::style::STRONG;
use crate::{Explanation, Result};

/// Show the next day's SQL, its plan, and whether it runs incrementally
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian explain
  lalian explain orders --hiveconf lalian.optimize=false")]
pub struct Explain {
    /// Only this pipeline
    pipeline: Option<String>,
}

impl Explain {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let all = context.project()?.explain(self.pipeline.as_deref()).await?;
        output::print(&all.iter().map(section).collect::<Vec<_>>().join("\n"))
    }
}

fn section(explanation: &Explanation) -> String {
    let Explanation {
        pipeline,
        day,
        script,
        text,
    } = explanation;
    let text = text.trim_end();
    format!("{STRONG}{pipeline}: {script} for {day}{STRONG:#}\n\n{text}\n")
}
