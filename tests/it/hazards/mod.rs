//! The accidents that corrupt history tables kept with other tools, each as a short story.

mod bad_days;
mod edits;
mod meanwhile;
mod questions;
mod repairs;
mod scheduling;
mod several;
mod targets;
