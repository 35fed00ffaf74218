//! Plans a query with Hive's rules for names and types.
//!
//! Names are resolved and expressions typed here, from the leaves up, so that a fault is found at
//! its own word and the plan holds nothing that is left to coerce. `SqlToRel` then lays out each
//! SELECT. A cast or a projection is added only where the query needs one.

mod apart;
mod calls;
mod declared;
mod expr;
mod from;
mod layout;
mod order;
mod scope;
mod select;
mod sets;
mod shown;
mod subquery;

use std::mem;
use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableSource};

use self::scope::{Output, Scope};
use super::Query;
use super::limits::{NESTING, RELATIONS};
use super::syntax::{Block, Body, Cte};
use crate::error::{Error, Place, Result};
use crate::functions::Env;
use crate::types::{HiveType, TableName};

/// The catalog, as far as planning needs it.
pub trait Tables {
    /// The table or view of this name, if there is one.
    fn relation(&self, name: &TableName) -> Result<Option<Relation>>;

    /// The tables and views of a database, for "did you mean".
    fn names(&self, database: &str) -> Vec<String>;

    /// The rows of a zipper table that were valid at the end of `day`, which is as the user typed it.
    fn as_of(&self, name: &TableName, day: &str) -> Result<LogicalPlan>;
}

/// What a name in FROM stands for.
pub enum Relation {
    /// A table.
    Table(Arc<dyn TableSource>),
    /// A view.
    View {
        /// Its query.
        sql: String,
        /// The database that was in use when it was created.
        database: String,
        /// Names for the query's columns; empty to keep the query's own.
        columns: Vec<String>,
    },
}

/// What a query's meaning depends on, besides the catalog: the zone, the time and the database.
pub type PlanOptions = Env;

/// A query's plan.
#[derive(Debug, Clone)]
pub struct Planned {
    /// The plan, not yet optimised. Its columns have `names`, with a suffix where one repeats.
    pub plan: LogicalPlan,
    /// Hive's names for the columns, such as `id` and `_c1`. They may repeat.
    pub names: Vec<String>,
    /// The names as `hive.cli.print.header` prints them, such as `t.id` for a column of `*`.
    pub headers: Vec<String>,
    /// The type of each column that is or holds a CHAR or VARCHAR, which in the plan is STRING.
    pub declared: Vec<Option<HiveType>>,
}

/// Plans `query`. It reads no data.
pub fn plan_query(query: &Query, tables: &dyn Tables, options: &PlanOptions) -> Result<Planned> {
    let mut planner = Planner {
        tables,
        env: options.clone(),
        names: Names {
            database: options.database.clone(),
            ctes: Vec::new(),
            outer: Vec::new(),
        },
        expanding: Vec::new(),
        depth: 0,
        height: 0,
        relations: 0,
    };
    let Output { plan, labels } = planner.block(&query.root)?;
    let declared = labels.iter().map(|label| label.declared.clone()).collect();
    let (names, headers) = labels
        .into_iter()
        .map(|label| (label.name, label.header))
        .unzip();
    Ok(Planned {
        plan,
        names,
        headers,
        declared,
    })
}

struct Planner<'a> {
    tables: &'a dyn Tables,
    env: Env,
    names: Names,
    /// The views and CTEs that are being expanded, to catch one that reads itself.
    expanding: Vec<Expanding>,
    depth: usize,
    /// The expressions of the enclosing SELECTs, which the optimiser may stack on one another.
    height: usize,
    relations: usize,
}

/// What names mean at one point of a query.
struct Names {
    database: String,
    /// Each enclosing WITH, the innermost last.
    ctes: Vec<Arc<[Cte]>>,
    /// The FROM clauses that a correlated subquery can see, the innermost last.
    outer: Vec<Scope>,
}

#[derive(PartialEq)]
enum Expanding {
    View(TableName),
    /// Known by where its name is defined.
    Cte(Place),
}

impl Planner<'_> {
    fn block(&mut self, block: &Block) -> Result<Output> {
        self.depth += 1;
        self.names.ctes.push(Arc::clone(&block.ctes));
        let output = self
            .body(block)
            .map_err(|error| error.at(block.place.clone()));
        self.names.ctes.pop();
        self.depth -= 1;
        output
    }

    fn body(&mut self, block: &Block) -> Result<Output> {
        NESTING.check(self.depth)?;
        if !matches!(block.body, Body::Set { .. }) {
            self.count_relation()?;
        }
        let mut output = match &block.body {
            Body::Select(select) => self.select(select, block)?,
            Body::Values(rows) => self
                .values(rows)
                .and_then(|output| self.order_output(output, block))?,
            Body::Nested(inner) => self
                .block(inner)
                .and_then(|output| self.order_output(output, block))?,
            Body::Set {
                operator,
                all,
                branches,
            } => self
                .set_operation(*operator, *all, branches)
                .and_then(|output| self.order_output(output, block))?,
        };
        if block.fetch.is_some() {
            output.plan = LogicalPlanBuilder::from(output.plan)
                .limit(block.skip, block.fetch)?
                .build()?;
        }
        Ok(output)
    }

    fn count_relation(&mut self) -> Result<()> {
        self.relations += 1;
        RELATIONS.check(self.relations)
    }

    /// Plans the query of a view or CTE, with the `names` of the place where that was defined.
    fn expand(
        &mut self,
        what: Expanding,
        label: &str,
        block: &Block,
        names: Names,
    ) -> Result<Output> {
        if self.expanding.contains(&what) {
            return Err(Error::invalid(format!(
                "`{label}` is defined in terms of itself"
            )));
        }
        self.expanding.push(what);
        let callers = mem::replace(&mut self.names, names);
        let output = self.block(block);
        self.names = callers;
        self.expanding.pop();
        output
    }
}
