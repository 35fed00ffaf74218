//! The state of each source day: there, changed, expired, missing or accepted.
//!
//! It follows from a ledger and a survey of the sources. Nothing here reads or changes anything.

use std::time::SystemTime;

use super::Pipeline;
use super::ledger::{Input, Ledger};
use super::survey::{Arrival, Delivery, Difference, Survey};
use crate::types::{Day, TableName};

/// Whether a day can be built.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict<'a> {
    Build,
    /// No source has it, and that is allowed.
    Skip,
    /// This source does not have it yet.
    Wait(&'a TableName),
    /// This source has lost files of it.
    Gone(&'a TableName),
}

/// All that decides which days are due.
#[derive(Clone, Copy)]
pub(super) struct Calendar<'a> {
    pub pipeline: &'a Pipeline,
    pub ledger: &'a Ledger,
    pub survey: &'a Survey,
    /// Later days are ignored, unless they are built.
    pub horizon: Day,
}

impl<'a> Calendar<'a> {
    /// The days, up to the last one built, that have something new, and what it is.
    pub fn changed(&self) -> impl Iterator<Item = (Day, String)> {
        let days = self
            .survey
            .days
            .keys()
            .copied()
            .filter(|day| self.is_repairable(*day));
        days.filter_map(|day| {
            self.differences(day)
                .find_map(|(source, difference)| match difference {
                    Difference::Changed(what) => Some((day, format!("{day} of {source} {what}"))),
                    Difference::Lost => None,
                })
        })
    }

    /// The adopted days with a file that was modified after the last build. Their contents are not
    /// on record, so times are all there is to go by.
    pub fn unheeded(&self) -> Vec<Day> {
        let span = self.ledger.head.span;
        let last = span.and_then(|span| self.ledger.build(span.last));
        let (Some(adopted), Some(last)) = (span.and_then(|span| span.adopted), last) else {
            return Vec::new();
        };
        let is_newer = |arrival: &Arrival| {
            matches!(arrival, Arrival::Files { files, .. }
                if files.values().any(|file| file.modified > SystemTime::from(last.at)))
        };
        let days = self.survey.days.range(..=adopted);
        days.filter(|(_, arrivals)| arrivals.values().any(is_newer))
            .map(|(day, _)| *day)
            .collect()
    }

    /// The built days that have only lost files.
    pub fn expired(&self) -> impl Iterator<Item = Day> {
        let days = self.ledger.records().map(|(day, _)| day);
        days.filter(|day| self.is_repairable(*day) && self.lost_in(*day).is_some())
    }

    /// The days that a source lacks, between the first and the last that any has.
    pub fn missing(&self) -> impl Iterator<Item = Day> {
        let span = self.ledger.head.span;
        let first = span.map(|span| span.adopted.map_or(span.first, Day::next));
        let last = self.latest().max(span.map(|span| span.last));
        days_from(
            first.or_else(|| self.survey.days.keys().next().copied()),
            last,
        )
        .filter(move |day| {
            let init = span.map_or(*day, |span| span.init);
            self.lacking(*day, init).is_some() && self.lost_in(*day).is_none()
        })
    }

    /// Whether `--accept` has named `day`, with the files that it has now.
    pub fn is_accepted(&self, day: Day) -> bool {
        self.ledger.head.accepted.get(&day).is_some_and(|inputs| {
            self.pipeline.sources.iter().all(|source| {
                let (then, now) = (inputs.get(source), self.survey.arrival(day, source));
                match then {
                    // A rebuild upstream is no new delivery.
                    Some(Input::Built(_)) => now.is_some_and(Arrival::is_there),
                    None if self.ledger.predates(day, source) => true,
                    _ => Arrival::difference(then, now).is_none(),
                }
            })
        })
    }

    /// Whether `day` can be built, in a history whose `init.sql` is for `init`.
    pub fn verdict(&self, day: Day, init: Day) -> Verdict<'a> {
        let is_accepted = self.is_accepted(day);
        let is_read = self
            .pipeline
            .sources
            .iter()
            .any(|source| self.has(day, source));
        let was_read = self.ledger.record(day).is_some();
        if let Some(source) = self.partial_in(day).filter(|_| was_read || is_read) {
            return Verdict::Wait(source);
        }
        if let Some(source) = self.lost_in(day).filter(|_| !is_accepted) {
            return Verdict::Gone(source);
        }
        match self.lacking(day, init) {
            Some(source) if !(self.pipeline.allow_gaps || is_accepted) => Verdict::Wait(source),
            _ if is_read => Verdict::Build,
            _ => Verdict::Skip,
        }
    }

    /// The last day, up to the horizon, that any source has.
    pub fn latest(&self) -> Option<Day> {
        let mut days = self.survey.days.range(..=self.horizon);
        days.rfind(|(_, arrivals)| arrivals.values().any(Arrival::is_there))
            .map(|(day, _)| *day)
    }

    fn is_repairable(&self, day: Day) -> bool {
        self.ledger
            .head
            .span
            .is_some_and(|span| day <= span.last && Some(day) > span.adopted)
    }

    fn difference(&self, day: Day, source: &TableName) -> Option<Difference> {
        let recorded = self
            .ledger
            .record(day)
            .and_then(|record| record.inputs.get(source));
        if recorded.is_none() && self.ledger.predates(day, source) {
            return None;
        }
        Arrival::difference(recorded, self.survey.arrival(day, source))
    }

    fn differences(&self, day: Day) -> impl Iterator<Item = (&'a TableName, Difference)> {
        let sources = self.pipeline.sources.iter();
        sources.filter_map(move |source| Some((source, self.difference(day, source)?)))
    }

    /// A source that no longer has all of `day` that was read.
    fn lost_in(&self, day: Day) -> Option<&'a TableName> {
        let lost = self.differences(day).find(|(source, difference)| {
            let arrival = self.survey.arrival(day, source);
            *difference == Difference::Lost
                || matches!(arrival, Some(Arrival::Built { kept: false, .. }))
        });
        lost.map(|(source, _)| source)
    }

    /// Whether `source` has `day`. Files that were read before need their marker no longer.
    pub fn has(&self, day: Day, source: &TableName) -> bool {
        match self.survey.arrival(day, source) {
            Some(Arrival::Files {
                delivery: Delivery::Unmarked,
                ..
            }) => {
                self.ledger
                    .record(day)
                    .is_some_and(|record| record.inputs.contains_key(source))
                    && !matches!(self.difference(day, source), Some(Difference::Changed(_)))
            }
            arrival => arrival.is_some_and(Arrival::is_there),
        }
    }

    /// A source in which `day` has begun to arrive.
    pub fn partial_in(&self, day: Day) -> Option<&'a TableName> {
        self.pipeline.sources.iter().find(|source| {
            let arrival = self.survey.arrival(day, source);
            matches!(arrival, Some(Arrival::Files { .. })) && !self.has(day, source)
        })
    }

    /// A source that should have `day` and does not. Before `init`, sources may begin when they like.
    pub fn lacking(&self, day: Day, init: Day) -> Option<&'a TableName> {
        self.pipeline.sources.iter().find(|source| {
            let has_begun = || {
                self.survey
                    .days
                    .range(..day)
                    .any(|(_, all)| all.contains_key(source))
            };
            !self.has(day, source)
                && !matches!(self.survey.arrival(day, source), Some(Arrival::Passed))
                && !self.ledger.predates(day, source)
                && (day >= init || has_begun())
        })
    }
}

/// The days from `first` through `last`.
pub(super) fn days_from(first: Option<Day>, last: Option<Day>) -> impl Iterator<Item = Day> {
    let days = std::iter::successors(first, |day| Some(day.next()).filter(|next| next > day));
    days.take_while(move |day| Some(*day) <= last)
}
