//! `lalian check`: every error in every SQL file, found without reading data.
//!
//! Scripts are played in a transaction that cannot commit. DDL takes effect in it, so later
//! statements find their scratch tables; queries are only planned.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use regex::Regex;

use super::due::Step;
use super::ledger::Head;
use super::scripts::{COMMENT_OR_QUOTED, Footprint, Scripts, queries, shell_variables};
use super::steps::{Workday, refuse_in_audit};
use super::target::Target;
use super::{Pipeline, Project};
use crate::error::{Error, Place, Result, Source};
use crate::hiveql::{Parsed, Query, Script, Statement};
use crate::session::{Options, PlanOnly, Session};
use crate::types::TableName;
use crate::warehouse::Transaction;

/// Something that [`Project::check`] found.
#[derive(Debug, Clone)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What and where it is.
    pub error: Error,
}

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    /// A run would fail.
    Error,
    /// The SQL runs, but a rebuild may not give what the daily runs gave.
    Warning,
}

/// Captures calls whose result varies.
const VOLATILE: &str = r"(?i)\b(current_date\b|current_timestamp\b|(?:rand|uuid|current_user)\s*\([^()]*\)|unix_timestamp\s*\(\s*\))";

impl Project {
    /// Checks the project `named`, or else the one that `start` lies in, even if its declarations
    /// have errors that keep it from being opened.
    pub async fn check_at(
        named: Option<&Path>,
        start: &Path,
        options: Options,
    ) -> Result<Vec<Finding>> {
        let (project, errors) = Self::load(named, start, &options)?;
        let mut findings = Findings::default();
        errors
            .into_iter()
            .for_each(|error| findings.add(Severity::Error, error));
        findings.0.extend(project.check().await?);
        Ok(findings.0)
    }

    /// Parses and plans the SQL of every pipeline.
    pub async fn check(&self) -> Result<Vec<Finding>> {
        self.require_configuration()?;
        let txn = Arc::new(self.warehouse().rehearse()?);
        let mut findings = Findings::default();
        let mut writers = BTreeMap::new();
        for pipeline in self.pipelines() {
            let footprint = self.check_pipeline(pipeline, &txn, &mut findings).await?;
            findings.warn_of_tables(pipeline, &txn, footprint, &mut writers);
        }
        Ok(findings.0)
    }

    async fn check_pipeline(
        &self,
        pipeline: &Pipeline,
        txn: &Arc<Transaction>,
        findings: &mut Findings,
    ) -> Result<Footprint> {
        let target = findings.unless_error(Target::new(pipeline, txn));
        for source in &pipeline.sources {
            findings.unless_error(pipeline.source_table(txn, source));
        }
        let Some(scripts) = findings.unless_error(Scripts::read(self.root(), pipeline)) else {
            return Ok(Footprint::default());
        };
        let span = Head::load(txn, &pipeline.target)?.span;
        let step = Step::next(span, self.today());
        let workday = Workday {
            project: self,
            pipeline,
            txn,
            step,
        };
        let mut footprint = Footprint::default();

        let needs_init = scripts.init.is_ok() || span.is_none_or(|span| span.adopted.is_none());
        if let Some(init) = needs_init
            .then(|| findings.unless_error(scripts.init))
            .flatten()
        {
            // Once it has run, init.sql runs again only after its own tables are taken back.
            let mut earlier = Arc::clone(txn);
            if span.is_some() && target.is_some() {
                earlier = Arc::new(self.warehouse().rehearse()?);
                Target::new(pipeline, &earlier)?.restore_origin()?;
            }
            findings
                .play(
                    Workday {
                        txn: &earlier,
                        ..workday
                    },
                    &init,
                    false,
                )
                .await?;
            footprint.extend(workday.footprint(&init)?);
        }
        if let Some(merge) = findings.unless_error(scripts.merge) {
            findings.play(workday, &merge, false).await?;
            footprint.extend(workday.footprint(&merge)?);
        }
        for audit in &scripts.audits {
            findings.play(workday, audit, true).await?;
        }
        Ok(footprint)
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, severity: Severity, error: Error) {
        self.0.push(Finding { severity, error });
    }

    fn unless_error<T>(&mut self, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.add(Severity::Error, error))
            .ok()
    }

    fn warn(&mut self, place: Place, message: String, help: &str) {
        self.add(
            Severity::Warning,
            Error::invalid(message).help(help).at(place),
        );
    }

    async fn play(
        &mut self,
        workday: Workday<'_>,
        source: &Arc<Source>,
        is_audit: bool,
    ) -> Result<()> {
        for error in shell_variables(source) {
            self.add(Severity::Error, error);
        }
        let (mut session, mut script) = (workday.session()?, Script::new(Arc::clone(source)));
        while let Some(parsed) = script.next_statement(session.variables()) {
            let Some(parsed) = self.unless_error(parsed) else {
                continue;
            };
            if is_audit && self.unless_error(refuse_in_audit(&parsed)).is_none() {
                continue;
            }
            let planned = plan(&mut session, workday.txn, &parsed).await;
            self.unless_error(planned.map_err(|error| error.at(parsed.place.clone())));
            if !queries(&parsed.statement).is_empty() {
                self.warn_of_volatile(&parsed.place);
            }
        }
        workday.txn.drop_temporary_tables();
        Ok(())
    }

    fn warn_of_volatile(&mut self, Place { source, range }: &Place) {
        let pattern = Regex::new(&format!("{COMMENT_OR_QUOTED}|{VOLATILE}"));
        let (Ok(pattern), Some(text)) = (pattern, source.text.get(range.clone())) else {
            return;
        };
        for call in pattern.captures_iter(text).filter_map(|found| found.get(1)) {
            let range = range.start + call.start()..range.start + call.end();
            self.warn(
                Place {
                    source: Arc::clone(source),
                    range,
                },
                format!(
                    "{} gives another value when the day is rebuilt",
                    call.as_str()
                ),
                "for the day being built, write '${dt}'",
            );
        }
    }

    /// `writers` has the pipeline that writes each table, among those checked before.
    fn warn_of_tables<'a>(
        &mut self,
        pipeline: &'a Pipeline,
        txn: &Transaction,
        Footprint { reads, writes }: Footprint,
        writers: &mut BTreeMap<TableName, &'a str>,
    ) {
        let is_tracked = |table: &TableName| {
            *table == pipeline.target
                || pipeline.sources.contains(table)
                || writes.contains_key(table)
        };
        for (name, place) in reads.into_iter().filter(|(name, _)| !is_tracked(name)) {
            for table in tables_behind(txn, name)
                .into_iter()
                .filter(|table| !is_tracked(table))
            {
                self.warn(
                    place.clone(),
                    format!("{table} is neither a source nor written by this pipeline"),
                    "a change to it rebuilds nothing, and a rebuild reads it as it then is",
                );
            }
        }
        for (table, place) in writes {
            if pipeline.sources.contains(&table) {
                let help = "a change to a source makes its day due again";
                self.warn(place, format!("{table} is a source of this pipeline"), help);
            } else if txn.table(&table).is_some()
                && let Some(other) = writers.insert(table.clone(), &pipeline.name)
            {
                let help = "a rebuild of either may take it back to an earlier day";
                self.warn(
                    place,
                    format!("the pipeline {other} writes {table} too"),
                    help,
                );
            }
        }
    }
}

async fn plan(session: &mut Session, txn: &Arc<Transaction>, parsed: &Parsed) -> Result<()> {
    match &parsed.statement {
        Statement::Query(query) => session.plan(txn, query).map(drop),
        // The day's file is not there yet.
        Statement::Load(load) => txn
            .require_table(&load.table.resolve(session.database()))
            .map(drop),
        _ => session.execute_with(parsed, &PlanOnly).await.map(drop),
    }
}

/// The table called `name`, or those that the view of that name reads.
fn tables_behind(txn: &Transaction, name: TableName) -> Vec<TableName> {
    let (mut seen, mut waiting) = (Vec::new(), vec![name]);
    while let Some(name) = waiting.pop() {
        if seen.contains(&name) {
            continue;
        }
        if let Some(view) = txn.view(&name)
            && let Ok(query) = Query::parse(&name.table, &view.sql)
        {
            waiting.extend(
                query
                    .tables()
                    .iter()
                    .map(|table| table.resolve(&view.database)),
            );
        }
        seen.push(name);
    }
    seen.retain(|name| txn.table(name).is_some());
    seen
}
