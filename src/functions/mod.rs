//! Hive's functions and operators: one table from names to builders, a file per family.
//!
//! A builder is given typed arguments and returns an expression that already holds every cast that
//! Hive would make, so DataFusion's own coercion never has a choice. Only names in the table can
//! be called: a DataFusion function with a Hive name and another meaning is out of reach.
//!
//! Operators are in the table too. Their names are `+ - * / % div & | ^ ~ negative positive`,
//! `= <> < <= > >= <=>`, `and or not isnull isnotnull`, and:
//!
//! | Name | Arguments |
//! |---|---|
//! | `in` | the value, then the list |
//! | `between` | the value, the low end, the high end |
//! | `when` | conditions and results in turn, then perhaps the ELSE |
//! | `case` | the operand, then values and results in turn, then perhaps the ELSE |
//! | `[]` | an array and a position, or a map and a key |
//! | `.` | a struct or an array of structs, and a field's name as constant text |

mod aggregate;
mod arithmetic;
mod call;
mod cast;
mod coercion;
mod collection;
mod comparison;
mod conditional;
mod date;
mod decimal;
mod encoding;
mod format;
mod hash;
mod interval;
mod java_format;
mod java_regex;
mod json;
mod json_path;
mod kernel;
mod literal;
#[cfg(test)]
mod manual;
mod mask;
mod math;
mod misc;
mod once;
mod pattern;
mod percentile;
mod radix;
mod recipe;
mod rounding;
mod rowwise;
#[cfg(feature = "cluster")]
mod shipping;
mod string;
mod table;
mod time;
mod url;
mod window;

use chrono::{DateTime, Utc};
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;

use crate::error::{Error, Result};
use crate::types::Zone;
use call::{Call, Function, MANY};
use kernel::{kernel, null, volatile_kernel};

pub use cast::{assign, cast, convert, explicit_cast};
pub use coercion::{common_type, comparison_type, union_type};
pub use comparison::condition;
pub use interval::interval;
pub(crate) use java_regex::JavaRegex;
pub use kernel::{ABRIDGED, numbered};
pub use literal::{number, trimmed};
#[cfg(feature = "cluster")]
pub use shipping::{pack, unpack};
pub use table::Rows;
pub use window::Over;

/// The scalar functions and operators.
const FAMILIES: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    cast::FUNCTIONS,
    collection::FUNCTIONS,
    comparison::FUNCTIONS,
    conditional::FUNCTIONS,
    date::FUNCTIONS,
    encoding::FUNCTIONS,
    format::FUNCTIONS,
    hash::FUNCTIONS,
    json::FUNCTIONS,
    mask::FUNCTIONS,
    math::FUNCTIONS,
    misc::FUNCTIONS,
    pattern::FUNCTIONS,
    radix::FUNCTIONS,
    rounding::FUNCTIONS,
    string::FUNCTIONS,
    time::FUNCTIONS,
    url::FUNCTIONS,
];

/// Hive's functions that are refused by name.
const LEFT_OUT: &str = "aes_decrypt aes_encrypt compute_stats context_ngrams create_union \
    extract_union histogram_numeric in_file java_method ngrams reflect reflect2 replicate_rows \
    sentences sort_array_by xpath xpath_boolean xpath_double xpath_float xpath_int xpath_long \
    xpath_number xpath_short xpath_string";

/// What a function may know of the statement that calls it.
#[derive(Debug, Clone)]
pub struct Env {
    /// The zone of wall-clock times.
    pub zone: Zone,
    /// When the statement started.
    pub now: DateTime<Utc>,
    /// The current database.
    pub database: String,
}

/// Where in a query a function belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One value for each row: [`call()`].
    Scalar,
    /// One value for a group of rows: [`aggregate()`], or [`window()`] with OVER.
    Aggregate,
    /// Needs OVER: [`window()`].
    Window,
    /// Any number of rows for each row: [`table_function`].
    Table,
}

/// What there is to tell a user about a function.
#[derive(Debug, Clone, Copy)]
pub struct Listed {
    /// Its name.
    pub name: &'static str,
    /// How it is called.
    pub usage: &'static str,
    /// Where it belongs.
    pub kind: Kind,
}

fn entries() -> impl Iterator<Item = Listed> {
    fn of<T>(kind: Kind, family: &'static [Function<T>]) -> impl Iterator<Item = Listed> {
        family
            .iter()
            .map(move |&Function { name, usage, .. }| Listed { name, usage, kind })
    }
    (FAMILIES.iter().flat_map(|family| of(Kind::Scalar, family)))
        .chain(of(Kind::Aggregate, aggregate::FUNCTIONS))
        .chain(of(Kind::Window, window::FUNCTIONS))
        .chain(of(Kind::Table, table::FUNCTIONS))
}

/// Every function and operator, by name.
pub fn list() -> Vec<Listed> {
    let mut all: Vec<_> = entries().collect();
    all.sort_by_key(|function| function.name);
    all
}

/// The function of that name, in any case; the error suggests a near one.
pub fn describe(name: &str) -> Result<Listed> {
    let found = entries().find(|function| function.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| {
        if LEFT_OUT
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(name))
        {
            return Error::unsupported(format!("the function `{name}`"));
        }
        Error::invalid(format!("there is no function `{name}`"))
            .help("SHOW FUNCTIONS lists them all")
            .suggest(name, entries().map(|function| function.name))
    })
}

/// A scalar function or an operator over `args`, whose columns are in `schema`.
pub fn call(name: &str, args: Vec<Expr>, schema: &DFSchema, env: &Env) -> Result<Expr> {
    let function = find(name, FAMILIES.iter().copied().flatten())?;
    function.apply(args, schema, env).map(kernel::fold)
}

/// An expression around an aggregate. `count(*)` has no arguments.
pub fn aggregate(
    name: &str,
    args: Vec<Expr>,
    distinct: bool,
    schema: &DFSchema,
    env: &Env,
) -> Result<Expr> {
    let aggregate = find(name, aggregate::FUNCTIONS)?.apply(args, schema, env)?;
    aggregate::with_distinct(aggregate, distinct)
}

/// An expression around a window function, or around an aggregate with OVER.
pub fn window(
    name: &str,
    args: Vec<Expr>,
    over: Over,
    schema: &DFSchema,
    env: &Env,
) -> Result<Expr> {
    let family = window::FUNCTIONS.iter().chain(aggregate::FUNCTIONS);
    over.apply(find(name, family)?.apply(args, schema, env)?, schema)
}

/// The rows that a table function, such as `explode`, makes of each row.
pub fn table_function(name: &str, args: Vec<Expr>, schema: &DFSchema, env: &Env) -> Result<Rows> {
    find(name, table::FUNCTIONS)?.apply(args, schema, env)
}

fn find<T>(
    name: &str,
    functions: impl IntoIterator<Item = &'static Function<T>>,
) -> Result<&'static Function<T>> {
    let mut functions = functions.into_iter();
    if let Some(function) = functions.find(|function| function.name.eq_ignore_ascii_case(name)) {
        return Ok(function);
    }
    let place = match describe(name)?.kind {
        Kind::Scalar => "makes one value of each row, and takes no OVER, DISTINCT or LATERAL VIEW",
        Kind::Aggregate => "is an aggregate, which cannot be used here",
        Kind::Window => "needs an OVER clause",
        Kind::Table => "makes rows, so it must be alone in SELECT or follow LATERAL VIEW",
    };
    Err(Error::invalid(format!("`{name}` {place}")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_name_is_in_the_table_once_and_in_lower_case() {
        for pair in super::list().windows(2) {
            assert_ne!(pair[0].name, pair[1].name);
            assert_eq!(pair[0].name, pair[0].name.to_lowercase());
        }
    }
}
