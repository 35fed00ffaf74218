//! What can go wrong, split by what the caller does next.
//!
//! An [`Error`] keeps its variant on the way through DataFusion, so that the exit code and the
//! place in the SQL survive a query.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;

/// The result of anything in lalian that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text says what happened, where, and what to do next.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// SQL that is wrong, or that lalian does not run.
    #[error("{0}")]
    Sql(Box<SqlError>),
    /// Data that cannot be read or stored as its table declares.
    #[error("{0}")]
    Data(String),
    /// A step on a file that failed.
    #[error("cannot {action}: {source}")]
    Io {
        /// What was being done, such as `write /data/x`.
        action: String,
        /// The system's reason.
        source: Arc<io::Error>,
    },
    /// A query needs more memory than it may use, and cannot spill.
    #[error("out of memory; allow more with --memory. {0}")]
    Memory(String),
    /// A wrong call or configuration.
    #[error("{0}")]
    Usage(String),
    /// An audit failed, so the day was not published.
    #[error("{0}")]
    Audit(String),
    /// The same call can succeed later: a lock is held, or a source day is missing.
    #[error("{0}")]
    Later(String),
    /// The work was cancelled, and what it had staged is discarded.
    #[error("interrupted")]
    Interrupted,
}

/// A fault in SQL, with the words that it is about where they are known.
#[derive(Debug, Clone)]
pub struct SqlError {
    /// What is wrong.
    pub message: String,
    /// Whether Hive would run this SQL although lalian does not.
    pub unsupported: bool,
    /// The words at fault.
    pub place: Option<Place>,
    /// A likely cure, such as "did you mean ...".
    pub help: Option<String>,
}

/// The text of a script as its author wrote it, before variables are filled in.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    /// A path, or a label such as `-e`.
    pub name: String,
    /// The whole text.
    pub text: String,
}

/// A stretch of a [`Source`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// The script.
    pub source: Arc<Source>,
    /// Byte offsets into its text.
    pub range: Range<usize>,
}

impl Error {
    /// SQL that is wrong in Hive too.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::sql(message.into(), false)
    }

    /// SQL that lalian refuses by name: `unsupported("MERGE")`.
    pub fn unsupported(what: impl fmt::Display) -> Self {
        Self::sql(format!("{what} is not supported"), true)
    }

    fn sql(message: String, unsupported: bool) -> Self {
        Self::Sql(Box::new(SqlError {
            message,
            unsupported,
            place: None,
            help: None,
        }))
    }

    /// For `map_err`: `fs::read(path).map_err(Error::io("read", path))`.
    pub fn io<'a, E: Into<io::Error>>(
        verb: &'a str,
        path: &'a Path,
    ) -> impl FnOnce(E) -> Self + 'a {
        move |source| Self::Io {
            action: format!("{verb} {}", path.display()),
            source: Arc::new(source.into()),
        }
    }

    /// Points an error in SQL at `place`, unless it already has a closer one.
    #[must_use]
    pub fn at(mut self, place: Place) -> Self {
        if let Self::Sql(error) = &mut self {
            error.place.get_or_insert(place);
        }
        self
    }

    /// Adds a likely cure to an error in SQL.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        if let Self::Sql(error) = &mut self {
            error.help = Some(help.into());
        }
        self
    }

    /// Suggests the one of `known` that is nearest to a misspelt `name`, if any is near.
    #[must_use]
    pub fn suggest<S: AsRef<str>>(self, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        match nearest(name, known) {
            Some(near) => self.help(format!("did you mean `{}`?", near.as_ref())),
            None => self,
        }
    }

    /// Ours, if one is among the causes of a library's error.
    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |cause| cause.source())
            .find_map(|cause| cause.downcast_ref::<Self>())
            .cloned()
    }
}

/// The one of `known` that `name` is most likely a misspelling of.
pub fn nearest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let tolerance = name.chars().count().div_ceil(3);
    known
        .into_iter()
        .map(|word| {
            (
                strsim::osa_distance(&name, &word.as_ref().to_lowercase()),
                word,
            )
        })
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, word)| word)
}

impl Place {
    /// The line and the column, in characters, of the first byte; both count from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let text = &self.source.text;
        let before = &text[..text.floor_char_boundary(self.range.start)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        (before.matches('\n').count() + 1, line.chars().count() + 1)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        write!(f, "{}:{line}:{column}", self.source.name)
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, " ({help})"),
            None => Ok(()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::within(&error).unwrap_or_else(|| match error.find_root() {
            DataFusionError::Plan(message) => Self::invalid(message.clone()),
            DataFusionError::NotImplemented(message) => Self::sql(message.clone(), true),
            root @ DataFusionError::SchemaError(..) => Self::invalid(root.message()),
            DataFusionError::ResourcesExhausted(message) => Self::Memory(message.clone()),
            _ => Self::Data(error.strip_backtrace()),
        })
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<datafusion::object_store::Error> for Error {
    fn from(error: datafusion::object_store::Error) -> Self {
        DataFusionError::from(error).into()
    }
}
