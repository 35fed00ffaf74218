//! `lalian status`.

use std::sync::Arc;

use bytesize::ByteSize;
use clap::Args;
use datafusion::arrow::array::{
    ArrayRef, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder,
};
use indicatif::HumanCount;

use super::Context;
use crate::cli::output::{self, Output, OutputArgs};
use crate::cli::style::{NOTABLE, STRONG};
use crate::pipeline::Spans;
use crate::{Day, Result, Rows};

/// Show the days that are built, due, missing and changed; rows and bytes
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian status
  lalian status orders --format json")]
pub struct Status {
    /// Only this pipeline
    pipeline: Option<String>,
    #[command(flatten)]
    output: OutputArgs,
}

type Days = fn(&crate::Status) -> &[Day];

/// Each list of days, with what it means where its name does not tell.
const LISTS: [(&str, &str, Days); 7] = [
    ("built", "", |status| &status.built),
    ("due", "", |status| &status.due),
    ("missing", " (a source lacks them)", |status| {
        &status.missing
    }),
    ("changed", " (since they were built)", |status| {
        &status.changed
    }),
    (
        "expired",
        " (source files are gone; history stays)",
        |status| &status.expired,
    ),
    ("accepted", "", |status| &status.accepted),
    ("kept", " (a rebuild can start after them)", |status| {
        &status.kept
    }),
];

impl Status {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let all = context.project()?.status(self.pipeline.as_deref()).await?;
        if self.output.is_default() {
            let reports: Vec<_> = all.iter().map(report).collect();
            return output::print(&reports.join("\n"));
        }
        context
            .print(rows(&all)?, Output::open(&self.output)?)
            .await
    }
}

fn report(status: &crate::Status) -> String {
    let mut text = format!("{STRONG}{}{STRONG:#}\n", status.pipeline);
    let mut line = |label: &str, value: String| text += &format!("  {label:<9} {value}\n");
    line("target", status.target.to_string());
    for (label, meaning, days) in LISTS {
        match days(status) {
            [] if matches!(label, "built" | "due") => line(label, "none".into()),
            [] => {}
            days => line(label, format!("{}{meaning}", Spans(days))),
        }
    }
    if let Some(day) = status.adopted {
        line("adopted", format!("through {day}"));
    }
    if let Some(rows) = status.rows {
        line("rows", HumanCount(rows).to_string());
    }
    line("size", ByteSize(status.bytes).to_string());
    if let Some(stop) = &status.stop {
        line("stops", format!("{NOTABLE}{stop}{NOTABLE:#}"));
    }
    text
}

/// One row for each pipeline.
fn rows(all: &[crate::Status]) -> Result<Rows> {
    let text = |value: fn(&crate::Status) -> Option<String>| -> ArrayRef {
        Arc::new(all.iter().map(value).collect::<StringArray>())
    };
    let number = |value: fn(&crate::Status) -> Option<u64>| -> ArrayRef {
        let numbers = all.iter().map(|status| value(status)?.try_into().ok());
        Arc::new(numbers.collect::<Int64Array>())
    };
    let mut columns = vec![
        ("pipeline", text(|status| Some(status.pipeline.clone()))),
        ("target", text(|status| Some(status.target.to_string()))),
    ];
    for (label, _, days) in LISTS {
        let mut lists = ListBuilder::new(StringBuilder::new());
        for status in all {
            lists.append_value(days(status).iter().map(|day| Some(day.to_string())));
        }
        columns.push((label, Arc::new(lists.finish())));
    }
    columns.extend([
        ("adopted", text(|status| Some(status.adopted?.to_string()))),
        ("rows", number(|status| status.rows)),
        ("bytes", number(|status| Some(status.bytes))),
        ("stop", text(|status| status.stop.clone())),
    ]);
    Ok(Rows::of_batch(RecordBatch::try_from_iter(columns)?))
}
