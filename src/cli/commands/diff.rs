//! `lalian diff`.

use clap::Args;

use super::Context;
use crate::Result;
use crate::cli::output::{Output, OutputArgs};

/// Print the keys that were added, changed or removed between two days
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian diff order_history 2024-03-01 2024-03-04
  lalian diff order_history 20240301 yesterday --format csv")]
pub struct Diff {
    /// A pipeline's target
    table: String,
    /// The day at whose end the comparison starts
    #[arg(value_name = "FROM_DAY")]
    from: String,
    /// The day at whose end it stops
    #[arg(value_name = "TO_DAY")]
    to: String,
    #[command(flatten)]
    output: OutputArgs,
}

impl Diff {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let (from, to) = (context.day(&self.from)?, context.day(&self.to)?);
        let output = Output::open(&self.output)?;
        let project = context.project()?;
        let rows = project.diff(&self.table, from, to).await?;
        context.print(rows, output).await
    }
}
