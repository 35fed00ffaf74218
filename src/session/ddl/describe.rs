//! DESCRIBE, laid out as Hive lays it out, since wrappers cut its lines apart.
//!
//! Owners, times and statistics, which lalian does not keep, are left out.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;

use super::create::view_columns;
use super::partitions::{require, whole_spec};
use super::{Context, at, lines, require_database, rows};
use crate::error::{Error, Result};
use crate::functions;
use crate::hiveql::{Describe, Name, TableRef};
use crate::types::{Column, PartitionSpec};
use crate::warehouse::{Properties, Table, View};

/// A table or a view.
pub(super) enum Subject {
    Table(Arc<Table>),
    View(Arc<View>),
}

impl Subject {
    pub fn find(name: &TableRef, context: &Context) -> Result<Self> {
        match context.txn.view(&name.resolve(context.database)) {
            Some(view) => Ok(Self::View(view)),
            None => context.table(name).map(Self::Table),
        }
    }

    /// The columns of `SELECT *`.
    pub fn columns(&self, context: &Context) -> Result<Vec<Column>> {
        match self {
            Self::Table(table) => Ok(table.all_columns().cloned().collect()),
            Self::View(view) => view_columns(view, context),
        }
    }

    /// Its properties, with those that Hive keeps among them.
    pub fn properties(&self) -> Properties {
        let (mut properties, comment, external) = match self {
            Self::Table(table) => (
                table.properties.clone(),
                table.comment.clone(),
                table.external,
            ),
            Self::View(view) => (view.properties.clone(), view.comment.clone(), false),
        };
        properties.extend(comment.map(|comment| ("comment".to_owned(), comment)));
        properties.extend(external.then(|| ("EXTERNAL".to_owned(), "TRUE".to_owned())));
        properties
    }
}

pub(super) fn padded(text: &str) -> String {
    format!("{:<20}", text.replace('\t', "\\t").replace('\n', "\\n"))
}

pub(super) fn url(path: &Path) -> String {
    let scheme = if crate::warehouse::is_remote(path) {
        ""
    } else {
        "file:"
    };
    format!("{scheme}{}", path.display())
}

/// The rows of a description. Hive prints a missing cell as one space.
#[derive(Default)]
struct Sheet(Vec<[String; 3]>);

impl Sheet {
    fn line(&mut self, text: &str) {
        self.0.push([text, " ", " "].map(str::to_owned));
    }

    fn section(&mut self, title: &str) {
        self.line("");
        self.line(title);
    }

    fn heading(&mut self) {
        self.0.push([
            format!("# {}", padded("col_name")),
            padded("data_type"),
            padded("comment"),
        ]);
        self.line("");
    }

    fn columns(&mut self, columns: &[Column]) {
        for column in columns {
            let comment = column.comment.as_deref().unwrap_or_default();
            self.0
                .push([&column.name, &column.ty.to_string(), comment].map(padded));
        }
    }

    fn fact(&mut self, name: &str, value: &str) {
        self.0.push([padded(name), padded(value), " ".to_owned()]);
    }

    fn properties(&mut self, title: &str, properties: &Properties) {
        self.line(title);
        self.0.extend(
            properties
                .iter()
                .map(|(key, value)| [String::new(), padded(key), padded(value)]),
        );
    }
}

pub(super) fn table(describe: &Describe, context: &Context) -> Result<RecordBatch> {
    let subject = Subject::find(&describe.table, context)?;
    let columns = subject.columns(context)?;
    let mut spec = PartitionSpec::default();
    let mut partition_columns: &[Column] = &[];
    if let Subject::Table(table) = &subject {
        partition_columns = &table.partition_columns;
        if !describe.partition.is_empty() {
            spec = whole_spec(table, &describe.partition).map_err(at(&describe.table))?;
            require(table, &spec, context.txn).map_err(at(&describe.table))?;
        }
    }
    let mut sheet = Sheet::default();
    if let Some(name) = &describe.column {
        let column = columns
            .iter()
            .find(|column| column.name == name.text)
            .ok_or_else(|| {
                Error::invalid(format!("{} has no column {}", describe.table, name.text))
                    .suggest(&name.text, columns.iter().map(|column| &column.name))
                    .at(name.place.clone())
            })?;
        sheet.columns(&[Column {
            comment: Some("from deserializer".to_owned()),
            ..column.clone()
        }]);
    } else {
        if describe.detailed {
            sheet.heading();
        }
        let shown = columns.len()
            - if describe.detailed {
                partition_columns.len()
            } else {
                0
            };
        sheet.columns(&columns[..shown]);
        if !partition_columns.is_empty() {
            sheet.section("# Partition Information");
            sheet.heading();
            sheet.columns(partition_columns);
        }
        if describe.detailed {
            details(&subject, &spec, &mut sheet, context)?;
        }
    }
    rows(["col_name", "data_type", "comment"], sheet.0)
}

fn details(
    subject: &Subject,
    spec: &PartitionSpec,
    sheet: &mut Sheet,
    context: &Context,
) -> Result<()> {
    sheet.section(if spec.is_empty() {
        "# Detailed Table Information"
    } else {
        "# Detailed Partition Information"
    });
    let table = match subject {
        Subject::Table(table) => table,
        Subject::View(view) => {
            sheet.fact("Database:", &view.name.database);
            sheet.fact("Table Type:", "VIRTUAL_VIEW");
            sheet.properties("Table Parameters:", &subject.properties());
            sheet.section("# View Information");
            sheet.fact("View Original Text:", &view.sql);
            return Ok(());
        }
    };
    sheet.fact("Database:", &table.name.database);
    if !table.is_scratch() {
        sheet.fact("Location:", &url(&context.txn.directory(table, spec)?));
    }
    sheet.fact(
        "Table Type:",
        if table.external {
            "EXTERNAL_TABLE"
        } else {
            "MANAGED_TABLE"
        },
    );
    sheet.properties("Table Parameters:", &subject.properties());
    sheet.section("# Storage Information");
    for (name, class) in ["SerDe Library:", "InputFormat:", "OutputFormat:"]
        .into_iter()
        .zip(table.format.classes())
    {
        sheet.fact(name, class);
    }
    let buckets = table.buckets.as_ref();
    sheet.fact(
        "Num Buckets:",
        &buckets
            .map_or(-1, |buckets| i64::from(buckets.count))
            .to_string(),
    );
    sheet.fact(
        "Bucket Columns:",
        &format!(
            "[{}]",
            buckets
                .map(|buckets| buckets.columns.join(", "))
                .unwrap_or_default()
        ),
    );
    sheet.properties("Storage Desc Params:", &table.storage.serde_properties);
    Ok(())
}

pub(super) fn database(name: &Name, extended: bool, context: &Context) -> Result<RecordBatch> {
    let database =
        require_database(context.txn, &name.text).map_err(|error| error.at(name.place.clone()))?;
    let properties: Vec<_> = database
        .properties
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let row = [
        name.text.clone(),
        database.comment.unwrap_or_default(),
        url(&context.txn.database_directory(&name.text)?),
        String::new(),
        String::new(),
        if extended && !properties.is_empty() {
            format!("{{{}}}", properties.join(", "))
        } else {
            String::new()
        },
    ];
    rows(
        [
            "db_name",
            "comment",
            "location",
            "owner_name",
            "owner_type",
            "parameters",
        ],
        [row],
    )
}

pub(super) fn function(name: &Name) -> Result<RecordBatch> {
    let line = match functions::describe(&name.text) {
        Ok(function) => function.usage.to_owned(),
        Err(_) => format!("Function '{}' does not exist.", name.text),
    };
    lines("tab_name", [line])
}
