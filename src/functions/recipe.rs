//! How each kernel was made, so that another process can make it again.
//!
//! A kernel is a closure, which cannot be sent. But a builder sees only its arguments' types and
//! constants, so the same call over stand-in columns makes the same kernels in the same order.
//! Every builder runs within [`Recipe::follow`], and a kernel notes the recipe that is being followed.
#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::cell::RefCell;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};

use crate::types::{HiveType, Zone};

/// One call of a builder.
#[derive(Debug, PartialEq)]
pub(super) struct Recipe {
    pub builder: Builder,
    pub zone: Zone,
    /// Each argument's type, and its value if it is a constant.
    pub args: Vec<(DataType, Option<ScalarValue>)>,
}

/// The ways into this module that make kernels.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Builder {
    /// An entry in the table of names.
    Named {
        name: String,
        now: DateTime<Utc>,
        database: String,
    },
    /// A conversion to the type of a second argument.
    Convert,
    Cast(HiveType),
    Interval(String),
    Numbered(usize),
}

/// A recipe, and how many kernels it made before the one in question.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Origin {
    pub recipe: Arc<Recipe>,
    pub number: usize,
}

thread_local! {
    /// The origin of the next kernel. Builders never await, so it cannot leak to another's kernels.
    static NEXT: RefCell<Option<Origin>> = const { RefCell::new(None) };
}

impl Recipe {
    pub fn new<'a>(
        builder: Builder,
        zone: Zone,
        args: impl IntoIterator<Item = (&'a Expr, &'a DataType)>,
    ) -> Self {
        let args = args.into_iter();
        Self {
            builder,
            zone,
            args: (args.map(|(arg, ty)| (ty.clone(), arg.as_literal().cloned()))).collect(),
        }
    }

    /// Calls `build`, which does what this recipe says.
    pub fn follow<T>(self, build: impl FnOnce() -> T) -> T {
        let recipe = Arc::new(self);
        let outer = NEXT.replace(Some(Origin { recipe, number: 0 }));
        let built = build();
        NEXT.set(outer);
        built
    }
}

impl Origin {
    /// The origin of a kernel that is being made now.
    pub fn next() -> Option<Self> {
        NEXT.with_borrow_mut(|next| {
            let next = next.as_mut()?;
            let origin = next.clone();
            next.number += 1;
            Some(origin)
        })
    }
}
