//! Edits to the target's columns after which its files would be misread.
//!
//! A declaration is not a change but a state, so nothing says that a column was renamed. The ledger
//! has the columns that each day was built with, and no day is built on one that reads differently.

use super::Pipeline;
use super::ledger::Head;
use crate::error::{Error, Result};
use crate::types::{Day, HiveType};
use crate::warehouse::Table;

/// A column, or a member of a struct.
type Member = (String, HiveType);

/// The data columns of `table`, as the ledger records them.
pub(super) fn columns_of(table: &Table) -> Vec<Member> {
    let columns = table.columns.iter();
    columns.map(|c| (c.name.clone(), c.ty.clone())).collect()
}

/// Refuses to build `day` on the history of `previous`, if `table` as it is now would misread it.
pub(super) fn refuse_reshaped(
    Pipeline { name, target, .. }: &Pipeline,
    table: &Table,
    head: &Head,
    previous: Day,
    day: Day,
) -> Result<()> {
    let Some(outline) = head.outline(previous) else {
        return Ok(());
    };
    let by_name = table.format.matches_by_name();
    let Some(change) = misread(&outline.columns, &columns_of(table), by_name) else {
        return Ok(());
    };
    let (effect, cure) = match by_name {
        true => (
            "by name, so old versions would lose those values",
            "declare both, and remove the old one once every row has its value in the new one",
        ),
        false => (
            "by position, so old versions would get the values of other columns",
            "leave the old columns in their places, and add new ones at the end",
        ),
    };
    let afresh = match head.span.filter(|span| span.adopted.is_none()) {
        Some(span) => format!(
            "To build all history again from the sources: `lalian run {name} --from {}`.\n",
            span.first
        ),
        None => String::new(),
    };
    Err(Error::Usage(format!(
        "{name}: the columns of {target} have changed since {previous} was built: {change}. Its \
         files are read {effect}. Nothing was changed.\nTo keep the values, {cure}.\n{afresh}To go \
         on regardless: `lalian run {name} --accept {day}`."
    )))
}

/// The change from `old` to `new` that loses or misplaces values. Removing a column loses only
/// what is no longer asked for, and adding one loses nothing.
fn misread(old: &[Member], new: &[Member], by_name: bool) -> Option<String> {
    let place = |members: &[Member], name: &str| {
        let mut names = members.iter().map(|(other, _)| other.to_lowercase());
        names.position(|other| other == name.to_lowercase())
    };
    let only_in = |these: &[Member], those: &[Member]| {
        let found = these.iter().find(|(name, _)| place(those, name).is_none());
        found.map(|(name, _)| name.clone())
    };
    if by_name && let (Some(gone), Some(came)) = (only_in(old, new), only_in(new, old)) {
        return Some(format!("`{gone}` is gone and `{came}` is new"));
    }
    old.iter().enumerate().find_map(|(was, (name, ty))| {
        let is = match place(new, name) {
            Some(is) if !by_name && is != was => return Some(format!("`{name}` has moved")),
            None if !by_name => was,
            is => is?,
        };
        let change = misread_within(ty, &new.get(is)?.1, by_name)?;
        Some(format!("in `{name}`, {change}"))
    })
}

fn misread_within(old: &HiveType, new: &HiveType, by_name: bool) -> Option<String> {
    match (old, new) {
        (HiveType::Struct(old), HiveType::Struct(new)) => misread(old, new, by_name),
        (HiveType::Array(old), HiveType::Array(new))
        | (HiveType::Map(_, old), HiveType::Map(_, new)) => misread_within(old, new, by_name),
        _ => None,
    }
}
