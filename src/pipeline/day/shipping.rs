//! A [`Shelf`] on its way to an executor, which lays out and notes its files as the client would.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::note::{Note, Shelf};
use crate::error::Result;
use crate::pipeline::zipper::{Bound, Zipper};
use crate::types::{DayFormat, Parcel};
use crate::warehouse::Table;
use crate::warehouse::write::Layout;

#[derive(Serialize, Deserialize)]
struct Facts {
    table: Arc<Table>,
    key: Vec<String>,
    /// The name and the day format of the start, and of the end.
    bounds: [(String, String); 2],
    open_end: Option<String>,
    end_inclusive: bool,
    day_partition: Option<String>,
    max_deleted: f64,
    allow_purge: bool,
    blank: Note,
}

pub(super) fn describe(shelf: &Shelf) -> Result<Value> {
    let zipper = Zipper::clone(&shelf.zipper);
    let open_end = zipper.open_end.cast_to(&DataType::Utf8)?;
    let facts = Facts {
        table: zipper.table,
        key: zipper.key,
        bounds: [zipper.start, zipper.end].map(|it| (it.name, it.format.pattern().to_owned())),
        open_end: open_end.try_as_str().flatten().map(str::to_owned),
        end_inclusive: zipper.end_inclusive,
        day_partition: zipper.day_partition,
        max_deleted: zipper.max_deleted,
        allow_purge: zipper.allow_purge,
        blank: shelf.blank,
    };
    serde_json::to_value(facts).map_err(Parcel::damaged)
}

/// The layout of a history's files, from its [description](Layout::describe).
pub fn revive_layout(description: &Value) -> Result<Arc<dyn Layout>> {
    let facts = Facts::deserialize(description).map_err(Parcel::damaged)?;
    let schema = facts.table.schema();
    let [start, end] = facts.bounds.map(|(name, pattern)| -> Result<_> {
        Ok(Bound {
            ty: schema.field_with_name(&name)?.data_type().clone(),
            format: DayFormat::new(&pattern)?,
            name,
        })
    });
    let (start, end) = (start?, end?);
    let zipper = Arc::new(Zipper {
        table: facts.table,
        key: facts.key,
        open_end: ScalarValue::Utf8(facts.open_end).cast_to(&end.ty)?,
        start,
        end,
        end_inclusive: facts.end_inclusive,
        day_partition: facts.day_partition,
        max_deleted: facts.max_deleted,
        allow_purge: facts.allow_purge,
    });
    let blank = facts.blank;
    Ok(Arc::new(Shelf { zipper, blank }))
}
