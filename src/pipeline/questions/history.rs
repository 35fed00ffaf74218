//! The versions of one key.

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ident, lit};

use super::Subject;
use crate::error::{Error, Result};
use crate::pipeline::Project;
use crate::pipeline::zipper::{Moment, OPEN};
use crate::types::text::{MICROS_PER_DAY, Printer};
use crate::types::{Day, type_name};

/// The versions of one key, oldest first.
#[derive(Debug, Clone)]
pub struct Versions {
    /// A row for each version, with the columns of `SELECT *`.
    pub rows: RecordBatch,
    /// When each was valid.
    pub spans: Vec<Span>,
    /// The positions of the columns that describe a version, as opposed to naming or dating it.
    pub attributes: Vec<usize>,
    /// The last day that was built.
    pub known_through: Day,
}

/// The days on which a version was valid, whichever way its table spells an end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The first of them.
    pub first: Day,
    /// The last of them, unless the version is current.
    pub last: Option<Day>,
}

impl Project {
    /// The versions in `table` of one key, which has a value for each of the pipeline's key columns.
    pub async fn history(&self, table: &str, key: &[impl AsRef<str>]) -> Result<Versions> {
        let subject = self.subject(table)?;
        let plan = subject.versions(subject.has_key(key)?)?.build()?;
        let rows = subject.answer(plan).await?;
        let schema = rows.batches.schema();
        subject.in_order_of_time(&concat_batches(&schema, &rows.collect().await?)?)
    }
}

impl Subject {
    fn has_key(&self, typed: &[impl AsRef<str>]) -> Result<Expr> {
        let (table, key) = (&self.zipper.table, &self.zipper.key);
        if typed.len() != key.len() {
            return Err(Error::Usage(format!(
                "the key of {} is ({}); give one value for each column, not {}",
                table.name,
                key.join(", "),
                typed.len()
            )));
        }
        let schema = table.schema();
        key.iter()
            .zip(typed)
            .try_fold(lit(true), |all, (name, text)| {
                let (text, ty) = (text.as_ref(), schema.field_with_name(name)?.data_type());
                let value = ScalarValue::try_from_string(text.to_owned(), ty).map_err(|_| {
                    Error::Usage(format!(
                        "`{text}` is no value of {name}, which is {}",
                        type_name(ty)
                    ))
                })?;
                Ok(all.and(ident(name).eq(lit(value))))
            })
    }

    fn in_order_of_time(&self, rows: &RecordBatch) -> Result<Versions> {
        let zipper = &self.zipper;
        let starts = zipper.start.moments(&rows[zipper.start.name.as_str()])?;
        let end_column = &rows[zipper.end.name.as_str()];
        let ends = zipper.ends(end_column)?;
        let mut order: Vec<_> = (0..rows.num_rows()).collect();
        order.sort_by_key(|&row| (starts[row], ends[row]));

        // Audits leave no start or end that is not a day; others' edits may, and are still shown.
        let day = |moment: Moment| {
            let days = i32::try_from(moment.div_euclid(MICROS_PER_DAY)).ok();
            days.and_then(Day::from_epoch_days).unwrap_or(self.last)
        };
        let excluded = Moment::from(!zipper.end_inclusive);
        let span = |&row: &usize| Span {
            first: day(starts[row]),
            last: (ends[row] != OPEN).then(|| day(ends[row].saturating_sub(excluded))),
        };

        let (end, mut attributes) = (Printer::new(end_column)?, Vec::new());
        for (position, column) in self.attributes() {
            let values = Printer::new(rows.column(position))?;
            let is_own = |&row: &usize| values.text(row) != end.text(row);
            if !self.may_copy_end(column) || order.iter().any(is_own) {
                attributes.push(position);
            }
        }
        let positions = UInt64Array::from_iter_values(order.iter().map(|&row| row as u64));
        Ok(Versions {
            rows: take_record_batch(rows, &positions)?,
            spans: order.iter().map(span).collect(),
            attributes,
            known_through: self.last,
        })
    }
}
