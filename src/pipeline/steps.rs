//! Running SQL for one day of a pipeline: its script, and the analyst's audits.
//!
//! Each file runs in a session of its own, with the day's variables, in the caller's transaction.
//! Nothing here commits.

use std::sync::Arc;

use chrono::DateTime;
use futures::TryStreamExt;

use super::audit::{self, Changes};
use super::due::Step;
use super::scripts::{Footprint, Scripts, refuse_shell_variables};
use super::{Pipeline, Project, day};
use crate::error::{Error, Result, Source};
use crate::hiveql::{Parsed, Query, Script, Statement, quote_name, quote_text};
use crate::session::{Outcome, Rows, Session};
use crate::types::Day;
use crate::warehouse::Transaction;

/// One day of one pipeline, within a transaction.
#[derive(Clone, Copy)]
pub(super) struct Workday<'a> {
    pub project: &'a Project,
    pub pipeline: &'a Pipeline,
    pub txn: &'a Arc<Transaction>,
    pub step: Step,
}

impl Workday<'_> {
    /// A session with the day's variables.
    pub fn session(&self) -> Result<Session> {
        let Step {
            day,
            previous,
            first,
            ..
        } = self.step;
        let mut session = self.project.session()?.bind(Arc::clone(self.txn));
        let previous = previous.unwrap_or(day.previous());
        for (name, day) in [("dt", day), ("prev_dt", previous), ("first_dt", first)] {
            session
                .variables_mut()
                .set_var(name, &self.pipeline.day_format.format(day));
        }
        Ok(session)
    }

    /// The tables that `script` would read and write.
    pub fn footprint(&self, script: &Arc<Source>) -> Result<Footprint> {
        let session = self.session()?;
        Ok(Footprint::of(
            script,
            session.variables().clone(),
            session.database(),
        ))
    }

    /// Runs the day's script and all audits. `is_accepted` excuses deleted and vanished versions.
    pub async fn build(&self, scripts: &Scripts, is_accepted: bool) -> Result<Changes> {
        let Step { day, previous, .. } = self.step;
        let (zipper, script) = (
            self.pipeline.zipper(self.txn)?,
            scripts.for_day(previous.is_none())?,
        );
        refuse_shell_variables(&script)?;
        let mut session = self.session()?;
        let changes =
            day::build(&mut session, &zipper, &script, day, previous, is_accepted).await?;
        self.txn.drop_temporary_tables();
        for audit in &scripts.audits {
            self.audit(audit).await?;
        }
        Ok(changes)
    }

    /// Runs all audits on the history of the day as it stands, and gives those that fail.
    pub async fn audit_all(&self, scripts: &Scripts) -> Result<Vec<Error>> {
        let zipper = self.pipeline.zipper(self.txn)?;
        let mut results = vec![audit::whole_table(&self.session()?, &zipper, self.step.day).await];
        for audit in &scripts.audits {
            results.push(self.audit(audit).await);
        }
        let errors = results.into_iter().filter_map(Result::err);
        errors
            .map(|error| {
                if let Error::Audit(_) = error {
                    Ok(error)
                } else {
                    Err(error)
                }
            })
            .collect()
    }

    async fn audit(&self, source: &Arc<Source>) -> Result<()> {
        refuse_shell_variables(source)?;
        let (mut session, mut script) = (self.session()?, Script::new(Arc::clone(source)));
        while let Some(parsed) = script.next_statement(session.variables()) {
            let parsed = parsed?;
            refuse_in_audit(&parsed)?;
            let Outcome::Rows(mut rows) = session.execute(&parsed).await? else {
                continue;
            };
            while let Some(batch) = rows.batches.try_next().await? {
                if batch.num_rows() > 0 {
                    return Err(Error::Audit(format!(
                        "{} on {}: the audit at {} returns rows, among them:\n{}\nCorrect the \
                         source files, the SQL or that audit, and run again.",
                        self.pipeline.target,
                        self.step.day,
                        parsed.place,
                        audit::show(&[batch], &rows.names)?.trim_end()
                    )));
                }
            }
        }
        Ok(())
    }

    /// The last day on which a version starts; `None` if the day's history has no rows.
    pub async fn latest_start(&self) -> Result<Option<Day>> {
        let start = self.pipeline.zipper(self.txn)?.start;
        let (mut rows, mut latest) = (self.select(&quote_name(&start.name)).await?, None);
        while let Some(batch) = rows.batches.try_next().await? {
            latest = latest.max(start.moments(batch.column(0))?.into_iter().max());
        }
        // Where no start is a day, the audits will say so.
        let day_of =
            |moment| DateTime::from_timestamp_micros(moment).map(|at| at.date_naive().into());
        Ok(latest.map(|moment| day_of(moment).unwrap_or(self.step.day)))
    }

    /// `SELECT columns` from the history of the day.
    pub async fn select(&self, columns: &str) -> Result<Rows> {
        let Pipeline {
            target,
            day_partition,
            day_format,
            ..
        } = self.pipeline;
        let (database, table) = (quote_name(&target.database), quote_name(&target.table));
        let mut sql = format!("SELECT {columns} FROM {database}.{table}");
        if let Some(column) = day_partition {
            let day = quote_text(&day_format.format(self.step.day));
            sql += &format!(" WHERE {} = {day}", quote_name(column));
        }
        let session = self.session()?;
        let planned = session.plan(self.txn, &Query::parse(&self.pipeline.name, &sql)?)?;
        session.rows(Arc::clone(self.txn), planned.plan).await
    }
}

/// Refuses a statement by which an audit could change what it audits.
pub(super) fn refuse_in_audit(parsed: &Parsed) -> Result<()> {
    match parsed.statement {
        Statement::Query(_) | Statement::Set { .. } | Statement::Use(_) => Ok(()),
        _ => {
            Err(Error::invalid("an audit holds only queries, SET and USE").at(parsed.place.clone()))
        }
    }
}
