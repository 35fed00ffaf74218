//! One statement's text with its variables filled in, and the way back to what was written.

use std::ops::Range;
use std::sync::Arc;

use super::variables::Expansion;
use crate::error::{Place, Source};

/// The text that the lexer reads. Every stretch of it has a [`Place`] in the script.
pub(super) struct Text {
    source: Arc<Source>,
    /// Where the statement starts in the script.
    offset: usize,
    expansion: Expansion,
}

impl Text {
    pub fn new(source: Arc<Source>, offset: usize, expansion: Expansion) -> Self {
        Self {
            source,
            offset,
            expansion,
        }
    }

    /// A whole source, in which no variable is filled in.
    pub fn verbatim(source: Source) -> Self {
        let expansion = Expansion {
            text: source.text.clone(),
            substitutions: Vec::new(),
        };
        Self::new(Arc::new(source), 0, expansion)
    }

    pub fn sql(&self) -> &str {
        &self.expansion.text
    }

    /// Where these bytes of [`Self::sql`] were written. Any part of a value maps to its whole `${..}`.
    pub fn place(&self, range: Range<usize>) -> Place {
        let all = &self.expansion.substitutions;
        let start = match all[..all.partition_point(|s| s.expanded.start <= range.start)].last() {
            Some(s) if range.start < s.expanded.end => s.original.start,
            Some(s) => s.original.end + (range.start - s.expanded.end),
            None => range.start,
        };
        let end = match all[..all.partition_point(|s| s.expanded.start < range.end)].last() {
            Some(s) => s.original.end + range.end.saturating_sub(s.expanded.end),
            None => range.end,
        };
        Place {
            source: Arc::clone(&self.source),
            range: self.offset + start..self.offset + end.max(start),
        }
    }
}
