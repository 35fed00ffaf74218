//! From a LOCATION as SQL spells it to a directory on this machine, on HDFS or on S3.
//!
//! The manifest names a directory by a [`Dir`], which is relative wherever it can be, so that a
//! project still works after it is moved or copied.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::remote::{is_remote, split};
use super::state::StateDir;
use crate::error::{Error, Result};

/// A project's directory, its warehouse, and its `[locations]`.
#[derive(Debug, Clone)]
pub struct Locations {
    project: PathBuf,
    warehouse: PathBuf,
    /// Prefixes without a closing slash, longest first, and what stands in for each.
    prefixes: Vec<(String, String)>,
}

impl Locations {
    /// Relative paths, `warehouse` among them, start at `project`.
    pub fn new(
        project: &Path,
        warehouse: &str,
        prefixes: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let project =
            normalized(&std::path::absolute(project).map_err(Error::io("find", project))?);
        let mut prefixes: Vec<_> = prefixes
            .into_iter()
            .map(|(prefix, target)| (prefix.trim_end_matches('/').to_owned(), target))
            .collect();
        prefixes.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        let warehouse = place(&project, warehouse)?;
        Ok(Self {
            project,
            warehouse,
            prefixes,
        })
    }

    /// The project's directory.
    pub fn project(&self) -> &Path {
        &self.project
    }

    /// The directory of the default database, and of lalian's own state.
    pub fn warehouse(&self) -> &Path {
        &self.warehouse
    }

    /// The path that `location` stands for, after `[locations]`.
    pub fn resolve(&self, location: &str) -> Result<PathBuf> {
        let mapped = self.prefixes.iter().find_map(|(prefix, target)| {
            let rest = location.strip_prefix(prefix)?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{target}{rest}"))
        });
        let location = mapped.as_deref().unwrap_or(location);
        // As in Hive, a path without a server is on the HDFS that has the warehouse.
        let hdfs = split(&self.warehouse).filter(|(server, _)| server.starts_with("hdfs:"));
        let path = location.strip_prefix("hdfs://").unwrap_or(location);
        match hdfs.filter(|_| path.starts_with('/')) {
            Some((server, _)) => place(&self.project, &format!("{server}{path}")),
            None => place(&self.project, location),
        }
    }

    /// The path that the LOCATION of a partition stands for. A relative one is under `table`.
    pub(super) fn resolve_under(&self, table: &Path, location: &str) -> Result<PathBuf> {
        if location.starts_with('/') || location.starts_with("file:") || location.contains("://") {
            self.resolve(location)
        } else {
            Ok(normalized(&table.join(location)))
        }
    }

    /// The path on this machine that `LOAD DATA LOCAL` means, which `[locations]` does not touch.
    pub fn resolve_local(&self, path: &str) -> Result<PathBuf> {
        let here = std::env::current_dir().map_err(Error::io("find", Path::new(".")))?;
        local(&here, path).ok_or_else(|| Error::invalid(format!("{path} is not a local path")))
    }

    /// A LOCATION that stands for `path`.
    pub fn spell(&self, path: &Path) -> String {
        if is_remote(path) {
            return path.display().to_string();
        }
        format!(
            "file:{}",
            path.strip_prefix(&self.project).unwrap_or(path).display()
        )
    }

    pub(super) fn state(&self) -> StateDir {
        StateDir::within(&self.warehouse)
    }

    /// The manifest's name for the directory at `path`.
    pub(super) fn dir(&self, path: &Path) -> Dir {
        let mut start = String::from("./");
        for base in self.warehouse.ancestors() {
            if let Ok(rest) = path.strip_prefix(base) {
                return Dir(start).join(&rest.to_string_lossy());
            }
            if base == self.project || !base.starts_with(&self.project) {
                break;
            }
            start = format!("{}../", start.strip_prefix("./").unwrap_or(&start));
        }
        Dir(format!("{}/", path.to_string_lossy().trim_end_matches('/')))
    }

    /// The inverse of [`Self::dir`].
    pub(super) fn path(&self, dir: &Dir) -> PathBuf {
        let named = Path::new(&dir.0);
        match is_remote(named) {
            true => normalized(named),
            false => normalized(&self.warehouse.join(named)),
        }
    }
}

/// The path or URL that `location` names.
fn place(base: &Path, location: &str) -> Result<PathBuf> {
    if let Some(path) = local(base, location) {
        return Ok(path);
    }
    let (scheme, rest) = location.split_once("://").unwrap_or_default();
    let server = rest.split('/').next().unwrap_or_default();
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "hdfs" => "hdfs",
        "s3" | "s3a" | "s3n" => "s3",
        _ => {
            let server = server.rsplit('@').next().unwrap_or_default();
            return Err(Error::Usage(format!(
                "lalian cannot reach {scheme}://{server}; say which folder, or which hdfs:// or \
                 s3:// URL, stands for it under [locations] in lalian.toml"
            )));
        }
    };
    if server.contains('@') || (scheme == "s3" && server.contains(':')) {
        return Err(Error::Usage(format!(
            "an {scheme}:// URL may not hold a user or a key, which would be recorded with it; \
             give them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in HADOOP_USER_NAME"
        )));
    }
    if server.is_empty() {
        return Err(Error::Usage(format!(
            "{location} names no server; put the name service or the bucket after {scheme}://"
        )));
    }
    Ok(normalized(Path::new(&format!("{scheme}://{rest}"))))
}

/// The path that `location` names, unless it is the URL of another machine.
fn local(base: &Path, location: &str) -> Option<PathBuf> {
    let path = match location.strip_prefix("file:") {
        Some(rest) => match rest.strip_prefix("//") {
            Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest))
                .filter(|path| path.starts_with('/'))?,
            None => rest,
        },
        None if location.contains("://") => return None,
        None => location,
    };
    Some(normalized(&base.join(path)))
}

/// An absolute path or a URL, without `.` and `..`.
fn normalized(path: &Path) -> PathBuf {
    if let Some((server, key)) = split(path) {
        let url = format!(
            "{server}{}",
            normalized(&Path::new("/").join(key)).display()
        );
        return url.trim_end_matches('/').into();
    }
    let mut result = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            result.pop();
        } else {
            result.push(component);
        }
    }
    result
}

/// A directory as the manifest names it: `./orders/dt=1/` in the warehouse, `../data/` elsewhere in
/// the project, or else absolute. The closing slash makes a directory a prefix of all below it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Dir(String);

impl Dir {
    pub fn join(&self, below: &str) -> Self {
        match below {
            "" => self.clone(),
            _ => Self(format!("{}{below}/", self.0)),
        }
    }

    /// Whether `other` is this directory or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// The names on the way from `root` down to this directory.
    pub fn below<'a>(&'a self, root: &Self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.0
            .strip_prefix(&root.0)
            .unwrap_or_default()
            .split_terminator('/')
    }

    /// Every directory that contains this one, outermost first and this one last.
    pub fn lineage(&self) -> impl Iterator<Item = Self> {
        self.0
            .match_indices('/')
            .map(|(at, _)| Self(self.0[..=at].to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locations(warehouse: &str) -> Locations {
        let prefixes = [
            ("hdfs://ns1/tmp/", "warehouse"),
            ("hdfs://ns1/tmp/big", "/mnt/big"),
        ];
        let prefixes = prefixes.map(|(prefix, target)| (prefix.to_owned(), target.to_owned()));
        Locations::new(Path::new("/p"), warehouse, prefixes).unwrap()
    }

    #[test]
    fn the_longest_prefix_of_whole_names_is_replaced() {
        let resolve = |location| locations("warehouse").resolve(location);
        for (location, path) in [
            ("hdfs://ns1/tmp/order/", "/p/warehouse/order"),
            ("hdfs://ns1/tmp/big/t", "/mnt/big/t"),
            ("hdfs://ns1/tmp/bigger", "/p/warehouse/bigger"),
            ("file:///data/x", "/data/x"),
            ("file:/data/../x", "/x"),
            ("data/x", "/p/data/x"),
        ] {
            assert_eq!(resolve(location).unwrap(), Path::new(path));
        }
        let error = resolve("oss://bucket/t").unwrap_err().to_string();
        assert!(error.contains("[locations]"), "{error}");
    }

    #[test]
    fn a_url_stays_on_its_server() {
        for (warehouse, location, url) in [
            ("w", "hdfs://ns1/tmpx//t/", "hdfs://ns1/tmpx/t"),
            ("w", "s3a://bucket/a/../../b", "s3://bucket/b"),
            ("hdfs://ns2/w", "/data/t", "hdfs://ns2/data/t"),
            ("hdfs://ns2/w", "hdfs:///data/t", "hdfs://ns2/data/t"),
            ("hdfs://ns2/w", "file:/data/t", "/data/t"),
        ] {
            let locations = locations(warehouse);
            let place = locations.resolve(location).unwrap();
            assert_eq!(place.to_str(), Some(url));
            assert_eq!(locations.path(&locations.dir(&place)).to_str(), Some(url));
        }
    }

    #[test]
    fn a_url_with_a_key_is_refused_without_repeating_it() {
        for location in ["s3a://id:hush@bucket/t", "s3://id:hush/hush@bucket/t"] {
            let error = locations("w").resolve(location).unwrap_err().to_string();
            assert!(error.contains("AWS_") && !error.contains("hush"), "{error}");
        }
    }

    #[test]
    fn a_directory_within_the_project_is_named_relatively() {
        for (warehouse, path, name) in [
            ("var/wh", "/p/var/wh/t/dt=1", "./t/dt=1/"),
            ("var/wh", "/p/data", "../../data/"),
            ("var/wh", "/data", "/data/"),
            ("/wh", "/p/data", "/p/data/"),
            (".", "/p/data", "./data/"),
        ] {
            let locations = locations(warehouse);
            let dir = locations.dir(Path::new(path));
            assert_eq!(dir.0, name);
            assert_eq!(locations.path(&dir), Path::new(path));
        }
    }
}
