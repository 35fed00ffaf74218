//! `--adopt` and `--accept`: the two ways in which a person tells the ledger what it cannot know.
//!
//! Each is committed before any day is built, and each may be repeated, so a scheduler can retry
//! the same command.

use std::collections::BTreeMap;

use super::due::Step;
use super::ledger::Span;
use super::run::Run;
use super::scripts::Scripts;
use super::standing::Standing;
use super::survey::Survey;
use super::{EventKind, Pipeline};
use crate::error::{Error, Result};
use crate::types::Day;

impl Run<'_> {
    /// Audits the target and records it as built through `day`. Unless the pipeline `is_alone` in
    /// the run, a target that has no need of that is left out.
    pub(super) async fn adopt(
        &self,
        standing: &mut Standing<'_>,
        scripts: &Scripts,
        day: Day,
        is_alone: bool,
    ) -> Result<()> {
        let Pipeline {
            name,
            target,
            day_partition,
            ..
        } = self.pipeline;
        let before = standing.ledger.head.span;
        let is_ours = standing.target.foreign(&standing.ledger)?.is_none()
            && standing.target.refuse_altered(&standing.ledger).is_ok();
        if is_ours && (!is_alone || before.is_some_and(|span| span.adopted == Some(day))) {
            return Ok(());
        }
        let refuse = |why: String| {
            Err(Error::Usage(format!(
                "{name}: cannot adopt {target} through {day}: {why}"
            )))
        };
        let earliest = standing
            .survey
            .days
            .keys()
            .next()
            .map_or(day, |first| day.min(*first));
        let mut step = Step::after(before, day);
        step.first = before.map_or(earliest, |span| span.first);
        let latest = match day_partition {
            Some(_) => standing.target.latest_partition()?,
            None => self.workday(&step).latest_start().await?,
        };
        match latest {
            None => return refuse("it has no rows. Run without --adopt to build it.".into()),
            Some(latest) if day > self.project.today().max(latest) => {
                return refuse("that day is in the future.".into());
            }
            Some(latest) if latest > day && day_partition.is_some() => {
                return refuse(format!("it has a later partition. Use `--adopt {latest}`."));
            }
            Some(latest) if latest > day && !self.options.accept.contains(&day) => {
                return refuse(format!(
                    "a version starts on {latest}, so that day would be applied twice. Name the \
                     last day that it was built for, such as `--adopt {latest}`; or if versions \
                     start ahead of their day on purpose, add `--accept {day}`."
                ));
            }
            Some(latest) if standing.target.files(day)?.is_empty() => {
                return refuse(format!(
                    "it has no partition for that day. Use `--adopt {latest}`."
                ));
            }
            Some(_) => {}
        }

        let failures = self.workday(&step).audit_all(scripts).await?;
        if !failures.is_empty() {
            let failures: Vec<_> = failures.iter().map(Error::to_string).collect();
            return Err(Error::Audit(format!(
                "{}\n{name}: {target} was not adopted. Correct its rows, or its keys in \
                 lalian.toml, and run the same command again.",
                failures.join("\n")
            )));
        }
        standing.target.take_over(day)?;
        standing.target.discard_after(&standing.ledger, Some(day))?;
        standing.ledger.rewind(Some(day));
        let span = Span {
            first: step.first,
            init: step.init,
            last: day,
            adopted: Some(day),
        };
        self.enter(standing, scripts, &step, span, None, BTreeMap::new())?;
        self.commit(&mut standing.ledger)?;
        self.tell(EventKind::Adopted { day });
        Ok(())
    }

    /// Records the accepted days as they now are. A correction that a rebuild can apply is still
    /// applied; one that it cannot is marked as seen.
    pub(super) async fn accept(&self, standing: &mut Standing<'_>) -> Result<()> {
        let mut days = self.options.accept.clone();
        if days.is_empty() {
            return Ok(());
        }
        standing.target.refuse_foreign(&standing.ledger)?;
        days.sort();
        days.dedup();
        for day in &days {
            let found = Survey::take(self.txn, self.pipeline, &standing.upstream, day..=day)?;
            let inputs = found
                .inputs(&standing.ledger)
                .await?
                .remove(day)
                .unwrap_or_default();
            standing.ledger.head.accepted.insert(*day, inputs);
        }
        for day in days {
            self.tell(EventKind::Accepted { day });
            if standing
                .calendar()
                .is_beyond_repair(day, |kept| standing.is_intact(kept))
            {
                let inputs = standing.ledger.head.accepted[&day].clone();
                standing.ledger.record_mut(day).inputs = inputs;
                self.warn(format!(
                    "the correction of {day} is left out of the history"
                ));
            }
        }
        self.commit(&mut standing.ledger)
    }
}
