//! Telling a row of column names from a row of data.
//!
//! Columns are read by position, so a header that puts one of them elsewhere is an error, unless
//! the table asks for them to be found by name.

use std::collections::HashMap;
use std::sync::Arc;

use super::excerpt;
use crate::types::Column;
use crate::warehouse::Table;

/// The names of a table's columns, as headers spell them.
pub(super) struct Names {
    table: Arc<Table>,
}

/// A name without the case, quotes and blanks that files add.
fn plain(name: &str) -> String {
    name.trim().trim_matches(['"', '`']).to_lowercase()
}

/// The letters and digits of a name: `Customer ID` is `customer_id`.
fn letters(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Names {
    pub fn new(table: &Arc<Table>) -> Self {
        Self {
            table: Arc::clone(table),
        }
    }

    /// For each field that has a column, the position of the column that it names, if any.
    fn named(&self, fields: &[&str]) -> Vec<Option<usize>> {
        let columns = &self.table.columns;
        let by_letters = columns
            .iter()
            .enumerate()
            .map(|(at, column)| (letters(&column.name), at));
        let by_letters: HashMap<_, _> = by_letters.filter(|(name, _)| !name.is_empty()).collect();
        let named = fields.iter().enumerate().map(|(at, field)| {
            // Hive's own header lines have the table's name in front.
            let field = plain(field);
            let name = field
                .strip_prefix(&self.table.name.table)
                .and_then(|rest| rest.strip_prefix('.'));
            let name = name.unwrap_or(&field);
            match columns.get(at) {
                Some(column) if column.name == name => Some(at),
                // A short value such as `-a` or `c++` is more likely data than a caption.
                _ if name.len() > 1 && letters(name).len() == 1 => None,
                _ => by_letters.get(&letters(name)).copied(),
            }
        });
        named.collect()
    }

    /// Whether any of `fields` names a column.
    pub fn are_in(&self, fields: &[&str]) -> bool {
        self.named(fields).iter().any(Option::is_some)
    }

    /// Whether a row's fields are the names of the columns. This is asked of every row.
    #[inline]
    pub fn are_all<'a>(&self, field: impl Fn(usize) -> Option<&'a str>) -> bool {
        let columns = &self.table.columns;
        let is_name = |(at, column): (usize, &Column)| {
            field(at).is_some_and(|field| field.eq_ignore_ascii_case(&column.name))
        };
        columns.len() > 1
            && columns.iter().enumerate().all(is_name)
            && columns.iter().any(|column| column.name.len() > 1)
    }

    /// Refuses a header that has a column's name in another column's place.
    pub fn check_order(&self, fields: &[&str]) -> Result<(), String> {
        let named = self.named(fields);
        let is_in_place = |column: usize| named.get(column) == Some(&Some(column));
        let mut moved = named
            .iter()
            .enumerate()
            .filter_map(|(at, column)| Some((at, (*column)?)));
        match moved.find(|&(_, column)| !is_in_place(column)) {
            None => Ok(()),
            Some((at, column)) => Err(format!(
                "the header has {} as field {}, but it is column {} of {}, and fields are read by \
                 position; put the file's columns in the table's order",
                excerpt(fields[at]),
                at + 1,
                column + 1,
                self.table.name
            )),
        }
    }

    /// Whether a first row repeats the column names. One that nearly does is neither that nor data.
    pub fn is_header(&self, fields: &[&str]) -> Result<bool, String> {
        let named = self.named(fields);
        let compared = fields.len().min(self.table.columns.len());
        let Some(odd) = (0..compared).find(|&at| named[at] != Some(at)) else {
            return Ok(true);
        };
        // Single letters are too common in data to tell anything.
        let mut telling: Vec<_> = named.iter().flatten().collect();
        telling.retain(|&&column| self.table.columns[column].name.len() > 1);
        telling.sort_unstable();
        telling.dedup();
        if telling.len() < 2 || telling.len() * 2 <= compared {
            return Ok(false);
        }
        self.check_order(fields)?;
        Err(format!(
            "this looks like a header, but has {} where the table has `{}`; if the field is that \
             column, set the table property 'skip.header.line.count'='1'",
            excerpt(fields[odd]),
            self.table.columns[odd].name
        ))
    }

    /// The position in a header of each column's name.
    pub fn positions(&self, fields: &[&str]) -> Result<Vec<usize>, String> {
        let spellings = [plain, letters].map(|spell| {
            let mut found = HashMap::<_, Vec<_>>::new();
            for (at, field) in fields.iter().enumerate() {
                found.entry(spell(field)).or_default().push(at);
            }
            found.remove("");
            (spell, found)
        });
        let position = |name: &str| {
            let found = spellings
                .iter()
                .find_map(|(spell, found)| found.get(&spell(name)));
            match found.map(Vec::as_slice) {
                Some(&[at]) => Ok(at),
                Some(_) => Err(format!(
                    "the header names the column `{name}` more than once; rename one"
                )),
                None => Err(format!(
                    "the header {} lacks the column `{name}` of {}; add it to the file, or remove \
                     it from the table. If this line is a title, count the lines down to the \
                     header in the table property skip.header.line.count",
                    excerpt(&fields.join(",")),
                    self.table.name
                )),
            }
        };
        self.table
            .columns
            .iter()
            .map(|column| position(&column.name))
            .collect()
    }
}
