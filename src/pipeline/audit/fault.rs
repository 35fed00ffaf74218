//! The kinds of fault that the audits find, and what to tell the user about each.

use crate::pipeline::zipper::Zipper;
use crate::types::Day;

/// A way in which a history can be wrong. Of two that come together, the earlier is the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    NullKey,
    InvalidStart,
    InvalidEnd,
    Duplicate,
    Reversed,
    TwoOpen,
    Overlap,
    Vanished,
    /// Current keys ended with no successor. Up to `max_deleted` of them may.
    Deleted,
    NoneOpen,
}

impl Fault {
    /// Whether the rows to show are those from before the day.
    pub fn is_of_earlier_rows(self) -> bool {
        matches!(self, Self::Vanished | Self::Deleted)
    }

    /// What `count` of these mean where there were `current` keys, and their likely cause.
    pub fn describe(self, count: u64, current: u64, zipper: &Zipper, day: Day) -> (String, String) {
        let (key, start, end) = (zipper.key.join(", "), &zipper.start.name, &zipper.end.name);
        let format = zipper.start.format.pattern();
        let open = match zipper.open_end.is_null() {
            true => "NULL, as lalian.toml has no open_end".to_owned(),
            false => format!("{}, the open_end of lalian.toml", zipper.open_end),
        };
        let some =
            |one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
        let rows = some("row has", "rows have");
        match self {
            Self::NullKey => (
                format!("{rows} NULL in the key ({key})"),
                "Correct the source row, or filter it out in the SQL, and run again.".to_owned(),
            ),
            Self::InvalidStart => (
                format!("{rows} a {start} that is no day"),
                format!("The SQL has to write days as {format}, the day_format of lalian.toml."),
            ),
            Self::InvalidEnd => (
                format!("{rows} an end ({end}) that is neither a day nor open"),
                format!("The SQL has to write days as {format}, and end current rows with {open}."),
            ),
            Self::Duplicate => (
                format!("{} the key ({key}) and the {start} of another", some("row of the history has", "rows of the history have")),
                "A source day probably holds that key twice, in one file or in two: correct the source, \
                 or choose one row for each key in the SQL, and run again. In a table that another \
                 program kept, its job may have run twice for one day."
                    .to_owned(),
            ),
            Self::Reversed => (
                format!("{} before the start", some("version ends", "versions end")),
                "A source row may be older than the history of its key, or the SQL may close rows that it has just opened."
                    .to_owned(),
            ),
            Self::TwoOpen => (
                format!("{} open beside a later one of the same key ({key})", some("version is", "versions are")),
                "The SQL adds a version without ending the one before, or `key` lacks a column.".to_owned(),
            ),
            Self::Overlap => (
                format!("{} the next of the same key ({key})", some("version overlaps", "versions overlap")),
                "If a version's end is meant to equal the next one's start, set end_inclusive = false; \
                 otherwise look at how the SQL works out ends."
                    .to_owned(),
            ),
            Self::Vanished => (
                format!("{} of the day before would vanish", some("version", "versions")),
                format!(
                    "The SQL probably leaves out the earlier history, or part of it. If that is intended, \
                     use `lalian run --accept {day}` once, or set allow_purge = true."
                ),
            ),
            Self::Deleted => (
                format!(
                    "{count} of {current} current keys would end with no successor, which is more than max_deleted = {}",
                    zipper.max_deleted
                ),
                format!(
                    "The export may be empty or cut short: replace it and run again. If the keys are \
                     really gone, use `lalian run --accept {day}`."
                ),
            ),
            Self::NoneOpen => (
                "no row is open".to_owned(),
                format!("A row is open if its {end} is {open}. Make open_end the value that the SQL writes."),
            ),
        }
    }
}
