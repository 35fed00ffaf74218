//! Functions of the session rather than of data, and `assert_true`.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, NullArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, lit};

use super::kernel::{stable_value, written};
use super::{Call, Function, kernel, null, volatile_kernel};
use crate::error::{Error, Result};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("assert_true", 1..=1, "assert_true(condition)", assert_true),
    Function::new("current_database", 0..=0, "current_database()", |call| Ok(lit(&call.env.database))),
    Function::new("current_user", 0..=0, "current_user()", current_user),
    Function::new("logged_in_user", 0..=0, "logged_in_user()", |_| null(&DataType::Utf8)),
    Function::new("uuid", 0..=0, "uuid()", uuid),
    Function::new("version", 0..=0, "version()", |_| Ok(lit(concat!("2.3.9 lalian-", env!("CARGO_PKG_VERSION"))))),
];

fn assert_true(call: &Call) -> Result<Expr> {
    Ok(kernel(
        call.name,
        DataType::Null,
        vec![call.boolean(0)?],
        |arrays| {
            if arrays[0].as_boolean().true_count() < arrays[0].len() {
                return Err(Error::Data(
                    "assert_true failed: its condition is false or NULL in a row".to_owned(),
                ));
            }
            Ok(Arc::new(NullArray::new(arrays[0].len())))
        },
    ))
}

fn current_user(call: &Call) -> Result<Expr> {
    let name = ["HADOOP_USER_NAME", "USER", "LOGNAME"]
        .iter()
        .find_map(|key| std::env::var(key).ok());
    Ok(stable_value(call.name, name.as_deref().into()))
}

/// A random UUID, of version 4.
fn uuid(call: &Call) -> Result<Expr> {
    Ok(volatile_kernel(
        call.name,
        DataType::Utf8,
        Vec::new(),
        |_, rows| {
            written(rows, None, |_, out| {
                let [a, b, c, d, e] =
                    [32, 16, 12, 14, 48].map(|bits| rand::random::<u64>() >> (64 - bits));
                let _ = write!(out, "{a:08x}-{b:04x}-4{c:03x}-{:04x}-{e:012x}", d | 0x8000);
            })
        },
    ))
}
