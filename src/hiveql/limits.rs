//! How large a statement may be.
//!
//! Parsing and planning recurse, so every way in which a statement can grow deep or multiply has a
//! bound here. Past one comes an error that names it, before the stack or the memory runs out.

use crate::error::Error;

/// A bound on one measure of a statement.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limit {
    pub most: usize,
    what: &'static str,
    cure: &'static str,
}

pub(super) const STATEMENT_BYTES: Limit = Limit {
    most: 4 << 20,
    what: "bytes in a statement",
    cure: "split the statement, or load its data from a file",
};

pub(super) const VARIABLE_DEPTH: Limit = Limit {
    most: 40,
    what: "levels of variables within variables",
    cure: "look for a variable that refers to itself",
};

pub(super) const SUBSTITUTIONS: Limit = Limit {
    most: 100_000,
    what: "variables filled in for one statement",
    cure: "look for variables that repeat each other",
};

pub(super) const NESTING: Limit = Limit {
    most: 100,
    what: "levels of nesting",
    cure: "put an inner part in a table of its own",
};

/// DataFusion's time grows with the square of this depth.
pub(super) const EXPRESSION_DEPTH: Limit = Limit {
    most: 200,
    what: "operators in one chain",
    cure: "group the terms in parentheses",
};

pub(super) const TERMS: Limit = Limit {
    most: 1_000,
    what: "terms joined by AND, OR or ||",
    cure: "use IN (..) for a long OR",
};

pub(super) const STACKED_DEPTH: Limit = Limit {
    most: 400,
    what: "operators stacked through subqueries, views and CTEs",
    cure: "put an inner part in a table of its own",
};

pub(super) const EXPRESSION_PARTS: Limit = Limit {
    most: 100_000,
    what: "parts in one expression",
    cure: "compute a part in a subquery, or join to a table of the values",
};

pub(super) const JOINS: Limit = Limit {
    most: 100,
    what: "joins and lateral views in one FROM",
    cure: "put a part of the query in a table of its own",
};

pub(super) const RELATIONS: Limit = Limit {
    most: 1_000,
    what: "SELECTs and joins in one query, with each use of a view or CTE",
    cure: "put a part of the query in a table of its own",
};

impl Limit {
    /// Refuses a `count` that is over the limit.
    pub fn check(self, count: usize) -> Result<(), Error> {
        if count <= self.most {
            return Ok(());
        }
        Err(
            Error::unsupported(format_args!("more than {} {}", self.most, self.what))
                .help(self.cure),
        )
    }
}
