//! How a history's rows are laid out in files, and what is recorded about each file.
//!
//! Open and closed rows go to different files, so that a later day can link the closed ones unread.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{filter_record_batch, not};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::pipeline::zipper::{INVALID, Moment, OPEN, Zipper, column};
use crate::warehouse::DataFile;
use crate::warehouse::write::{Layout, Noter};

/// What is known of one file's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Note {
    /// A digest of the columns and settings under which the rest was worked out and the rows were audited.
    shape: u64,
    pub rows: u64,
    pub open: u64,
    pub last_start: Moment,
    /// The latest end of a closed row.
    pub last_end: Moment,
    /// The [`Succession`](super::succession::Succession) that gave the whole partition its ends.
    pub rule: Option<u64>,
}

/// Lays out and notes the rows of one write.
#[derive(Debug, Clone)]
pub(super) struct Shelf {
    pub zipper: Arc<Zipper>,
    pub blank: Note,
}

impl Note {
    /// The note of `file`, unless it has none or was made under other settings.
    pub fn of(file: &DataFile, shelf: &Shelf) -> Option<Self> {
        Self::deserialize(file.note.as_deref()?)
            .ok()
            .filter(|note| note.shape == shelf.blank.shape)
    }

    /// Takes in the ends of rows that have none in the note yet.
    pub fn add_ends(&mut self, ends: &[Moment]) {
        self.open += ends.iter().filter(|end| **end == OPEN).count() as u64;
        self.last_end = ends
            .iter()
            .copied()
            .filter(|end| *end != OPEN)
            .fold(self.last_end, Moment::max);
    }

    pub fn to_value(self) -> Value {
        serde_json::json!(self)
    }
}

impl Shelf {
    pub fn new(zipper: &Zipper) -> Self {
        let Zipper {
            key,
            start,
            end,
            open_end,
            end_inclusive,
            ..
        } = zipper;
        let types = zipper
            .table
            .all_columns()
            .map(|column| format!("{} {}", column.name, column.ty));
        let bounds = [start, end]
            .map(|bound| format!("{} {} {}", bound.name, bound.ty, bound.format.pattern()));
        let settings = serde_json::json!([
            key,
            types.collect::<Vec<_>>(),
            bounds,
            open_end.to_string(),
            end_inclusive,
            zipper.table.storage
        ]);
        let shape = xxh3_64(settings.to_string().as_bytes());
        let blank = Note {
            shape,
            rows: 0,
            open: 0,
            last_start: INVALID,
            last_end: INVALID,
            rule: None,
        };
        Self {
            zipper: Arc::new(zipper.clone()),
            blank,
        }
    }

    /// The same, for rows whose ends come from `rule`.
    pub fn with_rule(&self, rule: Option<u64>) -> Self {
        Self {
            zipper: Arc::clone(&self.zipper),
            blank: Note { rule, ..self.blank },
        }
    }

    /// `file` as part of a partition whose ends come from this shelf's rule.
    pub fn take_in(&self, file: DataFile) -> DataFile {
        match Note::of(&file, self).filter(|note| note.rule != self.blank.rule) {
            Some(note) => DataFile {
                note: Some(
                    Note {
                        rule: self.blank.rule,
                        ..note
                    }
                    .to_value()
                    .into(),
                ),
                ..file
            },
            None => file,
        }
    }

    /// The open rows of `batch` and the closed ones.
    pub fn open_and_closed(&self, batch: &RecordBatch) -> Result<[RecordBatch; 2]> {
        let open = self.zipper.open_rows(batch)?;
        Ok([
            filter_record_batch(batch, &open)?,
            filter_record_batch(batch, &not(&open)?)?,
        ])
    }
}

impl Layout for Shelf {
    fn split(&self, batch: &RecordBatch) -> Result<Vec<(u32, RecordBatch)>> {
        Ok((0..)
            .zip(self.open_and_closed(batch)?)
            .filter(|(_, rows)| rows.num_rows() > 0)
            .collect())
    }

    fn noter(&self) -> Box<dyn Noter> {
        Box::new(FileNoter {
            zipper: Arc::clone(&self.zipper),
            note: self.blank,
        })
    }

    #[cfg(feature = "cluster")]
    fn describe(&self) -> Result<Value> {
        super::shipping::describe(self)
    }
}

struct FileNoter {
    zipper: Arc<Zipper>,
    note: Note,
}

impl Noter for FileNoter {
    fn see(&mut self, batch: &RecordBatch) -> Result<()> {
        let Self { zipper, note } = self;
        let starts = zipper.start.moments(column(batch, &zipper.start.name)?)?;
        note.rows += starts.len() as u64;
        note.last_start = starts.into_iter().fold(note.last_start, Moment::max);
        note.add_ends(&zipper.ends(column(batch, &zipper.end.name)?)?);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Value {
        self.note.to_value()
    }
}
