//! Runs the `console` blocks of the READMEs and of `docs/`, and compares what they show.
//!
//! Each page starts in a fresh copy of the example project. Beyond trycmd's syntax, a block may
//! say `$ cd DIR`, and any time such as `0.02 s` stands for every other.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use regex::Regex;

use crate::support::{Sandbox, binary, repository};

fn pages() -> Vec<PathBuf> {
    let list = |folder| {
        fs::read_dir(repository(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let is_readme = |path: &PathBuf| {
        path.file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("README")
    };
    let pages = list(".").filter(is_readme).chain(list("docs"));
    pages
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

#[test]
fn the_examples_show_what_the_program_prints() {
    let block = Regex::new(r"(?ms)^```console\n(.*?)\n*^```").unwrap();
    let time = Regex::new(r"\d+\.\d+ s\b").unwrap();
    let cd = Regex::new(r"(?m)^\$ cd ").unwrap();
    let mut commands = 0;
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let session: String = block
            .captures_iter(&text)
            .map(|found| format!("{}\n", &found[1]))
            .collect();
        let session = time
            .replace_all(&session, "[..] s")
            .replace("\n\n$ ", "\n$ ");
        commands += session.matches("$ lalian").count();

        // trycmd runs `NAME.md` in the folder `NAME.in`.
        let (project, cases) = (Sandbox::example(), Sandbox::new());
        let mut folder = project.root().to_owned();
        for (number, mut part) in cd.split(&session).enumerate() {
            if number > 0 {
                let (dir, rest) = part.split_once('\n').unwrap();
                (folder, part) = (folder.join(dir), rest);
            }
            if part.is_empty() {
                continue;
            }
            let name =
                format!("{}-{number}", page.file_stem().unwrap().display()).replace('.', "-");
            // trycmd splits each line into words on its own, which would break a quoted query.
            let part = part.replace("\n> ", " ").replace("\n$ ", "\n\n$ ");
            cases.write(format!("{name}.md"), format!("```console\n{part}\n```\n"));
            symlink(&folder, cases.path(format!("{name}.in"))).unwrap();
            trycmd::TestCases::new()
                .register_bin("lalian", binary())
                .env("TZ", "UTC")
                .case(cases.path(format!("{name}.md")))
                .run();
        }
    }
    assert!(commands > 0);
}
