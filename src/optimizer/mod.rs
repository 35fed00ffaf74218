//! Plan rewrites and operators that change speed and never results.
//!
//! `lalian.optimize=false` leaves all of them out, and the tests hold the two plans equal.

mod implied_bounds;
mod keys;
mod per_distinct;
mod shift;
mod window;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;

pub use self::keys::{distinct, hash_keys};
pub use self::shift::Shift;

/// Adds our rules to DataFusion's own.
pub fn install(builder: SessionStateBuilder) -> SessionStateBuilder {
    builder
        .with_optimizer_rule(Arc::new(implied_bounds::ImpliedBounds))
        .with_query_planner(Arc::new(window::WindowPlanner))
        .with_physical_optimizer_rule(Arc::new(per_distinct::PerDistinctRule))
}
