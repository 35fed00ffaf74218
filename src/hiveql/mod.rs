//! HiveQL: from a script's text to statements, and from a query to a plan with Hive's meaning.
//!
//! For `SELECT a + 1 FROM t WHERE dt = '${dt}'`:
//!
//! 1. [`Script`] cuts the statement out of its file, and [`Variables`] fills in `${dt}`.
//! 2. The lexer and the grammar make a [`Statement`] of it, here one that holds a [`Query`].
//! 3. [`plan_query`] finds `t` through [`Tables`], resolves `a`, has [`crate::functions`] type
//!    `+` and `=`, and lets DataFusion's `SqlToRel` lay out the SELECT.
//!
//! Every error points into the text as its author wrote it, before variables were filled in. What
//! Hive runs and lalian does not is refused by name, and so is a statement past one of the limits.

mod lexer;
mod limits;
mod parse;
mod plan;
mod script;
mod statement;
mod syntax;
mod text;
mod variables;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;

pub use lexer::{quote_name, quote_text};
pub use plan::{PlanOptions, Planned, Relation, Tables, plan_query};
pub use script::{Parsed, Script};
pub use statement::*;
pub use syntax::Query;
pub use variables::Variables;
