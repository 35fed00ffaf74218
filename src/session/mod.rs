//! Runs HiveQL statements on DataFusion, each within a transaction.
//!
//! A [`Session`] holds what lasts from one statement to the next: variables, the database in use
//! and temporary tables. On its own it commits each statement. Bound to a caller's transaction by
//! [`Session::bind`], it commits nothing, so that many statements take effect together.

mod cancellable;
#[cfg(feature = "cluster")]
pub mod cluster;
pub mod ddl;
mod engine;
mod query;
mod write;

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::LogicalPlan;

pub use self::engine::Engine;
pub use self::query::{Rows, Snapshots};
pub use self::write::{Plain, PlanOnly, Write, Writer};
use crate::error::{Error, Result, Source};
use crate::hiveql::{Parsed, Query, Script, Statement, Variables};
use crate::types::{DEFAULT_DATABASE, Zone};
use crate::warehouse::{Transaction, Warehouse};

/// How a session starts.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Variables, as `--hivevar` gives them.
    pub hivevars: Vec<(String, String)>,
    /// Settings, as `--hiveconf` gives them.
    pub hiveconfs: Vec<(String, String)>,
    /// How many threads a query may keep busy; by default, what the machine or container allows.
    pub threads: Option<usize>,
    /// How many bytes a query may hold before it spills; by default, likewise.
    pub memory: Option<u64>,
    /// Where queries run; by default, in this process.
    #[cfg(feature = "cluster")]
    pub cluster: Option<cluster::Cluster>,
}

/// What a statement gave.
#[derive(Debug)]
pub enum Outcome {
    /// It took effect, and has no rows.
    Done,
    /// Its rows, which are computed as they are read.
    Rows(Rows),
    /// It was `EXIT` or `QUIT`.
    Quit,
}

/// A sequence of statements, as one call of `hive` is.
#[derive(Clone)]
pub struct Session {
    warehouse: Warehouse,
    engine: Engine,
    variables: Variables,
    database: String,
    bound: Option<Arc<Transaction>>,
    snapshots: Option<Arc<dyn Snapshots>>,
    on_wait: Arc<dyn Fn() + Send + Sync>,
}

impl Options {
    /// The variables and settings that these options define.
    pub(crate) fn variables(&self) -> Result<Variables> {
        let mut variables = Variables::default();
        for (key, value) in &self.hiveconfs {
            variables
                .set(key, value)
                .map_err(|error| Error::Usage(format!("--hiveconf: {error}")))?;
        }
        for (name, value) in &self.hivevars {
            variables.set_var(name, value);
        }
        Ok(variables)
    }
}

impl Session {
    pub(crate) fn new(warehouse: Warehouse, engine: Engine, variables: Variables) -> Self {
        Self {
            warehouse,
            engine,
            variables,
            database: DEFAULT_DATABASE.to_owned(),
            bound: None,
            snapshots: None,
            on_wait: Arc::new(|| {}),
        }
    }

    /// Runs every statement in `transaction`, and leaves the commit to its owner.
    pub(crate) fn bind(mut self, transaction: Arc<Transaction>) -> Self {
        self.bound = Some(transaction);
        self
    }

    /// Gives `as_of('table', 'day')` its meaning.
    pub(crate) fn with_snapshots(mut self, snapshots: Arc<dyn Snapshots>) -> Self {
        self.snapshots = Some(snapshots);
        self
    }

    /// Calls `notify` whenever a statement has to wait for another writer.
    pub fn on_wait(&mut self, notify: impl Fn() + Send + Sync + 'static) {
        self.on_wait = Arc::new(notify);
    }

    /// The variables and settings.
    pub fn variables(&self) -> &Variables {
        &self.variables
    }

    /// The variables and settings, to be changed.
    pub fn variables_mut(&mut self) -> &mut Variables {
        &mut self.variables
    }

    /// The database in use.
    pub fn database(&self) -> &str {
        &self.database
    }

    /// The session's time zone: `hive.local.time.zone`, else the machine's.
    pub fn zone(&self) -> Result<Zone> {
        match self.variables.setting("hive.local.time.zone") {
            None | Some("" | "LOCAL") => Ok(Zone::default()),
            Some(name) => Zone::from_java(name).ok_or_else(|| {
                Error::Usage(format!(
                    "hive.local.time.zone: there is no time zone `{name}`"
                ))
            }),
        }
    }

    /// The transaction in which the next query would read.
    pub(crate) fn transaction(&self) -> Result<Arc<Transaction>> {
        match &self.bound {
            Some(transaction) => Ok(Arc::clone(transaction)),
            None => self.warehouse.read().map(Arc::new),
        }
    }

    /// Runs the statements of `sql` and gives the rows of the last one that has any.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<RecordBatch>> {
        let source = Source {
            name: "<sql>".to_owned(),
            text: sql.to_owned(),
        };
        let mut script = Script::new(Arc::new(source));
        let mut batches = Vec::new();
        while let Some(parsed) = script.next_statement(&self.variables) {
            match self.execute(&parsed?).await? {
                Outcome::Done => {}
                Outcome::Rows(rows) => batches = rows.collect().await?,
                Outcome::Quit => break,
            }
        }
        Ok(batches)
    }

    /// Runs one statement. To cancel it, drop the future or the rows.
    pub async fn execute(&mut self, parsed: &Parsed) -> Result<Outcome> {
        self.execute_with(parsed, &Plain).await
    }

    /// Runs one statement, with `writer` to make the files of whatever it stores.
    pub(crate) async fn execute_with(
        &mut self,
        parsed: &Parsed,
        writer: &impl Writer,
    ) -> Result<Outcome> {
        let outcome = self.run(&parsed.statement, writer).await;
        outcome.map_err(|error| error.at(parsed.place.clone()))
    }

    async fn run(&mut self, statement: &Statement, writer: &impl Writer) -> Result<Outcome> {
        match statement {
            Statement::Quit => return Ok(Outcome::Quit),
            Statement::Set { key, value } => self.variables.set(key, value)?,
            Statement::Reset(keys) => self.variables.reset(keys),
            Statement::ShowVariable(key) => {
                return Rows::of_lines("set", self.variables.show(key.as_deref()))
                    .map(Outcome::Rows);
            }
            Statement::Use(name) => {
                ddl::check_database(&*self.transaction()?, name)?;
                self.database.clone_from(&name.text);
            }
            Statement::Query(query) => {
                let transaction = self.transaction()?;
                let planned = self.plan(&transaction, query)?;
                let plan = planned.shown(&self.plan_options()?)?;
                let rows = self.rows(transaction, plan).await?;
                return Ok(Outcome::Rows(rows.named(planned.names, planned.headers)));
            }
            Statement::Explain(statement) => {
                return self.explain(statement).await.map(Outcome::Rows);
            }
            _ => return self.change(statement, writer).await,
        }
        Ok(Outcome::Done)
    }

    /// Runs a statement that concerns the catalog or stores rows.
    async fn change(&self, statement: &Statement, writer: &impl Writer) -> Result<Outcome> {
        let mut transaction = self.transaction()?;
        let needs_lock = match statement {
            Statement::Insert(inserts) => inserts.iter().any(|insert| {
                let table = transaction.table(&insert.table.resolve(&self.database));
                table.is_some_and(|table| !table.is_scratch())
            }),
            other => ddl::writes(other),
        };
        if needs_lock && self.bound.is_none() {
            drop(transaction);
            transaction = Arc::new(self.lock().await?);
        }

        let mut outcome = Outcome::Done;
        if let Some(writes) = self.writes(&transaction, statement, writer.model())? {
            // Each INSERT of a multi-insert reads the tables as they were before any of them.
            let mut staged = Vec::new();
            for write in &writes {
                staged.push(writer.stage(self, write).await?);
            }
            for (write, partitions) in writes.iter().zip(staged) {
                write.apply(partitions)?;
            }
        } else if let Some(batch) =
            self.with_catalog(&transaction, |context| ddl::execute(statement, context))?
        {
            outcome = Outcome::Rows(Rows::of_batch(batch));
        }
        if self.bound.is_none() {
            transaction.commit()?;
        }
        Ok(outcome)
    }

    /// Waits for the writer's lock by asking again and again, so that the wait can be cancelled.
    async fn lock(&self) -> Result<Transaction> {
        let mut notify = Some(&self.on_wait);
        loop {
            match self.warehouse.write() {
                Err(Error::Later(_)) => notify.take().into_iter().for_each(|notify| notify()),
                done => return done,
            }
            // Asking a server costs three requests.
            let pause = if self.warehouse.is_remote() { 1000 } else { 20 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
    }

    fn with_catalog<T>(
        &self,
        transaction: &Arc<Transaction>,
        act: impl FnOnce(&ddl::Context) -> T,
    ) -> T {
        let plan = |query: &Query| self.plan(transaction, query);
        act(&ddl::Context {
            txn: transaction,
            database: &self.database,
            plan: &plan,
        })
    }

    async fn explain(&self, statement: &Statement) -> Result<Rows> {
        let transaction = self.transaction()?;
        let queries = match statement {
            Statement::Query(query) => vec![query],
            Statement::Insert(inserts) => inserts.iter().map(|insert| &insert.query).collect(),
            Statement::CreateTable(create) => create.query.iter().collect(),
            _ => Vec::new(),
        };
        if queries.is_empty() {
            return Err(Error::unsupported(
                "EXPLAIN of a statement that holds no query",
            ));
        }
        let mut lines = Vec::new();
        for query in queries {
            let plan: LogicalPlan = self.plan(&transaction, query)?.plan;
            lines.extend(self.describe(&plan).await?.lines().map(str::to_owned));
        }
        Rows::of_lines("explain", lines)
    }
}
