//! The accidents that corrupt history tables kept with other tools, each as a short story.
//!
//! They run on the store that `LALIAN_TEST_STORE` names, so they handle the warehouse's files only
//! through [`crate::support::Sandbox`].

mod bad_days;
mod edits;
mod meanwhile;
mod questions;
mod repairs;
mod scheduling;
mod several;
mod targets;
