//! Table functions, which make any number of rows of each row.
//!
//! Each is a set of arrays, one for each column that it makes, which the planner unnests together.

use datafusion::arrow::array::{AsArray, BooleanArray, Int32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};

use super::cast::shared;
use super::collection::{fields_of, list, spans};
use super::{Call, Function, MANY, json, kernel};
use crate::error::Result;

/// Hive's name for each column, and an array of its values. The arrays of one row are equally
/// long, and NULL rather than empty.
pub type Rows = Vec<(String, Expr)>;

pub(super) const FUNCTIONS: &[Function<Rows>] = &[
    Function::new("explode", 1..=1, "explode(array | map)", explode),
    Function::new("posexplode", 1..=1, "posexplode(array)", posexplode),
    Function::new("inline", 1..=1, "inline(array of structs)", inline),
    Function::new("stack", 2..=MANY, "stack(rows, a, b, ...)", stack),
    Function::new(
        "json_tuple",
        2..=MANY,
        "json_tuple(json, key, ...)",
        |call| tuple(call, |at| json::member(call.text(0)?, call.text(at)?)),
    ),
    Function::new(
        "parse_url_tuple",
        2..=MANY,
        "parse_url_tuple(url, 'part', ...)",
        |call| {
            tuple(call, |at| {
                let part = match call
                    .constant_text(at)
                    .and_then(|part| part.strip_prefix("QUERY:"))
                {
                    Some(key) => vec![lit("QUERY"), lit(key)],
                    None => vec![call.arg(at)],
                };
                call.call("parse_url", [vec![call.arg(0)], part].concat())
            })
        },
    ),
];

fn explode(call: &Call) -> Result<Rows> {
    let side = |name| call.call(name, vec![call.arg(0)]);
    match call.types[0] {
        DataType::List(_) => Ok(vec![column(call, "col", call.arg(0))?]),
        DataType::Map(..) => Ok(vec![
            column(call, "key", side("map_keys")?)?,
            column(call, "value", side("map_values")?)?,
        ]),
        _ => Err(call.wrong_type(0, "an array or a map")),
    }
}

fn posexplode(call: &Call) -> Result<Rows> {
    if !matches!(call.types[0], DataType::List(_)) {
        return Err(call.wrong_type(0, "an array"));
    }
    let ty = DataType::new_list(DataType::Int32, true);
    let positions = kernel("positions", ty, vec![call.arg(0)], |arrays| {
        let lists = arrays[0].as_list::<i32>();
        let lengths =
            || spans(lists, lists.offsets()).map(|span| span.map_or(0, |span| span.len()));
        let positions = Int32Array::from_iter_values(lengths().flat_map(|length| 0..length as i32));
        list(
            OffsetBuffer::from_lengths(lengths()),
            shared(positions),
            None,
        )
    });
    Ok(vec![
        column(call, "pos", positions)?,
        column(call, "val", call.arg(0))?,
    ])
}

fn inline(call: &Call) -> Result<Rows> {
    if !matches!(call.types[0], DataType::List(_)) {
        return Err(call.wrong_type(0, "an array of structs"));
    }
    let columns = fields_of(call)?.iter().map(|field| {
        column(
            call,
            field.name(),
            call.call(".", vec![call.arg(0), lit(field.name())])?,
        )
    });
    columns.collect()
}

fn stack(call: &Call) -> Result<Rows> {
    const MOST_ROWS: i64 = 1_000_000;
    let rows @ 1..=MOST_ROWS = call.constant_integer(0)? else {
        return Err(call.invalid(format!("makes from 1 to {MOST_ROWS} rows")));
    };
    let (values, rows) = (&call.args[1..], rows as usize);
    let width = values.len().div_ceil(rows);
    let columns = (0..width).map(|at| {
        let cell = |row| {
            values
                .get(row * width + at)
                .cloned()
                .unwrap_or(lit(ScalarValue::Null))
        };
        Ok((
            format!("col{at}"),
            call.call("array", (0..rows).map(cell).collect())?,
        ))
    });
    columns.collect()
}

/// One row, with a column for each argument after the first.
fn tuple(call: &Call, value: impl Fn(usize) -> Result<Expr>) -> Result<Rows> {
    let column = |at| {
        Ok((
            format!("c{}", at - 1),
            call.call("array", vec![value(at)?])?,
        ))
    };
    (1..call.args.len()).map(column).collect()
}

fn column(call: &Call, name: &str, lists: Expr) -> Result<(String, Expr)> {
    let lists = kernel(
        "null_if_empty",
        lists.get_type(call.schema)?,
        vec![lists],
        |arrays| {
            let lists = arrays[0].as_list::<i32>();
            let empty: BooleanArray = lists
                .offsets()
                .lengths()
                .map(|length| length == 0)
                .collect();
            Ok(nullif(lists, &empty)?)
        },
    );
    Ok((name.to_owned(), lists))
}
