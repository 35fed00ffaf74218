//! `lalian history`, and the time line that it draws on a terminal.

use clap::Args;

use super::Context;
use crate::cli::output::table::{Cell, Grid, cells, terminal_width};
use crate::cli::output::{Output, OutputArgs};
use crate::cli::style::{DIM, GOOD, NOTABLE, counted};
use crate::{Day, Result, Rows, Span, Versions};

/// Print one key's versions, oldest first
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian history order_history 1001
  lalian history stock_history north 42 --format json")]
pub struct History {
    /// A pipeline's target
    table: String,
    /// A value for each column of the pipeline's key, in its order
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
}

impl History {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let mut output = Output::open(&self.output)?;
        let versions = context.project()?.history(&self.table, &self.key).await?;
        if versions.spans.is_empty() {
            let key = self.key.join(", ");
            (context.log).info(&format!("{} has no version with the key {key}", self.table));
        }
        if !output.is_glance() {
            return context.print(Rows::of_batch(versions.rows), output).await;
        }
        output.styled(&draw(&versions)?)
    }
}

/// The versions as a table with their changes marked, and below it each one's span:
///
/// ```text
///             2018-01-01    2018-01-04
/// 2018-01-01  ━━━━━━━━━━━━············   2 days
/// 2018-01-03  ············━━━━━━━━━━━━▶  current  status: paid → sent
/// ```
fn draw(versions: &Versions) -> Result<String> {
    let Some(first) = versions.spans.iter().map(|span| span.first).min() else {
        return Ok(String::new());
    };
    let schema = versions.rows.schema();
    let names: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| field.name().clone())
        .collect();
    let mut rows = cells(&versions.rows)?;
    let mut changes = vec![Vec::new(); rows.len()];
    for at in (1..rows.len()).rev() {
        for &column in &versions.attributes {
            let (old, new) = (&rows[at - 1][column], &rows[at][column]);
            if old != new {
                changes[at].push(format!(
                    "{}: {} → {}",
                    names[column],
                    old.text(),
                    new.text()
                ));
                rows[at][column] = new.clone().styled(NOTABLE);
            }
        }
    }
    let mut grid = Grid::new(&names, &schema);
    grid.extend(rows);

    let starts = versions.spans.iter().map(|span| span.first);
    let line = TimeLine {
        first,
        last: starts.fold(versions.known_through, Day::max),
        width: (terminal_width() / 3).clamp(22, 48),
    };
    let mut text = grid.fitted();
    let (last, gap) = (line.last.to_string(), line.width - 10);
    text += &format!("{DIM}{:12}{first}{last:>gap$}{DIM:#}\n", "");
    for (span, changes) in versions.spans.iter().zip(changes) {
        let (arrow, length) = match span.last {
            Some(last) => (' ', counted(days(span.first, last), "day")),
            None => ('▶', "current".to_owned()),
        };
        let [before, during, after] = line.split(span);
        let (before, during, after) = ("·".repeat(before), "━".repeat(during), "·".repeat(after));
        let changes = Cell::new(changes.join("; "));
        let row = format!(
            "{}  {DIM}{before}{DIM:#}{GOOD}{during}{GOOD:#}{DIM}{after}{DIM:#}{GOOD}{arrow}{GOOD:#} \
             {length:>8}  {}",
            span.first,
            changes.text()
        );
        text += row.trim_end();
        text.push('\n');
    }
    Ok(text)
}

/// The days from `first` through `last`; none if `last` is the earlier.
fn days(first: Day, last: Day) -> usize {
    (last.epoch_days() - first.epoch_days() + 1).max(0) as usize
}

/// Days spread over so many characters.
struct TimeLine {
    first: Day,
    last: Day,
    width: usize,
}

impl TimeLine {
    /// The characters before, during and after a span. The shortest still gets one.
    fn split(&self, span: &Span) -> [usize; 3] {
        let scale = |through: Day| {
            self.width * days(self.first, through.min(self.last)) / days(self.first, self.last)
        };
        let from = scale(span.first.previous()).min(self.width - 1);
        let to = scale(span.last.unwrap_or(self.last)).max(from + 1);
        [from, to - from, self.width - to]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_take_their_share_of_the_line() {
        let day = |number| Day::from_epoch_days(number).unwrap();
        let line = TimeLine {
            first: day(0),
            last: day(99),
            width: 20,
        };
        let split = |first, last: Option<i32>| {
            line.split(&Span {
                first: day(first),
                last: last.map(day),
            })
        };
        assert_eq!(split(0, Some(49)), [0, 10, 10]);
        assert_eq!(split(75, None), [15, 5, 0]);
        assert_eq!(split(99, Some(99)), [19, 1, 0]);
        assert_eq!(split(50, Some(49)), [10, 1, 9]);
        assert_eq!(split(50, Some(5000)), [10, 10, 0]);
    }
}
