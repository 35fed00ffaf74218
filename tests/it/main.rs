//! Tests that run the real program, one module per subject.
#![cfg(test)]

mod catalog;
mod crash;
mod cases;
mod hiveql;
mod support;
mod columnar_formats;
mod text_formats;
mod example;
mod hazards;
mod histories;
mod zipper;
mod commands;
mod output;
mod questions;
mod scaffold;
mod slt;
mod docs;
mod incremental;
mod windows;
mod wrappers;
