//! Keeps zipper tables (type 2 history) by running Hive SQL on DataFusion.
//!
//! The `lalian` program is a thin layer over this library. Open a [`Project`], build the days
//! that are due, and ask it questions, whose answers are [`arrow`] batches:
//!
//! ```
//! use lalian::{Options, Project, RunOptions, Template};
//!
//! # #[tokio::main]
//! # async fn main() -> lalian::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let dir = folder.path();
//! Template::Lag.write(dir)?;
//! let project = Project::open(dir, Options::default())?;
//! project.run(&RunOptions::default(), &|event| eprintln!("{event}")).await?;
//!
//! let sql = "SELECT order_id FROM as_of('order_history', '2024-03-02') WHERE status = 'paid'";
//! let batches = project.session()?.query(sql).await?;
//! assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
//! # Ok(())
//! # }
//! ```
//!
//! The futures need a Tokio runtime. To cancel one, drop it: nothing half done is published.
//!
//! # The life of one daily run
//!
//! 1. [`Project::open`] reads `lalian.toml` into [`Pipeline`]s, and the table declarations of
//!    `sql/*.sql` into a catalog.
//! 2. [`Project::run`] takes the warehouse's lock and opens a transaction. It compares each
//!    source's files with the ledger to learn which days are due, as [`Project::status`] reports,
//!    and tells its caller of each step by an [`Event`].
//! 3. For each day a [`Session`] fills in `${dt}` and parses `merge.sql`. DataFusion plans each
//!    statement with Hive's types and functions, as it does for [`Session::execute`].
//! 4. Where the plan proves that the day cannot change a file, that file is linked and not read;
//!    [`Project::explain`] says whether it does. The other rows go through the analyst's query
//!    into staged files, which no reader sees.
//! 5. The audits of [`Project::audit`] run on the staged table. A failure is an [`Error::Audit`],
//!    and discards the day.
//! 6. One write of the manifest commits the files and the ledger together. From then on
//!    [`Project::snapshot`], [`Project::history`] and [`Project::diff`] see the new day.
//!
//! # Layers
//!
//! Each module uses only those after it: `cli`, `pipeline`, `session`, `optimizer`, `hiveql`,
//! `functions`, `warehouse`, `types`, `error`.

pub mod cli;
mod error;
mod functions;
mod hiveql;
mod optimizer;
mod pipeline;
mod session;
mod types;
mod warehouse;

pub use datafusion::arrow;

pub use self::error::{Error, Place, Result, Source, SqlError};
pub use self::hiveql::{Parsed, Script, Variables};
pub use self::pipeline::{
    AuditReport, Event, EventKind, Explanation, Exports, Finding, InitDay, Pipeline, Project,
    RunOptions, Severity, Span, Status, Template, Versions,
};
#[cfg(feature = "cluster")]
pub use self::session::cluster::Cluster;
pub use self::session::{Options, Outcome, Rows, Session};
pub use self::types::text::Printer;
pub use self::types::{Day, DayFormat, TableName, Zone};

/// The stack that threads need to plan the most deeply nested SQL that lalian accepts. Give it to
/// the runtime's threads if they may meet such SQL.
pub const STACK_SIZE: usize = 64 << 20;
