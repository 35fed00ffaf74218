//! Where one pipeline stands: its ledger beside what its sources hold now.
//!
//! `run`, `status` and `explain` all start from a [`Standing`], so they agree on what is due.

use super::calendar::Calendar;
use super::due::Plan;
use super::ledger::Ledger;
use super::reshape::refuse_reshaped;
use super::survey::{Survey, Upstream};
use super::target::Target;
use super::{Pipeline, Project};
use crate::error::{Error, Result};
use crate::types::Day;
use crate::warehouse::Transaction;

/// One pipeline, as a transaction sees it.
pub(super) struct Standing<'a> {
    pub pipeline: &'a Pipeline,
    pub target: Target<'a>,
    pub ledger: Ledger,
    pub upstream: Upstream,
    pub survey: Survey,
    /// Whether the ledger has learnt something that saves the next run work.
    pub is_refreshed: bool,
    horizon: Day,
}

impl<'a> Standing<'a> {
    /// Looks at `pipeline`, ignoring new days after `through`, which is today by default.
    pub async fn load(
        project: &Project,
        pipeline: &'a Pipeline,
        txn: &'a Transaction,
        through: Option<Day>,
    ) -> Result<Self> {
        let target = Target::new(pipeline, txn)?;
        txn.check_writable(&target.zipper.table)?;
        let mut ledger = Ledger::load(txn, &pipeline.target)?;
        let has_new_sources = ledger.set_sources(&pipeline.sources) && ledger.head.span.is_some();
        let mut upstream = Upstream::new();
        for feeder in project
            .pipelines()
            .iter()
            .filter(|other| other.feeds(pipeline))
        {
            upstream.insert(feeder.target.clone(), Ledger::load(txn, &feeder.target)?);
        }
        let survey = Survey::take(txn, pipeline, &upstream, ..)?;
        let is_refreshed = survey.refresh(&mut ledger).await? || has_new_sources;
        let horizon = through.unwrap_or_else(|| project.today());
        Ok(Self {
            pipeline,
            target,
            ledger,
            upstream,
            survey,
            is_refreshed,
            horizon,
        })
    }

    pub fn calendar(&self) -> Calendar<'_> {
        let (ledger, survey) = (&self.ledger, &self.survey);
        Calendar {
            pipeline: self.pipeline,
            ledger,
            survey,
            horizon: self.horizon,
        }
    }

    /// What is due, with a rebuild `from` that day if one is given; an error if the target or
    /// the sources are not fit to build on.
    pub fn plan(&self, from: Option<Day>) -> Result<Plan> {
        let Pipeline {
            name, day_format, ..
        } = self.pipeline;
        self.target.refuse_foreign(&self.ledger)?;
        let span = self.ledger.head.span;
        match (from, span.and_then(|span| span.adopted)) {
            (Some(from), Some(adopted)) if from <= adopted => {
                return Err(Error::Usage(format!(
                    "{name}: cannot rebuild from {from}: the table was adopted as built through \
                     {adopted}. The earliest day for --from is {}.",
                    adopted.next()
                )));
            }
            (Some(from), _) if span.is_some_and(|span| from <= span.last) => {}
            _ => self.target.refuse_altered(&self.ledger)?,
        }
        for (source, value) in &self.survey.strays {
            if !self
                .survey
                .days
                .values()
                .any(|arrivals| arrivals.contains_key(source))
                && span.is_none()
            {
                return Err(Error::Usage(format!(
                    "{name}: no partition of {source} is a day in the day_format, {day_format}; \
                     one is `{value}`. Set day_format in lalian.toml, such as \"yyyyMMdd\"."
                )));
            }
        }
        let plan = self.calendar().plan(from, |day| self.is_intact(day));
        if let Some(step) = plan.steps.first()
            && let Some(previous) = step.previous
            && !self.calendar().is_accepted(step.day)
        {
            let (table, head) = (&self.target.zipper.table, &self.ledger.head);
            refuse_reshaped(self.pipeline, table, head, previous, step.day)?;
        }
        Ok(plan)
    }

    /// Whether a rebuild can start from `day`.
    pub fn is_intact(&self, day: Day) -> bool {
        self.target.is_intact(&self.ledger, day)
    }
}
