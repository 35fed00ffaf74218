//! SHOW, with the rows and column names of Hive.

use datafusion::arrow::array::RecordBatch;
use regex::RegexBuilder;

use super::describe::{Subject, padded, url};
use super::partitions::part_spec;
use super::{Context, at, check_database, lines, rows};
use crate::error::{Error, Result};
use crate::functions;
use crate::hiveql::{Name, Show, quote_name, quote_text};
use crate::types::{Column, PartitionSpec, TableName};
use crate::warehouse::{Properties, Table, View};

pub(super) fn show(show: &Show, context: &Context) -> Result<RecordBatch> {
    let txn = context.txn;
    let in_database = |database: &Option<Name>| match database {
        Some(name) => check_database(txn, name).map(|()| name.text.clone()),
        None => Ok(context.database.to_owned()),
    };
    match show {
        Show::Databases { pattern } => lines(
            "database_name",
            matching(txn.databases(), pattern.as_deref())?,
        ),
        Show::Tables { database, pattern } => lines(
            "tab_name",
            matching(txn.names(&in_database(database)?), pattern.as_deref())?,
        ),
        Show::Views { database, pattern } => {
            let database = in_database(database)?;
            let mut names = txn.names(&database);
            names.retain(|name| txn.view(&TableName::new(&database, name)).is_some());
            lines("tab_name", matching(names, pattern.as_deref())?)
        }
        Show::Functions { pattern } => {
            let names = functions::list()
                .into_iter()
                .map(|function| function.name.to_owned());
            lines("tab_name", matching(names.collect(), pattern.as_deref())?)
        }
        Show::Partitions {
            table: name,
            partition,
        } => {
            let table = context.table(name)?;
            if !table.is_partitioned() {
                return Err(at(name)(Error::invalid(format!(
                    "{} has no partition columns",
                    table.name
                ))));
            }
            let part = part_spec(&table, partition)?;
            let specs = txn.partition_specs(&table)?;
            let paths = specs
                .iter()
                .filter(|spec| spec.contains(&part))
                .map(PartitionSpec::to_path);
            lines("partition", matching(paths.collect(), None)?)
        }
        Show::Columns(name) => {
            let columns = Subject::find(name, context)?.columns(context)?;
            lines("field", columns.iter().map(|column| padded(&column.name)))
        }
        Show::CreateTable(name) => {
            let sql = match Subject::find(name, context)? {
                Subject::Table(table) => create_table(&table, &name.to_string(), context)?,
                Subject::View(view) => create_view(&view, &name.to_string()),
            };
            lines("createtab_stmt", sql.lines().map(str::to_owned))
        }
        Show::Properties { table, key } => {
            let (name, properties) = (
                table.resolve(context.database),
                Subject::find(table, context)?.properties(),
            );
            let listed: Vec<_> = match key {
                None => properties.into_iter().map(<[String; 2]>::from).collect(),
                Some(key) => {
                    let absent = || format!("Table {name} does not have property: {key}");
                    vec![[
                        properties.get(key).cloned().unwrap_or_else(absent),
                        " ".to_owned(),
                    ]]
                }
            };
            rows(["prpt_name", "prpt_value"], listed)
        }
    }
}

/// Those of `names` that match, in order. A pattern is a regular expression in which `*` is `.*`.
fn matching(mut names: Vec<String>, pattern: Option<&str>) -> Result<Vec<String>> {
    if let Some(pattern) = pattern {
        let regex = RegexBuilder::new(&format!("^(?:{})$", pattern.trim().replace('*', ".*")))
            .case_insensitive(true)
            .build();
        let regex = regex.map_err(|_| {
            Error::invalid(format!("'{pattern}' is not a pattern"))
                .help("use * for any text, and | between choices")
        })?;
        names.retain(|name| regex.is_match(name));
    }
    names.sort();
    Ok(names)
}

fn quoted(name: &str) -> String {
    name.split('.')
        .map(quote_name)
        .collect::<Vec<_>>()
        .join(".")
}

fn create_view(view: &View, name: &str) -> String {
    let columns: Vec<_> = view
        .columns
        .iter()
        .map(|column| quote_name(&column.name))
        .collect();
    let columns = if columns.is_empty() {
        String::new()
    } else {
        format!(" ({})", columns.join(", "))
    };
    format!("CREATE VIEW {}{columns} AS {}", quoted(name), view.sql)
}

fn create_table(table: &Table, name: &str, context: &Context) -> Result<String> {
    let list = |items: Vec<String>| format!("\n  {})", items.join(", \n  "));
    let columns = |columns: &[Column]| {
        let each = columns.iter().map(|column| {
            let comment = column
                .comment
                .as_deref()
                .map(|comment| format!(" COMMENT {}", quote_text(comment)));
            format!(
                "{} {}{}",
                quote_name(&column.name),
                column.ty,
                comment.unwrap_or_default()
            )
        });
        list(each.collect())
    };
    let properties = |properties: &Properties| {
        list(
            properties
                .iter()
                .map(|(key, value)| format!("{}={}", quote_text(key), quote_text(value)))
                .collect(),
        )
    };
    let [serde, input, output] = table.format.classes();
    let temporary = if table.temporary { "TEMPORARY " } else { "" };
    let external = if table.external { "EXTERNAL " } else { "" };
    let mut clauses = vec![format!(
        "CREATE {temporary}{external}TABLE {}({}",
        quoted(name),
        columns(&table.columns)
    )];
    clauses.extend(
        table
            .comment
            .as_deref()
            .map(|comment| format!("COMMENT {}", quote_text(comment))),
    );
    if table.is_partitioned() {
        clauses.push(format!(
            "PARTITIONED BY ( {}",
            columns(&table.partition_columns)
        ));
    }
    if let Some(buckets) = &table.buckets {
        clauses.push(format!(
            "CLUSTERED BY ( {} \nINTO {} BUCKETS",
            list(buckets.columns.clone()),
            buckets.count
        ));
    }
    clauses.push(format!("ROW FORMAT SERDE \n  '{serde}' "));
    if !table.storage.serde_properties.is_empty() {
        clauses.push(format!(
            "WITH SERDEPROPERTIES ( {} ",
            properties(&table.storage.serde_properties)
        ));
    }
    clauses.push(format!(
        "STORED AS INPUTFORMAT \n  '{input}' \nOUTPUTFORMAT \n  '{output}'"
    ));
    if !table.is_scratch() {
        let location = match &table.location {
            Some(location) if location.contains("://") => location.clone(),
            _ => url(&context.txn.directory(table, &PartitionSpec::default())?),
        };
        clauses.push(format!("LOCATION\n  {}", quote_text(&location)));
    }
    if !table.properties.is_empty() {
        clauses.push(format!("TBLPROPERTIES ({}", properties(&table.properties)));
    }
    Ok(clauses.join("\n"))
}
