//! A project: the library's entry point.
//!
//! Opening one reads `lalian.toml` and the declarations in `sql/*.sql`, and touches nothing in the
//! warehouse.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::config::{Config, FILE_NAME};
use super::questions::AsOf;
use super::{Pipeline, scripts};
use crate::error::{Error, Result, Source, nearest};
use crate::hiveql::Variables;
use crate::session::{Engine, Options, Session, ddl};
use crate::types::{Day, Zone};
use crate::warehouse::{Catalog, Locations, Warehouse};

/// A folder with `lalian.toml`: its tables, its pipelines and its warehouse.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    /// Whether there is a `lalian.toml`.
    is_configured: bool,
    pub(super) pipelines: Arc<[Pipeline]>,
    locations: Locations,
    declared: Catalog,
    engine: Engine,
    variables: Variables,
    zone: Zone,
}

impl Project {
    /// Opens the project in `dir`.
    pub fn open(dir: &Path, options: Options) -> Result<Self> {
        Self::load(Some(dir), dir, &options).and_then(without_errors)
    }

    /// Opens the project that `start` lies in. Outside any, gives one with no pipelines and the
    /// warehouse `start/warehouse`, which is made at the first write.
    pub fn find(start: &Path, options: Options) -> Result<Self> {
        Self::load(None, start, &options).and_then(without_errors)
    }

    /// Opens the `named` project or the one around `start`, with the declarations that are right
    /// and the errors of those that are not.
    pub(super) fn load(
        named: Option<&Path>,
        start: &Path,
        options: &Options,
    ) -> Result<(Self, Vec<Error>)> {
        let start = named.unwrap_or(start);
        let start = start.canonicalize().map_err(|_| no_project(start))?;
        let reach = if named.is_some() { 1 } else { usize::MAX };
        let found = start
            .ancestors()
            .take(reach)
            .find(|dir| dir.join(FILE_NAME).exists());
        let (source, declarations) = match found {
            Some(root) => (
                scripts::read(root, Path::new(FILE_NAME))?,
                scripts::read_folder(root, Path::new("sql"))?,
            ),
            None if named.is_some() => return Err(no_project(&start)),
            None => (
                Source {
                    name: FILE_NAME.into(),
                    text: String::new(),
                },
                Vec::new(),
            ),
        };
        let (root, config) = (found.unwrap_or(&start), Config::parse(source)?);

        let mut variables = options.variables()?;
        for (name, value) in &config.vars {
            if options.hivevars.iter().all(|(given, _)| given != name) {
                variables.set_var(name, value);
            }
        }
        let (declared, errors) = ddl::declare_all(&declarations, &variables);
        let locations = Locations::new(root, &config.warehouse, config.locations)?;
        let mut project = Self {
            root: root.to_owned(),
            is_configured: found.is_some(),
            pipelines: config.pipelines.into(),
            locations,
            declared,
            engine: Engine::new(options)?,
            variables,
            zone: Zone::UTC,
        };
        project.zone = project.session()?.zone()?;
        Ok((project, errors))
    }

    /// The project's folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The pipelines, each after those that feed it.
    pub fn pipelines(&self) -> &[Pipeline] {
        &self.pipelines
    }

    /// The time zone: `hive.local.time.zone`, else the machine's.
    pub fn zone(&self) -> Zone {
        self.zone
    }

    /// The day that it is in [`Self::zone`].
    pub fn today(&self) -> Day {
        self.zone.today()
    }

    /// A new session, in which to run SQL on the project's tables.
    pub fn session(&self) -> Result<Session> {
        let session = Session::new(
            self.warehouse(),
            self.engine.clone(),
            self.variables.clone(),
        );
        Ok(session.with_snapshots(Arc::new(AsOf(Arc::clone(&self.pipelines)))))
    }

    /// A handle with temporary tables of its own.
    pub(super) fn warehouse(&self) -> Warehouse {
        Warehouse::open(self.locations.clone(), self.declared.clone())
    }

    /// An error outside any project.
    pub(super) fn require_configuration(&self) -> Result<()> {
        if self.is_configured {
            Ok(())
        } else {
            Err(no_project(&self.root))
        }
    }

    /// The pipeline called `name`, or else all of them, of which there must be one.
    pub(super) fn select(&self, name: Option<&str>) -> Result<Vec<&Pipeline>> {
        self.require_configuration()?;
        let all = self.pipelines.iter();
        let chosen: Vec<_> = all
            .clone()
            .filter(|p| name.is_none_or(|name| p.name == name))
            .collect();
        let names: Vec<_> = all.map(|pipeline| pipeline.name.as_str()).collect();
        match name {
            _ if !chosen.is_empty() => Ok(chosen),
            Some(name) if !names.is_empty() => Err(Error::Usage(match nearest(name, &names) {
                Some(near) => format!("there is no pipeline `{name}`; did you mean `{near}`?"),
                None => format!(
                    "there is no pipeline `{name}`; {FILE_NAME} has {}",
                    names.join(", ")
                ),
            })),
            _ => Err(Error::Usage(format!(
                "{} has no [pipeline.NAME]; `lalian init DIR` writes an example",
                self.root.join(FILE_NAME).display()
            ))),
        }
    }
}

fn without_errors((project, errors): (Project, Vec<Error>)) -> Result<Project> {
    errors.into_iter().next().map_or(Ok(project), Err)
}

fn no_project(dir: &Path) -> Error {
    Error::Usage(format!(
        "{} is not a project: it has no {FILE_NAME}. Name one with --project DIR, or make one with \
         `lalian init`.",
        dir.display()
    ))
}
