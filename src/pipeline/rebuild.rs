//! Going back to a kept day, and building the later ones again in one transaction.
//!
//! Scratch tables go back with the target, except that rows which others wrote are never lost: such
//! a table stays as it is. Where that could change the history, the rebuild needs `--accept`.

use std::collections::BTreeMap;

use super::due::{Rebuild, Step};
use super::run::{Run, with_note};
use super::scripts::{Scripts, digest};
use super::standing::Standing;
use super::{EventKind, Pipeline, Spans};
use crate::error::{Error, Result};
use crate::types::{Day, TableName};

impl Run<'_> {
    /// Carries out `rebuild`, whose `steps` reach the last day that was built.
    pub(super) async fn rebuild(
        &self,
        standing: &mut Standing<'_>,
        scripts: &Scripts,
        rebuild: Rebuild,
        steps: &[Step],
    ) -> Result<()> {
        let Rebuild {
            base,
            through,
            reason,
        } = rebuild;
        let shared = standing.ledger.head.shared_since(base);
        if let Some(step) = steps.first()
            && !standing.calendar().is_accepted(step.day)
        {
            self.refuse_entangled(scripts, step, &shared, &reason)?;
        }
        self.tell(EventKind::Rebuilding {
            from: steps.first().map_or(through, |step| step.day.min(through)),
            through,
            reason,
        });
        self.warn_of_edits(standing, scripts, steps)?;
        for table in shared {
            self.warn(format!(
                "others write {table} too, so it keeps what the rebuilt days first wrote to it"
            ));
            standing.ledger.head.shared.insert(table, through);
        }

        standing.target.rewind(&standing.ledger, base)?;
        standing.ledger.rewind(base);
        for step in steps {
            let built = self.build(standing, scripts, step).await;
            built.map_err(|error| {
                with_note(error, "The history is as it was before the rebuild.")
            })?;
        }
        self.publish(&mut standing.ledger, steps)
    }

    /// Refuses a rebuild that begins with `step`, if leaving a `shared` table as it is would not do.
    fn refuse_entangled(
        &self,
        scripts: &Scripts,
        step: &Step,
        shared: &[TableName],
        reason: &str,
    ) -> Result<()> {
        let Pipeline { name, target, .. } = self.pipeline;
        let merge = self.footprint(&[&scripts.merge], step)?;
        let mut both = match step.previous {
            None => self.footprint(&[&scripts.init], step)?,
            Some(_) => Default::default(),
        };
        // What merge.sql replaces is lost on any day, so nobody keeps rows there.
        let is_replaced = |table: &&TableName| both.replaces(table) && !merge.replaces(table);
        let replaced = shared.iter().find(is_replaced);
        both.extend(merge);
        let (inherited, feeding) = (self.behind(&both.inherits), both.feeding(self.txn, target));
        let depended_on = shared.iter().find(|table| {
            both.writes.contains_key(table) && inherited.contains(table) && feeding.contains(table)
        });
        let (table, obstacle, cure) = match (replaced, depended_on) {
            (Some(table), _) => (
                table,
                "init.sql would replace them",
                "Have init.sql leave that table alone; or, to let it run as it is,",
            ),
            (None, Some(table)) => (
                table,
                "the history depends on that table, so it should go back too",
                "Give it the rows that the rebuild should start from; then, to leave it as it is,",
            ),
            (None, None) => return Ok(()),
        };
        Err(Error::Data(format!(
            "{name}: {reason}, but lalian cannot rebuild: others have written rows to {table}, and \
             {obstacle}. Nothing was changed.\n{cure} run again with `--accept {}`.",
            step.day
        )))
    }

    fn warn_of_edits(
        &self,
        standing: &Standing<'_>,
        scripts: &Scripts,
        steps: &[Step],
    ) -> Result<()> {
        let mut edited: BTreeMap<String, Vec<Day>> = BTreeMap::new();
        for step in steps {
            let script = scripts.for_day(step.previous.is_none())?;
            let ran = standing.ledger.build(step.day).and_then(|build| build.sql);
            let was_init = standing.ledger.first_built() == Some(step.day);
            if was_init == step.previous.is_none() && ran.is_some_and(|ran| ran != digest(&script))
            {
                let days = edited.entry(script.name.clone()).or_default();
                days.push(step.day);
            }
        }
        for (script, days) in edited {
            self.warn(format!(
                "{script} differs from the SQL that first ran for {}; the rebuild uses it as it is now",
                Spans(&days)
            ));
        }
        Ok(())
    }
}
