//! Holds the list in `docs/functions.md` equal to the table of names.

use std::fs;

use super::{Kind, list};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");
const HEADING: &str = "\n## Every function\n";

fn section() -> String {
    let mut text = HEADING.to_owned();
    for (kind, title) in [
        (Kind::Scalar, "Scalar functions and operators"),
        (Kind::Aggregate, "Aggregates"),
        (Kind::Window, "Window functions"),
        (Kind::Table, "Table functions"),
    ] {
        text += &format!("\n### {title}\n\n```text\n");
        for function in list().iter().filter(|function| function.kind == kind) {
            text.extend([function.usage, "\n"]);
        }
        text += "```\n";
    }
    text
}

#[test]
fn the_manual_lists_every_function() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(HEADING).unwrap();
    let wanted = format!("{prose}{}", section());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, wanted).unwrap();
    }
    assert!(
        page == wanted,
        "run `UPDATE_DOCS=1 cargo test the_manual_lists`"
    );
}
