//! Rows in aligned columns.
//!
//! Widths are those that a terminal shows, so Chinese text lines up. Control characters in a
//! value are spelt out: data can neither break a line nor send a command to the terminal.

use std::borrow::Cow;
use std::fmt::Write;

use anstyle::Style;
use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::sink::Sink;
use super::{filled, groups, in_parallel};
use crate::cli::style::{DIM, STRONG, counted};
use crate::error::Result;
use crate::types::text::Printer;

/// The rows of a long result that a glance shows.
const GLANCE_ROWS: usize = 100;
/// The rows of a long table that are measured together.
const PAGE_ROWS: usize = 4096;
/// A column is hidden rather than cut to less than this.
const NARROWEST: usize = 10;
/// What a column takes beyond its text: a rule and two spaces.
const FRAME: usize = 3;

/// One value, as it is shown.
#[derive(Debug, Clone, PartialEq)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn new(text: impl Into<String>) -> Self {
        let mut text = text.into();
        if text.contains(char::is_control) {
            let spell = |c: char| match c.is_control() {
                true => c.escape_debug().to_string(),
                false => c.to_string(),
            };
            text = text.chars().map(spell).collect();
        }
        let style = Style::new();
        Self { text, style }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    #[must_use]
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn width(&self) -> usize {
        match self.text.is_ascii() {
            true => self.text.len(),
            false => self.text.width(),
        }
    }

    /// The text within `width`, and the room that it leaves.
    fn cut(&self, width: usize) -> (Cow<'_, str>, usize) {
        if let Some(room) = width.checked_sub(self.width()) {
            return (Cow::Borrowed(&self.text), room);
        }
        let mut used = 1;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= width
        };
        let text: String = self.text.chars().take_while(fits).chain(['…']).collect();
        let room = width.saturating_sub(text.width());
        (Cow::Owned(text), room)
    }
}

/// The rows of a batch.
pub fn cells(batch: &RecordBatch) -> Result<Vec<Vec<Cell>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    let mut text = Vec::new();
    for array in batch.columns() {
        let (nulls, printer) = (array.logical_nulls(), Printer::new(array)?);
        for (at, row) in rows.iter_mut().enumerate() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(at)) {
                row.push(Cell::new("NULL").styled(DIM));
            } else {
                text.clear();
                printer.write(at, &mut text);
                row.push(Cell::new(String::from_utf8_lossy(&text)));
            }
        }
    }
    Ok(rows)
}

/// A table that is held in memory to be measured and drawn.
#[derive(Clone)]
pub struct Grid {
    header: Vec<Cell>,
    right_aligned: Vec<bool>,
    rows: Vec<Vec<Cell>>,
}

impl Grid {
    /// A table whose numeric columns are aligned to the right.
    pub fn new(names: &[String], schema: &Schema) -> Self {
        let mut grid = Self {
            header: Vec::new(),
            right_aligned: Vec::new(),
            rows: Vec::new(),
        };
        for (name, field) in names.iter().zip(schema.fields()) {
            grid.add_column(name, field.data_type().is_numeric());
        }
        grid
    }

    pub fn add_column(&mut self, name: &str, right_aligned: bool) {
        self.header.push(Cell::new(name).styled(STRONG));
        self.right_aligned.push(right_aligned);
    }

    pub fn extend(&mut self, rows: Vec<Vec<Cell>>) {
        self.rows.extend(rows);
    }

    /// The width of each column's widest cell.
    pub fn widths(&self) -> Vec<usize> {
        let mut widths: Vec<_> = self.header.iter().map(Cell::width).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        widths
    }

    /// The table within the terminal's width, with a note if something had to be left out.
    pub fn fitted(&self) -> String {
        let whole = self.widths();
        let widths = fit(whole.clone(), terminal_width());
        let mut out = self.head(&widths, true) + &self.body(&widths, true);
        out += &rule(&widths, ['└', '┴', '┘']);
        let lost = match whole.len() - widths.len() {
            0 if widths == whole => return out,
            0 => "Long values are cut".to_owned(),
            hidden => format!("{} not shown", counted(hidden, "column")),
        };
        out + &format!("{DIM}{lost}; --format table shows all.{DIM:#}\n")
    }

    fn head(&self, widths: &[usize], styled: bool) -> String {
        let mut out = rule(widths, ['┌', '┬', '┐']);
        self.line(&self.header, widths, styled, &mut out);
        out + &rule(widths, ['├', '┼', '┤'])
    }

    fn body(&self, widths: &[usize], styled: bool) -> String {
        let mut out = String::new();
        for row in &self.rows {
            self.line(row, widths, styled, &mut out);
        }
        out
    }

    fn line(&self, row: &[Cell], widths: &[usize], styled: bool, out: &mut String) {
        for ((cell, width), right) in row.iter().zip(widths).zip(&self.right_aligned) {
            let (text, room) = cell.cut(*width);
            let (before, after) = if *right { (room, 0) } else { (0, room) };
            out.push('│');
            out.extend(std::iter::repeat_n(' ', before + 1));
            match cell.style {
                style if styled => drop(write!(out, "{style}{text}{style:#}")),
                _ => out.push_str(&text),
            }
            out.extend(std::iter::repeat_n(' ', after + 1));
        }
        out.push_str("│\n");
    }
}

fn rule(widths: &[usize], [left, joint, right]: [char; 3]) -> String {
    let spans: Vec<_> = widths.iter().map(|width| "─".repeat(width + 2)).collect();
    format!("{left}{}{right}\n", spans.join(&joint.to_string()))
}

/// The columns of the terminal on standard output; any number, if it does not tell.
pub fn terminal_width() -> usize {
    match rustix::termios::tcgetwinsize(std::io::stdout()) {
        Ok(size) if size.ws_col > 0 => size.ws_col.into(),
        _ => usize::MAX,
    }
}

/// The room that columns of these widths take with their frame.
pub fn framed(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + widths.len() * FRAME + 1
}

/// Narrows the widest columns until all fit in `room`, leaving out the last ones if need be.
fn fit(mut widths: Vec<usize>, room: usize) -> Vec<usize> {
    let capped =
        |widths: &[usize], cap: usize| widths.iter().map(|w| cap.min(*w)).collect::<Vec<_>>();
    while widths.len() > 1 && framed(&capped(&widths, NARROWEST)) > room {
        widths.pop();
    }
    let widest = widths.iter().copied().max().unwrap_or(0).min(room);
    let mut caps = (NARROWEST..=widest).rev();
    let cap = caps.find(|cap| framed(&capped(&widths, *cap)) <= room);
    capped(&widths, cap.unwrap_or(NARROWEST))
}

/// Shows the first rows of a result on a terminal, and counts the rest.
pub async fn glance(
    names: &[String],
    batches: SendableRecordBatchStream,
    sink: &mut Sink,
) -> Result<usize> {
    let mut grid = Grid::new(names, &batches.schema());
    let mut total = 0;
    let mut batches = filled(batches);
    while let Some(batch) = batches.try_next().await? {
        let wanted = GLANCE_ROWS.saturating_sub(total).min(batch.num_rows());
        grid.extend(cells(&batch.slice(0, wanted))?);
        total += batch.num_rows();
    }
    let mut text = grid.fitted();
    if total > GLANCE_ROWS {
        let all = counted(total, "row");
        text +=
            &format!("{DIM}The first {GLANCE_ROWS} of {all}; --format table shows all.{DIM:#}\n");
    }
    sink.put_styled(&text)?;
    Ok(total)
}

/// Writes every row. Where a later page needs wider columns, a new table starts.
pub async fn write(
    names: &[String],
    batches: SendableRecordBatchStream,
    sink: &mut Sink,
) -> Result<usize> {
    let empty = Grid::new(names, &batches.schema());
    let template = empty.clone();
    let pages = in_parallel(groups(batches, PAGE_ROWS), move |page| {
        let mut grid = template.clone();
        for batch in &page {
            grid.extend(cells(batch)?);
        }
        Ok((grid.widths(), grid))
    });
    let mut widest = empty.widths();
    let pages = pages.map_ok(|(needed, grid)| {
        widest = widest.iter().zip(needed).map(|(a, b)| b.max(*a)).collect();
        (widest.clone(), grid)
    });
    let mut pages = in_parallel(pages, |(widths, grid)| {
        Ok((grid.rows.len(), grid.body(&widths, false), widths))
    });

    let mut total = 0;
    let mut drawn: Option<Vec<usize>> = None;
    while !sink.is_closed()
        && let Some((rows, body, widths)) = pages.try_next().await?
    {
        if drawn.as_ref() != Some(&widths) {
            if let Some(old) = &drawn {
                sink.put(rule(old, ['└', '┴', '┘']).as_bytes())?;
            }
            sink.put(empty.head(&widths, false).as_bytes())?;
            drawn = Some(widths);
        }
        sink.put(body.as_bytes())?;
        total += rows;
    }
    if drawn.is_none() {
        sink.put(empty.head(&empty.widths(), false).as_bytes())?;
    }
    let widths = drawn.unwrap_or_else(|| empty.widths());
    sink.put(rule(&widths, ['└', '┴', '┘']).as_bytes())?;
    Ok(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_never_splits_a_wide_character() {
        let cell = Cell::new("订单已经支付");
        assert_eq!(cell.cut(12), ("订单已经支付".into(), 0));
        assert_eq!(cell.cut(7), ("订单已…".into(), 0));
        assert_eq!(cell.cut(6), ("订单…".into(), 1));
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(Cell::new("a\n\x1b[2J").text(), r"a\n\u{1b}[2J");
    }

    #[test]
    fn the_widest_columns_give_way_first_and_the_last_are_hidden() {
        assert_eq!(fit(vec![4, 30], 80), [4, 30]);
        assert_eq!(fit(vec![4, 50, 60], 80), [4, 33, 33]);
        assert_eq!(fit(vec![20; 9], 40), [10, 10, 10]);
    }
}
