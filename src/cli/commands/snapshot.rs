//! `lalian snapshot`.

use clap::Args;

use super::Context;
use crate::Result;
use crate::cli::output::{Output, OutputArgs};

/// Print the rows that were valid at the end of a day
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian snapshot order_history
  lalian snapshot order_history --as-of 2024-03-02 --output orders.xlsx")]
pub struct Snapshot {
    /// A pipeline's target
    table: String,
    /// The day [default: the current rows]
    #[arg(long, value_name = "DAY")]
    as_of: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

impl Snapshot {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let day = context.optional_day(&self.as_of)?;
        let output = Output::open(&self.output)?;
        let project = context.project()?;
        let rows = project.snapshot(&self.table, day).await?;
        context.print(rows, output).await
    }
}
