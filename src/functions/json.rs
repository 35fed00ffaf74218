//! `get_json_object`, and the columns of `json_tuple`.

use datafusion::arrow::datatypes::{DataType, Utf8Type};
use datafusion::logical_expr::Expr;

use super::Function;
use super::json_path::JsonPath;
use super::rowwise::Rowwise;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Function] = &[Function::new(
    "get_json_object",
    2..=2,
    "get_json_object(json, '$.key[0]')",
    |call| {
        follow(call.name, call.text(0)?, call.text(1)?, |path| {
            Ok(JsonPath::new(path))
        })
    },
)];

/// The member of an object that `key` names. Both arguments are text.
pub(super) fn member(document: Expr, key: Expr) -> Result<Expr> {
    follow("json_member", document, key, |key| {
        Ok(Some(JsonPath::member(key)))
    })
}

fn follow(
    name: &str,
    document: Expr,
    path: Expr,
    compile: fn(&str) -> Result<Option<JsonPath>>,
) -> Result<Expr> {
    let mut kernel = Rowwise::new(name, [document]);
    let path = kernel.pattern(path, compile)?;
    Ok(kernel.batch(DataType::Utf8, move |batch| {
        batch.written::<Utf8Type, Vec<u8>>(|row, out| {
            path.with(row, |path| match path {
                Some(path) => Ok(path.write(row.text(0), out)?.then_some(())),
                None => Ok(None),
            })
        })
    }))
}
