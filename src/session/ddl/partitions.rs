//! PARTITION clauses, and the statements that add, drop, move and find partitions.
//!
//! A declared table has no list of partitions to keep, so on it ADD PARTITION and MSCK do nothing.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use datafusion::arrow::array::RecordBatch;

use super::lines;
use crate::error::{Error, Result};
use crate::hiveql::{Comparison, Name, PartitionCondition, PartitionValues};
use crate::types::{Column, DEFAULT_PARTITION, HiveType, PartitionSpec, text};
use crate::warehouse::{Table, Transaction};

/// The value of `column` that `written` stands for, as its directory spells it: the int `'01'` is 1.
pub fn partition_value(column: &Column, written: &str) -> Result<Option<String>> {
    if written.is_empty() || written == DEFAULT_PARTITION {
        return Ok(None);
    }
    let mut out = Vec::new();
    let mut int = |value: Option<i64>| value.map(|value| text::write_int(value, &mut out));
    let parsed = match column.ty {
        HiveType::TinyInt => int(text::parse_int::<i8>(written).map(i64::from)),
        HiveType::SmallInt => int(text::parse_int::<i16>(written).map(i64::from)),
        HiveType::Int => int(text::parse_int::<i32>(written).map(i64::from)),
        HiveType::BigInt => int(text::parse_int(written)),
        HiveType::Float => {
            text::parse_float(written).map(|value| text::write_double(value, &mut out))
        }
        HiveType::Double => {
            text::parse_double(written).map(|value| text::write_double(value, &mut out))
        }
        HiveType::Decimal(precision, scale) => text::parse_decimal(written, precision, scale)
            .map(|value| text::write_decimal_trimmed(value, scale, &mut out)),
        HiveType::Date => text::parse_date(written).map(|days| text::write_date(days, &mut out)),
        HiveType::Timestamp => {
            text::parse_timestamp(written).map(|moment| text::write_moment(moment, &mut out))
        }
        _ => return Ok(Some(written.to_owned())),
    };
    parsed
        .map(|()| Some(String::from_utf8_lossy(&out).into_owned()))
        .ok_or_else(|| {
            Error::invalid(format!(
                "the partition column {} is of type {}, and '{written}' is not",
                column.name, column.ty
            ))
        })
}

fn column<'a>(table: &'a Table, name: &Name) -> Result<&'a Column> {
    let columns = &table.partition_columns;
    columns
        .iter()
        .find(|column| column.name == name.text)
        .ok_or_else(|| {
            Error::invalid(format!(
                "{} is not partitioned by {}",
                table.name, name.text
            ))
            .suggest(&name.text, columns.iter().map(|column| &column.name))
            .at(name.place.clone())
        })
}

/// The values that a clause gives to some of the partition columns, in the table's order.
pub(super) fn part_spec(table: &Table, values: &PartitionValues) -> Result<PartitionSpec> {
    let mut given = Vec::new();
    for (name, value) in values {
        let (column, here) = (column(table, name)?, |error: Error| {
            error.at(name.place.clone())
        });
        let value = value.as_deref().filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| {
            here(Error::invalid(format!(
                "the partition column {} needs a value",
                name.text
            )))
        })?;
        given.push((
            column.name.clone(),
            partition_value(column, value).map_err(here)?,
        ));
    }
    let of = |column: &Column| given.iter().find(|(name, _)| *name == column.name).cloned();
    Ok(table.partition_columns.iter().filter_map(of).collect())
}

/// The one partition that a clause names.
pub(super) fn whole_spec(table: &Table, values: &PartitionValues) -> Result<PartitionSpec> {
    let spec = part_spec(table, values)?;
    if spec.pairs().len() < table.partition_columns.len() {
        let example: Vec<_> = table
            .partition_columns
            .iter()
            .map(|column| format!("{}=..", column.name))
            .collect();
        return Err(Error::invalid(format!(
            "each partition column of {} needs a value",
            table.name
        ))
        .help(format!("write PARTITION ({})", example.join(", "))));
    }
    Ok(spec)
}

/// Refuses a partition that does not exist.
pub(super) fn require(table: &Table, spec: &PartitionSpec, txn: &Transaction) -> Result<()> {
    if !txn.has_partition(table, spec)? {
        return Err(Error::invalid(format!(
            "{} has no partition {spec}",
            table.name
        )));
    }
    Ok(())
}

fn taken(table: &Table, spec: &PartitionSpec) -> Error {
    Error::invalid(format!("{} already has the partition {spec}", table.name))
}

pub(super) fn add(
    table: &Table,
    values: &PartitionValues,
    location: Option<&str>,
    if_not_exists: bool,
    txn: &Transaction,
) -> Result<()> {
    let spec = whole_spec(table, values)?;
    if table.declared {
        return location.map_or(Ok(()), |location| {
            check_findable(table, &spec, location, txn)
        });
    }
    match txn.has_partition(table, &spec)? {
        false => txn.add_partition(table, &spec, location.map(str::to_owned)),
        true if if_not_exists => Ok(()),
        true => Err(taken(table, &spec).help("write ADD IF NOT EXISTS")),
    }
}

/// Refuses a LOCATION at which a declared table would not find the partition.
fn check_findable(
    table: &Table,
    spec: &PartitionSpec,
    location: &str,
    txn: &Transaction,
) -> Result<()> {
    let (wanted, usual) = (
        txn.partition_location(table, location)?,
        txn.directory(table, spec)?,
    );
    let root = txn.directory(table, &PartitionSpec::default())?;
    let bare = spec.values().fold(root.clone(), |path, value| {
        path.join(value.unwrap_or(DEFAULT_PARTITION))
    });
    if [&usual, &bare, &root.join(spec.to_path())].contains(&&wanted) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the project declares {}, so its partition {spec} cannot be at {}",
        table.name,
        wanted.display()
    ))
    .help(format!(
        "move the directory to {}, or link to it from there",
        usual.display()
    )))
}

/// Drops the partitions that meet all of `conditions`. As in Hive, there need not be any.
pub(super) fn drop(
    table: &Table,
    conditions: &[PartitionCondition],
    txn: &Transaction,
) -> Result<()> {
    let mut specs = txn.partition_specs(table)?;
    for condition in conditions {
        let column = column(table, &condition.column)?;
        let bound = partition_value(column, &condition.value)
            .map_err(|error| error.at(condition.column.place.clone()))?;
        specs.retain(|spec| match (spec.get(&column.name), &bound) {
            (Some(value), Some(bound)) => compare(&column.ty, value, bound)
                .is_some_and(|order| condition.comparison.holds(order)),
            (None, None) => condition.comparison == Comparison::Equal,
            (value, _) => value.is_some() && condition.comparison == Comparison::NotEqual,
        });
    }
    for spec in &specs {
        match (table.external, table.declared) {
            (false, _) => txn.drop_partition(table, spec)?,
            (true, false) => txn.forget_partition(table, spec)?,
            (true, true) => {
                return Err(Error::invalid(format!(
                    "the partitions of the declared table {} are its directories, and an external table's files are never removed",
                    table.name
                ))
                .help(format!("overwrite the partition, or remove {} yourself", txn.directory(table, spec)?.display())));
            }
        }
    }
    Ok(())
}

fn compare(ty: &HiveType, value: &str, bound: &str) -> Option<Ordering> {
    match *ty {
        HiveType::Decimal(precision, scale) => Some(
            text::parse_decimal(value, precision, scale)?
                .cmp(&text::parse_decimal(bound, precision, scale)?),
        ),
        HiveType::Float | HiveType::Double => {
            text::parse_double(value)?.partial_cmp(&text::parse_double(bound)?)
        }
        _ if ty.to_arrow().is_integer() => {
            Some(text::parse_int::<i64>(value)?.cmp(&text::parse_int(bound)?))
        }
        _ => Some(value.cmp(bound)),
    }
}

/// Renames a partition. That of a managed table moves, and that of an external one stays.
pub(super) fn rename(
    table: &Table,
    old: &PartitionValues,
    new: &PartitionValues,
    txn: &Transaction,
) -> Result<()> {
    let (old, new) = (whole_spec(table, old)?, whole_spec(table, new)?);
    require(table, &old, txn)?;
    if txn.has_partition(table, &new)? {
        return Err(taken(table, &new));
    }
    if table.external {
        txn.add_partition(
            table,
            &new,
            Some(txn.locations().spell(&txn.directory(table, &old)?)),
        )?;
        return txn.forget_partition(table, &old);
    }
    txn.add_partition(table, &new, None)?;
    if !txn.files(table, &new)?.is_empty() {
        return Err(Error::invalid(format!(
            "{} already holds files",
            txn.directory(table, &new)?.display()
        )));
    }
    txn.replace(table, &new, txn.files(table, &old)?)?;
    txn.drop_partition(table, &old)
}

/// MSCK: compares the catalog with the directories, and reports what it is not asked to repair.
pub(super) fn check(
    table: &Table,
    add: bool,
    drop: bool,
    txn: &Transaction,
) -> Result<Option<RecordBatch>> {
    if table.declared || !table.is_partitioned() {
        return Ok(None);
    }
    let listed = BTreeSet::from_iter(txn.partition_specs(table)?);
    let mut unlisted = txn.partitions_on_disk(table)?;
    unlisted.retain(|spec| !listed.contains(spec));
    let mut missing = Vec::new();
    for spec in listed {
        if txn.files(table, &spec)?.is_empty()
            && !crate::warehouse::listing::is_dir(&txn.directory(table, &spec)?)?
        {
            missing.push(spec);
        }
    }
    if add {
        unlisted
            .iter()
            .try_for_each(|spec| txn.add_partition(table, spec, None))?;
    }
    if drop {
        missing
            .iter()
            .try_for_each(|spec| txn.forget_partition(table, spec))?;
    }
    let named = |spec: &PartitionSpec| format!("{}:{spec}", table.name.table);
    let mut report = Vec::new();
    for (heading, specs) in [
        ("Partitions not in metastore:", &unlisted),
        ("Partitions missing from filesystem:", &missing),
    ] {
        if !specs.is_empty() {
            report.push(specs.iter().fold(heading.to_owned(), |line, spec| {
                format!("{line}\t{}", named(spec))
            }));
        }
    }
    if add || drop {
        Ok(None)
    } else {
        lines("result", report).map(Some)
    }
}
