//! What a run tells its caller while it works.
//!
//! An [`Event`] prints as one line for a person and serialises as one flat object for a log.

use std::fmt;

use serde::Serialize;

use crate::types::Day;

/// Something that happened in one pipeline.
#[derive(Debug, Clone, Serialize)]
pub struct Event {
    /// The pipeline's name.
    pub pipeline: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    /// The days that will be built, in order; the length of a progress bar.
    Planned {
        /// Empty if nothing is due.
        days: Vec<Day>,
    },
    /// Days that were built before are built again, and published together.
    Rebuilding {
        /// The first of them.
        from: Day,
        /// The last of them.
        through: Day,
        /// Why.
        reason: String,
    },
    /// A day's statements have begun.
    Started {
        /// The day.
        day: Day,
    },
    /// A day has run and passed its audits. It is not yet published.
    Built {
        /// The day.
        day: Day,
        /// Versions that the day added.
        opened: u64,
        /// Versions that the day ended.
        closed: u64,
        /// How long it took.
        seconds: f64,
    },
    /// Built days have been committed. A dry run never says this.
    Published {
        /// One day, or all those of a rebuild.
        days: Vec<Day>,
    },
    /// The target has passed its audits and counts as built.
    Adopted {
        /// The day through which it is built.
        day: Day,
    },
    /// What is unusual about a day has been recorded as intended.
    Accepted {
        /// The day.
        day: Day,
    },
    /// Something that is worth a look but stops nothing.
    Warning {
        /// What it is.
        message: String,
    },
    /// The pipeline stopped, and the run returns a graver error or an earlier one instead.
    Stopped {
        /// The error's text.
        message: String,
    },
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.pipeline)?;
        match &self.kind {
            EventKind::Planned { days } if days.is_empty() => f.write_str("no day to build"),
            EventKind::Planned { days } => write!(f, "building {}", Spans(days)),
            EventKind::Rebuilding {
                from,
                through,
                reason,
            } if from == through => {
                write!(f, "rebuilding {from}, because {reason}")
            }
            EventKind::Rebuilding {
                from,
                through,
                reason,
            } => {
                write!(f, "rebuilding {from} to {through}, because {reason}")
            }
            EventKind::Started { day } => write!(f, "started {day}"),
            EventKind::Built {
                day,
                opened,
                closed,
                seconds,
            } => write!(
                f,
                "built {day} in {seconds:.2} s; versions opened: {opened}, closed: {closed}"
            ),
            EventKind::Published { days } => write!(f, "published {}", Spans(days)),
            EventKind::Adopted { day } => write!(f, "adopted as built through {day}"),
            EventKind::Accepted { day } => write!(f, "accepted {day}"),
            EventKind::Warning { message } | EventKind::Stopped { message } => f.write_str(message),
        }
    }
}

/// Prints days, which are in order, as runs: `2018-01-01 to 2018-01-03, 2018-01-07`.
#[derive(Debug, Clone, Copy)]
pub struct Spans<'a>(pub &'a [Day]);

impl fmt::Display for Spans<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 6;
        let mut runs = self.0.chunk_by(|day, following| day.next() == *following);
        for (index, run) in runs.by_ref().take(SHOWN).enumerate() {
            if index > 0 {
                f.write_str(", ")?;
            }
            match run {
                [first, .., last] => write!(f, "{first} to {last}")?,
                _ => write!(f, "{}", run[0])?,
            }
        }
        match runs.map(<[Day]>::len).sum() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
