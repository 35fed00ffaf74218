//! Tests that run the real program, one module per subject.
#![cfg(test)]

mod cases;
mod catalog;
mod cluster;
mod columnar_formats;
mod commands;
mod crash;
mod declarations;
mod docs;
mod example;
mod hazards;
mod histories;
mod hiveql;
mod incremental;
mod mistakes;
mod output;
mod questions;
mod repairs;
mod scaffold;
mod slt;
mod stores;
mod support;
mod text_formats;
mod windows;
mod wrappers;
mod zipper;
