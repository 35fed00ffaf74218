//! A throwaway project, and the real binary run inside it.

pub mod remote;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use self::remote::Remote;
pub use self::remote::Store;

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
///
/// Once it is [moved to](Self::moved_to) a server, its methods find there what they are told is in
/// `warehouse/`, so a test that handles files only through them holds on any store.
pub struct Sandbox {
    dir: TempDir,
    warehouse: Option<Remote>,
    variables: Vec<(String, String)>,
}

impl Sandbox {
    /// An empty folder, which is no project.
    pub fn new() -> Self {
        let dir = TempDir::new().unwrap();
        Self {
            dir,
            warehouse: None,
            variables: Vec::new(),
        }
    }

    /// The project at the repository's root, with nothing built.
    pub fn example() -> Self {
        let sandbox = Self::new();
        for part in ["lalian.toml", "sql", "warehouse/order"] {
            copy(&repository(part), &sandbox.path(part));
        }
        sandbox
    }

    /// A template's project with its sample data, and nothing built.
    pub fn template(name: &str) -> Self {
        let sandbox = Self::new();
        sandbox.lalian(&["init", ".", "--template", name]).ok();
        sandbox
    }

    /// The project with its warehouse in a new directory of `store`.
    pub fn moved_to(self, store: Store) -> Self {
        if store == Store::Disk {
            return self;
        }
        let name: u64 = rand::random();
        self.moved_into(Remote::new(store, &format!("/tests/{name:x}/warehouse")))
    }

    /// The project with its warehouse at `warehouse`, which the first line of `lalian.toml` names.
    pub fn moved_into(mut self, warehouse: Remote) -> Self {
        let files = self.contents("warehouse");
        if self.exists("warehouse") {
            self.remove("warehouse");
        }
        let config = fs::read_to_string(self.path("lalian.toml")).unwrap_or_default();
        let config = format!("warehouse = '{}'\n{config}", warehouse.url());
        self.warehouse = Some(warehouse);
        for (file, bytes) in files {
            self.write(file, bytes);
        }
        self.write("lalian.toml", config);
        self
    }

    /// A copy on the same store, in which every file has a new time and inode.
    pub fn copied(&self) -> Self {
        let copied = Self::new();
        copy(self.root(), copied.root());
        let Some(warehouse) = &self.warehouse else {
            return copied;
        };
        for (file, bytes) in self.contents("warehouse") {
            copied.write(file.strip_prefix(self.root()).unwrap(), bytes);
        }
        let line = format!("warehouse = '{}'\n", warehouse.url());
        copied.edit("lalian.toml", &line, "");
        copied.moved_to(warehouse.store)
    }

    /// Sets a variable for every later command.
    pub fn export(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    pub fn root(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root().join(path)
    }

    /// Where `path` is, if that is on a server.
    fn remote(&self, path: impl AsRef<Path>) -> Option<Remote> {
        let path = self.path(path);
        let below = path.strip_prefix(self.path("warehouse")).ok()?;
        Some(self.warehouse.as_ref()?.join(below.to_str().unwrap()))
    }

    /// The LOCATION of `path`.
    pub fn location(&self, path: impl AsRef<Path>) -> String {
        match self.remote(&path) {
            Some(remote) => remote.url(),
            None => format!("file:{}", self.path(path).display()),
        }
    }

    /// Writes a file, making its folders.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> &Self {
        if let Some(remote) = self.remote(&path) {
            remote.write(contents.as_ref());
            return self;
        }
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8(self.bytes(path)).unwrap()
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> Vec<u8> {
        match self.remote(&path) {
            Some(remote) => remote.read(),
            None => fs::read(self.path(path)).unwrap(),
        }
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        match self.remote(&path) {
            Some(remote) => remote.exists(),
            None => self.path(path).exists(),
        }
    }

    /// Makes an empty folder, which on S3 is a marker object.
    pub fn make_dir(&self, path: impl AsRef<Path>) -> &Self {
        match self.remote(&path) {
            Some(remote) => remote.make_dir(),
            None => fs::create_dir_all(self.path(path)).unwrap(),
        }
        self
    }

    /// Removes a file, or a folder with all that it holds, which must exist.
    #[track_caller]
    pub fn remove(&self, path: impl AsRef<Path>) -> &Self {
        let path = self.path(path);
        assert!(self.exists(&path), "there is no {path:?}");
        match self.remote(&path) {
            Some(remote) => remote.remove(),
            None if path.is_dir() => fs::remove_dir_all(path).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        self
    }

    /// The names in a folder, in order, but for the file that keeps an empty one alive on S3.
    pub fn names(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let mut names = match self.remote(&folder) {
            Some(remote) => remote.names(),
            None => (fs::read_dir(self.path(folder)).into_iter().flatten())
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .collect(),
        };
        names.retain(|name| name != "_EMPTY");
        names.sort();
        names
    }

    /// Every file below a folder.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let folder = self.path(folder);
        if let Some(remote) = self.remote(&folder) {
            return remote
                .files()
                .iter()
                .map(|file| folder.join(file))
                .collect();
        }
        let paths = self
            .names(&folder)
            .into_iter()
            .map(|name| folder.join(name));
        let files = paths.flat_map(|path| {
            if path.is_dir() {
                self.files(path)
            } else {
                vec![path]
            }
        });
        files.collect()
    }

    /// Every file below a folder, with its bytes.
    pub fn contents(&self, folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = self.files(folder).into_iter();
        files.map(|file| (file.clone(), self.bytes(file))).collect()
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
        command.envs(self.variables.iter().cloned());
        command.stdin(Stdio::null());
        command
    }

    /// Runs `lalian` to its end.
    pub fn lalian(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs `lalian` to its end, with more variables.
    pub fn lalian_with(&self, variables: &[(&str, &str)], args: &[&str]) -> Ran {
        let mut command = self.command(args);
        command
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .into()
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
