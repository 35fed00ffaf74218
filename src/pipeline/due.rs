//! Which days are due: from a [`Calendar`] to a [`Plan`].
//!
//! Nothing here reads or changes anything. A plan that rebuilds always reaches the last day that
//! was built; if it cannot, it has no steps, and its stop says what to do.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::Pipeline;
use super::calendar::{Calendar, Verdict, days_from};
use super::config::InitDay;
use super::ledger::Span;
use super::survey::{Arrival, Delivery};
use crate::error::Error;
use crate::types::{Day, TableName};

/// What a run is to do for one pipeline.
#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Set if the first steps replace days that are built.
    pub rebuild: Option<Rebuild>,
    pub steps: Vec<Step>,
    /// Why the steps end before the sources do.
    pub stop: Option<Error>,
}

/// Going back, to build again.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Rebuild {
    /// The kept day to go back to, or `None` for an empty target.
    pub base: Option<Day>,
    /// The last day built; nothing is published before the rebuild has come this far.
    pub through: Day,
    pub reason: String,
}

/// One run of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Step {
    pub day: Day,
    /// The built day before it; `None` for `init.sql`.
    pub previous: Option<Day>,
    /// [`Span::first`] and [`Span::init`] of the history that the step belongs to.
    pub first: Day,
    pub init: Day,
}

impl Step {
    /// The step that follows `span`, or for a history not yet begun, one that begins it `today`.
    pub fn next(span: Option<Span>, today: Day) -> Self {
        let day = span.map_or(today, |span| span.last.next());
        Self {
            previous: span.map(|span| span.last),
            ..Self::after(span, day)
        }
    }

    /// The step that `day` would be in `span`, straight after the day before.
    pub fn after(span: Option<Span>, day: Day) -> Self {
        let (first, init) = span.map_or((day, day), |span| (span.first, span.init));
        Self {
            day,
            previous: Some(day.previous()),
            first,
            init,
        }
    }

    /// The source days that the step answers for.
    pub fn reads(&self) -> RangeInclusive<Day> {
        self.previous.map_or(self.first, |_| self.day)..=self.day
    }
}

impl<'a> Calendar<'a> {
    /// The plan of a run. `from` asks for a rebuild; `is_intact` says whether a kept day can be
    /// gone back to.
    pub fn plan(&self, from: Option<Day>, is_intact: impl Fn(Day) -> bool) -> Plan {
        let Some(span) = self.ledger.head.span else {
            return self.first_build();
        };
        let asked = from.filter(|day| *day <= span.last);
        let asked = asked.map(|day| (day, format!("--from names {day}")));
        match asked
            .into_iter()
            .chain(self.changed().next())
            .min_by_key(|(day, _)| *day)
        {
            Some((day, reason)) => self.rebuild(span, day, reason, is_intact),
            None => self.walk(span.first, span.init, Some(span.last)).0,
        }
    }

    /// Whether `day` has a correction that no waiting will let a rebuild apply.
    pub fn is_beyond_repair(&self, day: Day, is_intact: impl Fn(Day) -> bool) -> bool {
        let is_changed = self.changed().any(|(changed, _)| changed == day);
        self.ledger
            .head
            .span
            .filter(|_| is_changed)
            .is_some_and(|span| {
                let plan = self.rebuild(span, day, String::new(), is_intact);
                // A day long before the first is more likely a stray than the start of a delivery.
                plan.rebuild.is_none()
                    && (day < span.first || matches!(plan.stop, Some(Error::Data(_))))
            })
    }

    /// Why `--through day` is not met once the plan is done, if it is not.
    pub fn shortfall(&self, day: Day) -> Option<Error> {
        let Pipeline {
            name,
            sources,
            init_day,
            ..
        } = self.pipeline;
        let span = self.ledger.head.span;
        let is_met = span.is_some_and(|span| {
            let is_read = self.ledger.record(day).is_some() || Some(day) <= span.adopted;
            is_read || self.is_accepted(day)
        });
        if is_met {
            return None;
        }
        let earliest = self.survey.days.keys().next().copied();
        let first = earliest
            .into_iter()
            .chain(span.map(|span| span.first))
            .min();
        if let Some(first) = first.filter(|first| day < *first) {
            return Some(Error::Later(format!(
                "{name}: --through names {day}, which is before the first source day, {first}. \
                 Name that day or a later one, or deliver the files of {day} first."
            )));
        }
        let absent = sources.iter().find(|source| !self.has(day, source));
        Some(match (absent, init_day) {
            (None, InitDay::On(init)) if span.is_none() => Error::Later(format!(
                "{name}: {day} is not built, because the first build is for init_day, {init}. \
                 Run again with `--through {init}` or later."
            )),
            _ => self.waiting(day, absent.or(sources.first())?),
        })
    }

    fn first_build(&self) -> Plan {
        let seen = || self.survey.days.range(..=self.horizon).map(|(day, _)| *day);
        let is_first = |day: &Day| {
            let arrivals = self.survey.days[day].values();
            let mut arrivals = arrivals.filter(|_| self.verdict(*day, *day) != Verdict::Skip);
            arrivals.any(|arrival| arrival.is_there() || matches!(arrival, Arrival::Files { .. }))
        };
        let Some(first) = seen().find(is_first) else {
            return Plan::default();
        };
        let init = match self.pipeline.init_day {
            InitDay::First => first,
            InitDay::Last => {
                let whole = seen().rfind(|day| self.verdict(*day, *day) == Verdict::Build);
                whole.unwrap_or(first)
            }
            InitDay::On(day) => day,
        };
        let (mut plan, _) = self.walk(first.min(init), init, None);
        if plan.steps.is_empty() && plan.stop.is_none() && first < init && init <= self.horizon {
            plan.stop = self
                .lacking(init, init)
                .map(|source| self.waiting(init, source));
        }
        plan
    }

    fn rebuild(
        &self,
        span: Span,
        from: Day,
        reason: String,
        is_intact: impl Fn(Day) -> bool,
    ) -> Plan {
        let Pipeline { name, init_day, .. } = self.pipeline;
        let changed = self.changed().map(|(day, _)| day).collect::<BTreeSet<_>>();
        let refuse = |obstacle: String, cure: String| {
            let go_on = match changed.range(from..).next() {
                Some(day) => format!(
                    "To leave the correction out and let daily runs go on: `lalian run {name} \
                     --accept {day}`."
                ),
                None => "Daily runs go on without --from.".to_owned(),
            };
            let message = format!(
                "{name}: {reason}, but lalian cannot rebuild from that day: {obstacle}. Nothing \
                 was changed.\n{go_on}\n{cure}"
            );
            Plan {
                stop: Some(Error::Data(message)),
                ..Plan::default()
            }
        };

        let mut kept = self.ledger.kept().rev().map(|(day, _)| day);
        let base = kept.find(|day| *day < from && Some(*day) >= span.adopted && is_intact(*day));
        if let (None, Some(adopted)) = (base, span.adopted) {
            return refuse(
                format!("the table was adopted on {adopted}, and no day before {from} is kept"),
                "To change its rows, use `lalian sql`, and then adopt the table again.".to_owned(),
            );
        }
        let first = changed
            .range(from..)
            .next()
            .map_or(span.first, |day| span.first.min(*day));
        let follows_first = *init_day == InitDay::First && span.init == span.first;
        let (plan, stopped) = self.walk(first, if follows_first { first } else { span.init }, base);
        match stopped.filter(|(day, _)| *day <= span.last) {
            Some((day, Verdict::Gone(source))) => refuse(
                format!("it needs {day} of {source}, which has lost files"),
                format!(
                    "To rebuild, put them back; or, if their rows should leave the history too, \
                     accept {day}."
                ),
            ),
            Some(_) => {
                let waiting = plan.stop.map(|stop| stop.to_string()).unwrap_or_default();
                let mut message = format!("{waiting} A rebuild needs it, because {reason}.");
                if from < span.first {
                    message +=
                        &format!(" To leave {from} out, use `lalian run {name} --accept {from}`.");
                }
                Plan {
                    stop: Some(Error::Later(message)),
                    ..Plan::default()
                }
            }
            None if base.is_none() && plan.steps.is_empty() => refuse(
                "no source day is left for init.sql".to_owned(),
                "To rebuild, put the source files back.".to_owned(),
            ),
            None => Plan {
                rebuild: Some(Rebuild {
                    base,
                    through: span.last,
                    reason,
                }),
                ..plan
            },
        }
    }

    /// The steps after `base` as far as the sources go, and the day that stopped them.
    fn walk(&self, first: Day, init: Day, base: Option<Day>) -> (Plan, Option<(Day, Verdict<'a>)>) {
        let last = self
            .latest()
            .max(self.ledger.head.span.map(|span| span.last));
        let mut plan = Plan::default();
        let mut previous = base;
        for day in days_from(Some(base.map_or(first, Day::next)), last) {
            match self.verdict(day, init) {
                Verdict::Build if previous.is_some() || day >= init => {
                    plan.steps.push(Step {
                        day,
                        previous,
                        first,
                        init,
                    });
                    previous = Some(day);
                }
                Verdict::Build => {}
                // init.sql reads all the days before its own, whole or not.
                Verdict::Skip if previous.is_some() || self.partial_in(day).is_none() => {}
                Verdict::Skip => {
                    let source = self.partial_in(day).unwrap_or(&self.pipeline.target);
                    plan.stop = Some(self.waiting(day, source));
                    return (plan, Some((day, Verdict::Wait(source))));
                }
                verdict @ (Verdict::Wait(source) | Verdict::Gone(source)) => {
                    plan.stop = Some(self.waiting(day, source));
                    return (plan, Some((day, verdict)));
                }
            }
        }
        (plan, None)
    }

    fn waiting(&self, day: Day, source: &TableName) -> Error {
        let Pipeline {
            name,
            ready_marker,
            allow_gaps,
            ..
        } = self.pipeline;
        let marker = ready_marker.as_deref().unwrap_or_default();
        let state = match self.survey.arrival(day, source) {
            Some(Arrival::Files {
                delivery: Delivery::Copying,
                ..
            }) => "is still being copied. \
                Run again when that is done; if it was cut off, remove its ._COPYING_ files or \
                _temporary directory"
                .to_owned(),
            Some(Arrival::Files { .. }) => format!("has no {marker} yet. Run again when it has"),
            _ => format!(
                "has not arrived. Run again when it has; if it never will, go past it with \
                 `lalian run {name} --accept {day}`{}",
                if *allow_gaps {
                    ""
                } else {
                    ", or set allow_gaps = true"
                }
            ),
        };
        Error::Later(format!("{name}: {day} of {source} {state}."))
    }
}
