//! `status`, `audit` and `explain`: looking at pipelines without the lock, and changing nothing.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use serde::Serialize;

use super::due::Step;
use super::ledger::Head;
use super::scripts::Scripts;
use super::standing::Standing;
use super::steps::Workday;
use super::target::Target;
use super::{Pipeline, Project, day};
use crate::error::{Error, Result};
use crate::types::{Day, TableName};
use crate::warehouse::Transaction;

/// Where a pipeline stands. Each list of days is in order.
#[derive(Debug, Clone, Serialize)]
pub struct Status {
    /// The pipeline's name.
    pub pipeline: String,
    /// Its table.
    pub target: TableName,
    /// The days that are in the history, among them those that `init.sql` read.
    pub built: Vec<Day>,
    /// The day through which the table was adopted.
    pub adopted: Option<Day>,
    /// The days after which a rebuild can start.
    pub kept: Vec<Day>,
    /// The days that the next run would build.
    pub due: Vec<Day>,
    /// The days that a source lacks, although it or another has a later one.
    pub missing: Vec<Day>,
    /// The days with a file that was added or changed after later days were built.
    pub changed: Vec<Day>,
    /// The built days that have lost source files.
    pub expired: Vec<Day>,
    /// The days that were accepted, and have not changed since.
    pub accepted: Vec<Day>,
    /// The versions in the newest history; `None` if there is none, or it cannot be read.
    pub rows: Option<u64>,
    /// The size of its files.
    pub bytes: u64,
    /// Why the next run would stop, and the way forward.
    pub stop: Option<String>,
}

/// The result of auditing a pipeline's published table.
#[derive(Debug, Clone)]
pub struct AuditReport {
    /// The pipeline's name.
    pub pipeline: String,
    /// The day as of which the table holds the history, where that is known.
    pub day: Option<Day>,
    /// The audits that failed.
    pub failures: Vec<Error>,
}

/// How a pipeline's next day would run.
#[derive(Debug, Clone)]
pub struct Explanation {
    /// The pipeline's name.
    pub pipeline: String,
    /// The day.
    pub day: Day,
    /// The path of its script.
    pub script: String,
    /// The SQL with its variables filled in, its plan, and whether it runs incrementally.
    pub text: String,
}

impl Project {
    /// The status of the pipeline called `name`, or of each.
    pub async fn status(&self, name: Option<&str>) -> Result<Vec<Status>> {
        let (pipelines, txn) = (self.select(name)?, Arc::new(self.warehouse().read()?));
        let mut all = Vec::new();
        for pipeline in pipelines {
            all.push(self.status_of(pipeline, &txn).await?);
        }
        Ok(all)
    }

    async fn status_of(&self, pipeline: &Pipeline, txn: &Arc<Transaction>) -> Result<Status> {
        let standing = Standing::load(self, pipeline, txn, None).await?;
        let (calendar, ledger) = (standing.calendar(), &standing.ledger);
        let (steps, stop) = match standing.plan(None) {
            Ok(plan) => (plan.steps, plan.stop),
            Err(error) => (Vec::new(), Some(error)),
        };
        let span = ledger.head.span;
        let (mut rows, mut bytes) = (None, 0);
        if let Some(span) = span {
            let files = standing.target.files(span.last)?;
            bytes = files.iter().map(|file| file.size).sum();
            rows = files.iter().map(|file| file.rows).sum();
            if rows.is_none() {
                let step = Step::after(Some(span), span.last);
                rows = count(Workday {
                    project: self,
                    pipeline,
                    txn,
                    step,
                })
                .await;
            }
        }
        let recorded = ledger.records().map(|(day, _)| day);
        let accepted = ledger.head.accepted.keys().copied();
        let due = steps
            .iter()
            .flat_map(|step| standing.survey.days.range(step.reads()));
        Ok(Status {
            pipeline: pipeline.name.clone(),
            target: pipeline.target.clone(),
            built: recorded
                .filter(|day| span.is_some_and(|span| *day >= span.first))
                .collect(),
            adopted: span.and_then(|span| span.adopted),
            kept: ledger.kept().map(|(day, _)| day).collect(),
            due: due.map(|(day, _)| *day).collect(),
            missing: calendar.missing().collect(),
            changed: calendar.changed().map(|(day, _)| day).collect(),
            expired: calendar.expired().collect(),
            accepted: accepted.filter(|day| calendar.is_accepted(*day)).collect(),
            rows,
            bytes,
            stop: stop.map(|stop| stop.to_string()),
        })
    }

    /// Runs all audits on the published table of the pipeline called `name`, or of each.
    pub async fn audit(&self, name: Option<&str>) -> Result<Vec<AuditReport>> {
        let (pipelines, txn) = (self.select(name)?, &Arc::new(self.warehouse().read()?));
        let mut reports = Vec::new();
        for pipeline in pipelines {
            let (target, span) = (
                Target::new(pipeline, txn)?,
                Head::load(txn, &pipeline.target)?.span,
            );
            let day = target.latest_partition()?.max(span.map(|span| span.last));
            let step = Step::after(span, day.unwrap_or(self.today()));
            let scripts = Scripts::read(self.root(), pipeline)?;
            let mut failures = Workday {
                project: self,
                pipeline,
                txn,
                step,
            }
            .audit_all(&scripts)
            .await?;
            if let Some((last, recorded)) = Head::newest(txn, &pipeline.target)? {
                failures.extend(target.refuse_lost(last, recorded).err());
            }
            reports.push(AuditReport {
                pipeline: pipeline.name.clone(),
                day,
                failures,
            });
        }
        Ok(reports)
    }

    /// Explains the next day of the pipeline called `name`, or of each. If none is due, that is
    /// the day after the last one built.
    pub async fn explain(&self, name: Option<&str>) -> Result<Vec<Explanation>> {
        let mut all = Vec::new();
        for pipeline in self.select(name)? {
            let txn = &Arc::new(self.warehouse().rehearse()?);
            let standing = Standing::load(self, pipeline, txn, None).await?;
            let plan = standing.plan(None)?;
            let step = match (plan.steps.first(), plan.rebuild) {
                (Some(step), Some(rebuild)) => {
                    standing.target.rewind(&standing.ledger, rebuild.base)?;
                    *step
                }
                (Some(step), None) => *step,
                (None, _) => Step::next(standing.ledger.head.span, self.today()),
            };
            let script = Scripts::read(self.root(), pipeline)?.for_day(step.previous.is_none())?;
            let mut session = Workday {
                project: self,
                pipeline,
                txn,
                step,
            }
            .session()?;
            let text =
                day::explain(&mut session, &pipeline.zipper(txn)?, &script, step.previous).await?;
            let (pipeline, script) = (pipeline.name.clone(), script.name.clone());
            all.push(Explanation {
                pipeline,
                day: step.day,
                script,
                text,
            });
        }
        Ok(all)
    }
}

/// Counts rows that others wrote. If they cannot be read, the rest of the status still helps.
async fn count(workday: Workday<'_>) -> Option<u64> {
    let batches = workday
        .select("count(*)")
        .await
        .ok()?
        .collect()
        .await
        .ok()?;
    let count = batches
        .first()?
        .column(0)
        .as_primitive_opt::<Int64Type>()?
        .iter()
        .next()??;
    count.try_into().ok()
}
