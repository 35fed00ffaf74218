//! Zipper tables: which days are due, building them, and what is known of the result.
//!
//! A run goes through these files in turn:
//!
//! 1. `project` and `config` read `lalian.toml` and the declared tables.
//! 2. `survey` lists the sources, and `ledger` says what was built from them.
//! 3. `calendar` compares the two and `due` makes a plan, which `target` checks against the table's files.
//! 4. `run` carries it out: `day` runs a script, `audit` and `steps` judge the result, and one
//!    commit publishes it together with its entry in the ledger.
//!
//! The invariant: the target is what the ledger says was built, or nothing is built on it.

mod audit;
mod calendar;
mod check;
mod config;
mod day;
mod due;
mod event;
mod inspect;
mod ledger;
mod overrule;
mod project;
mod questions;
mod rebuild;
mod reshape;
mod run;
mod scaffold;
mod scratch;
mod scripts;
mod standing;
mod steps;
mod survey;
mod target;
mod templates;
mod zipper;

pub use self::check::{Finding, Severity};
pub use self::config::{InitDay, Pipeline};
#[cfg(feature = "cluster")]
pub(crate) use self::day::revive_layout;
pub use self::event::{Event, EventKind, Spans};
pub use self::inspect::{AuditReport, Explanation, Status};
pub use self::project::Project;
pub use self::questions::{Span, Versions};
pub use self::run::RunOptions;
pub use self::scaffold::Exports;
pub use self::templates::Template;
