//! The form in which a part of a plan goes to another process.
//!
//! Each layer packs and unpacks its own operators, and none of them knows the wire format.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};

/// Plain facts, beside what only DataFusion can serialise: types, values and expressions.
#[derive(Debug, Clone)]
pub struct Parcel {
    /// Whatever serde can hold.
    pub facts: Value,
    /// The columns that `exprs` refer to.
    pub schema: SchemaRef,
    /// Expressions and constants.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
}

impl Parcel {
    /// A parcel with `exprs` over `schema`.
    pub fn new(
        facts: &impl Serialize,
        schema: SchemaRef,
        exprs: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Self> {
        Ok(Self {
            facts: serde_json::to_value(facts).map_err(Self::damaged)?,
            schema,
            exprs,
        })
    }

    /// A parcel of facts alone.
    pub fn of(facts: &impl Serialize) -> Result<Self> {
        Self::new(facts, Arc::new(Schema::empty()), Vec::new())
    }

    /// The facts, in the type in which they were packed.
    pub fn facts<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.facts).map_err(Self::damaged)
    }

    /// The expression at a position, if it is a constant.
    pub fn constant(&self, at: usize) -> Option<&ScalarValue> {
        Some(self.exprs.get(at)?.downcast_ref::<Literal>()?.value())
    }

    /// The error for a parcel that does not hold what it should.
    pub fn damaged(cause: impl std::fmt::Display) -> Error {
        Error::Data(format!("a part of the plan cannot be shipped: {cause}"))
    }
}
