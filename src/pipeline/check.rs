//! `lalian check`: every error in every SQL file, found without reading data.
//!
//! Scripts are played in a transaction that cannot commit. DDL takes effect in it, so later
//! statements find their scratch tables; queries are only planned.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, Volatility};
use regex::Regex;

use super::due::Step;
use super::ledger::Head;
use super::reshape::refuse_reshaped;
use super::scripts::{COMMENT_OR_QUOTED, Footprint, Scripts, shell_variables, tables_behind};
use super::steps::{Workday, refuse_in_audit};
use super::target::Target;
use super::{Pipeline, Project};
use crate::error::{Error, Place, Result, Source};
use crate::hiveql::{Parsed, Script, Statement};
use crate::session::{Options, PlanOnly, Session, Write, Writer};
use crate::types::TableName;
use crate::warehouse::{Partition, Transaction};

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
        let head = Head::load(txn, &pipeline.target)?;
        let (span, step) = (head.span, Step::next(head.span, self.today()));
        if let (Some(target), Some(previous)) = (&target, step.previous) {
            let table = &target.zipper.table;
            findings.unless_error(refuse_reshaped(pipeline, table, &head, previous, step.day));
        }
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
            let varying =
                self.unless_error(planned.map_err(|error| error.at(parsed.place.clone())));
            for function in varying.into_iter().flatten() {
                self.warn(
                    mention(&parsed.place, &function),
                    format!("{function} gives another value when the day is rebuilt"),
                    "for the day being built, write '${dt}'",
                );
            }
        }
        workday.txn.drop_temporary_tables();
        Ok(())
    }

    /// `writers` has the pipeline that writes each table, among those checked before.
    fn warn_of_tables<'a>(
        &mut self,
        pipeline: &'a Pipeline,
        txn: &Transaction,
        Footprint { reads, writes, .. }: Footprint,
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

/// Plans a statement, and names the functions by which the rows that it stores could vary.
async fn plan(
    session: &mut Session,
    txn: &Arc<Transaction>,
    parsed: &Parsed,
) -> Result<BTreeSet<String>> {
    let varying = Varying::default();
    match &parsed.statement {
        Statement::Query(query) => drop(session.plan(txn, query)?),
        // The day's file is not there yet.
        Statement::Load(load) => drop(txn.require_table(&load.table.resolve(session.database()))?),
        _ => drop(session.execute_with(parsed, &varying).await?),
    }
    Ok(varying
        .0
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner))
}

/// Collects the functions of a plan that its input does not determine, and writes nothing.
#[derive(Default)]
struct Varying(Mutex<BTreeSet<String>>);

impl Writer for Varying {
    async fn stage(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        let see = |expr: &Expr| {
            if let Expr::ScalarFunction(call) = expr
                && call.func.signature().volatility != Volatility::Immutable
            {
                // What a function has captured follows its name, in brackets.
                let name = call.name().split('[').take(1).map(str::to_owned);
                let mut names = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                names.extend(name);
            }
            Ok(TreeNodeRecursion::Continue)
        };
        write
            .plan
            .apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(see)))?;
        PlanOnly.stage(session, write).await
    }
}

/// Where `statement` first has `word`; all of it if the word comes from a view or a variable.
fn mention(statement: &Place, word: &str) -> Place {
    let Place { source, range } = statement;
    let pattern = format!(r"{COMMENT_OR_QUOTED}|(?i)\b({})\b", regex::escape(word));
    let found = Regex::new(&pattern).ok().and_then(|pattern| {
        let mut matches = pattern.captures_iter(source.text.get(range.clone())?);
        matches.find_map(|found| Some(found.get(1)?.range()))
    });
    Place {
        source: Arc::clone(source),
        range: found.map_or(range.clone(), |at| {
            range.start + at.start..range.start + at.end
        }),
    }
}
