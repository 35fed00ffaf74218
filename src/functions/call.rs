//! One use of a function, as its builder sees it.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::recipe::{Builder, Recipe};
use super::{Env, common_type, convert};
use crate::error::{Error, Result};
use crate::types::{HiveType, type_name};

/// No limit on the number of arguments: `1..=MANY`.
pub(super) const MANY: usize = usize::MAX;

/// An entry in the table of names. Most build an [`Expr`].
#[derive(Debug)]
pub struct Function<T = Expr> {
    /// The name, in lower case.
    pub name: &'static str,
    /// How it is called: `substr(text, start[, length])`.
    pub usage: &'static str,
    arity: RangeInclusive<usize>,
    build: fn(&Call) -> Result<T>,
}

impl<T> Function<T> {
    /// An entry whose builder is only ever given a number of arguments within `arity`.
    pub(super) const fn new(
        name: &'static str,
        arity: RangeInclusive<usize>,
        usage: &'static str,
        build: fn(&Call) -> Result<T>,
    ) -> Self {
        Self {
            name,
            usage,
            arity,
            build,
        }
    }

    pub(super) fn apply(&self, args: Vec<Expr>, schema: &DFSchema, env: &Env) -> Result<T> {
        let types = args.iter().map(|arg| arg.get_type(schema));
        let call = Call {
            name: self.name,
            usage: self.usage,
            types: types.collect::<Result<_, _>>()?,
            args,
            schema,
            env,
        };
        if !self.arity.contains(&call.args.len()) {
            let wanted = match (*self.arity.start(), *self.arity.end()) {
                (1, 1) => "1 argument".to_owned(),
                (1, MANY) => "at least 1 argument".to_owned(),
                (least, MANY) => format!("at least {least} arguments"),
                (least, most) if least == most => format!("{least} arguments"),
                (least, most) => format!("{least} to {most} arguments"),
            };
            return Err(call.invalid(format!("takes {wanted}, not {}", call.args.len())));
        }
        let builder = Builder::Named {
            name: self.name.to_owned(),
            now: env.now,
            database: env.database.clone(),
        };
        Recipe::new(builder, env.zone, call.args.iter().zip(&call.types))
            .follow(|| (self.build)(&call))
    }
}

/// The typed arguments of a function. Positions count from 0.
pub(super) struct Call<'a> {
    pub name: &'static str,
    usage: &'static str,
    pub args: Vec<Expr>,
    pub types: Vec<DataType>,
    pub schema: &'a DFSchema,
    pub env: &'a Env,
}

impl Call<'_> {
    /// The argument as it is.
    pub fn arg(&self, at: usize) -> Expr {
        self.args[at].clone()
    }

    /// The argument as a value of `to`, or NULL where it has none.
    pub fn cast(&self, at: usize, to: &HiveType) -> Result<Expr> {
        self.convert(at, &to.to_arrow())
    }

    /// The same for a type in its Arrow form.
    pub fn convert(&self, at: usize, to: &DataType) -> Result<Expr> {
        convert(self.arg(at), &self.types[at], to, self.env.zone)
            .map_err(|_| self.wrong_type(at, &type_name(to)))
    }

    /// The arguments at `positions`, as values of `to`.
    pub fn convert_all(
        &self,
        positions: impl IntoIterator<Item = usize>,
        to: &DataType,
    ) -> Result<Vec<Expr>> {
        positions
            .into_iter()
            .map(|at| self.convert(at, to))
            .collect()
    }

    /// The type that `rule` finds for all the arguments at `positions`.
    pub fn unify(
        &self,
        positions: impl IntoIterator<Item = usize>,
        rule: fn(&DataType, &DataType) -> Option<DataType>,
    ) -> Result<DataType> {
        positions
            .into_iter()
            .try_fold(DataType::Null, |so_far, at| {
                rule(&so_far, &self.types[at]).ok_or_else(|| {
                    let (a, b) = (type_name(&so_far), type_name(&self.types[at]));
                    self.invalid(format!("cannot mix {a} with {b}"))
                        .help("CAST one of them")
                })
            })
    }

    /// The type in which any of the arguments at `positions` can be the result.
    pub fn common_type(&self, positions: impl IntoIterator<Item = usize>) -> Result<DataType> {
        self.unify(positions, common_type)
    }

    /// The argument, of any type that is not nested, as text.
    pub fn text(&self, at: usize) -> Result<Expr> {
        self.cast(at, &HiveType::String)
    }

    /// The argument, a number or text, as a DOUBLE.
    pub fn double(&self, at: usize) -> Result<Expr> {
        match &self.types[at] {
            DataType::Boolean => Err(self.wrong_type(at, "a number")),
            _ => self.cast(at, &HiveType::Double),
        }
    }

    /// The argument, an integer of any width, as the integer type `to`.
    pub fn integer(&self, at: usize, to: &HiveType) -> Result<Expr> {
        match &self.types[at] {
            ty if ty.is_integer() || ty.is_null() => self.cast(at, to),
            _ => Err(self.wrong_type(at, "an integer")),
        }
    }

    /// The argument, which is a condition.
    pub fn boolean(&self, at: usize) -> Result<Expr> {
        match &self.types[at] {
            DataType::Boolean | DataType::Null => self.cast(at, &HiveType::Boolean),
            _ => Err(self.wrong_type(at, "boolean")),
        }
    }

    /// The argument's value, if there is such an argument and it is a constant.
    pub fn constant(&self, at: usize) -> Option<&ScalarValue> {
        self.args.get(at)?.as_literal()
    }

    /// The same for constant text that is not NULL.
    pub fn constant_text(&self, at: usize) -> Option<&str> {
        self.constant(at)?.try_as_str()?
    }

    /// The value of an argument that has to be a constant integer.
    pub fn constant_integer(&self, at: usize) -> Result<i64> {
        match self.integer(at, &HiveType::BigInt)? {
            Expr::Literal(ScalarValue::Int64(Some(value)), _) => Ok(value),
            _ => Err(self.invalid(format!("needs a constant integer as argument {}", at + 1))),
        }
    }

    /// Another function of the table, over the same columns.
    pub fn call(&self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        super::call(name, args, self.schema, self.env)
    }

    /// "`f` needs an integer as argument 2, not string".
    pub fn wrong_type(&self, at: usize, wanted: &str) -> Error {
        let found = type_name(&self.types[at]);
        self.invalid(format!(
            "needs {wanted} as argument {}, not {found}",
            at + 1
        ))
    }

    /// A wrong call; `complaint` follows the function's name, and its usage is the help.
    pub fn invalid(&self, complaint: impl AsRef<str>) -> Error {
        Error::invalid(format!("`{}` {}", self.name, complaint.as_ref()))
            .help(format!("write {}", self.usage))
    }
}
