//! A throwaway project, and the real binary run inside it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

/// The program under test.
pub fn binary() -> PathBuf {
    env!("CARGO_BIN_EXE_lalian").into()
}

/// A path in this repository.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Copies a file, or a folder with all that it holds.
pub fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let entry = entry.unwrap();
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::copy(from, to).unwrap();
    }
}

/// A temporary folder in which commands run. Paths are relative to it.
pub struct Sandbox {
    dir: TempDir,
}

impl Sandbox {
    /// An empty folder, which is no project.
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self { dir }
    }

    /// The project at the repository's root, with nothing built.
    pub fn example() -> Self {
        let sandbox = Self::new();
        for part in ["lalian.toml", "sql", "warehouse/order"] {
            copy(&repository(part), &sandbox.path(part));
        }
        sandbox
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Replaces text in a file, which must hold it.
    #[track_caller]
    pub fn edit(&self, path: impl AsRef<Path>, old: &str, new: &str) -> &Self {
        let text = self.read(&path);
        assert!(text.contains(old), "no {old:?} in:\n{text}");
        self.write(path, text.replace(old, new))
    }

    /// The call of `lalian`, for tests that set more on it or do not wait for it.
    pub fn command<S: AsRef<OsStr>>(&self, args: &[S]) -> Command {
        let mut command = Command::new(binary());
        command.args(args).current_dir(self.root());
        command.env("TZ", "UTC").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::null());
        command
    }

    /// Runs `lalian` to its end.
    pub fn lalian(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs a script through `lalian sql`.
    pub fn sql(&self, script: &str) -> Ran {
        self.lalian(&["sql", "-e", script])
    }

    /// The rows that a script prints, which must succeed.
    #[track_caller]
    pub fn rows(&self, script: &str) -> Vec<String> {
        self.sql(script).rows()
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that standard error holds `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let said = &self.stderr;
        assert!(said.contains(words), "no {words:?} in:\n{said}");
        self
    }

    /// Asserts that standard output holds `words`.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        let printed = &self.stdout;
        assert!(printed.contains(words), "no {words:?} in:\n{printed}");
        self
    }

    /// The lines of standard output, after success; fields keep their tabs.
    #[track_caller]
    pub fn rows(self) -> Vec<String> {
        self.ok().stdout.lines().map(str::to_owned).collect()
    }

    /// As [`Ran::rows`], for a result whose order is not promised.
    #[track_caller]
    pub fn sorted_rows(self) -> Vec<String> {
        let mut rows = self.rows();
        rows.sort();
        rows
    }
}
