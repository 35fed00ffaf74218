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
#[cfg(feature = "cluster")]
pub use self::per_distinct::PerDistinct;
pub use self::shift::Shift;
#[cfg(feature = "cluster")]
pub use self::window::NeighbourExec;

/// Adds our rules to DataFusion's own. Where streams run `apart`, no operator shares state among them.
pub fn install(builder: SessionStateBuilder, apart: bool) -> SessionStateBuilder {
    builder
        .with_optimizer_rule(Arc::new(implied_bounds::ImpliedBounds))
        .with_query_planner(Arc::new(window::WindowPlanner { apart }))
        .with_physical_optimizer_rule(Arc::new(per_distinct::PerDistinctRule))
}
