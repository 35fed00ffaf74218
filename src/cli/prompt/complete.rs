//! What Tab offers at the prompt.

use std::collections::{BTreeMap, BTreeSet};

const KEYWORDS: &str = "ALTER AND BETWEEN CASE COLUMNS CREATE CROSS DATABASE DATABASES DESC \
    DESCRIBE DISTINCT DROP ELSE EXISTS EXPLAIN EXTERNAL FROM FULL FUNCTIONS GROUP HAVING INSERT \
    INTO JOIN LATERAL LEFT LIKE LIMIT LOCATION NULL ORDER OUTER OVER OVERWRITE PARTITION \
    PARTITIONED PARTITIONS RIGHT SELECT SEMI SET SHOW STORED TABLE TABLES TEMPORARY THEN TRUNCATE \
    UNION USE VALUES VIEW WHEN WHERE WITH";

/// The words that only a table's name can follow.
const BEFORE_TABLE: [&str; 8] = [
    "from",
    "join",
    "table",
    "view",
    "describe",
    "desc",
    "partitions",
    "as_of",
];

/// The names that a session knows.
#[derive(Debug, Default)]
pub struct Vocabulary {
    /// Each table as a query would name it, with its columns.
    pub tables: BTreeMap<String, Vec<String>>,
    pub functions: Vec<String>,
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '.'
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c| !is_in_name(c))
        .filter(|word| !word.is_empty())
}

impl Vocabulary {
    /// Where the word before `cursor` starts, and what it may become.
    pub fn candidates(&self, line: &str, cursor: usize) -> (usize, Vec<String>) {
        let before = line[..cursor].trim_end_matches(is_in_name);
        let typed = &line[before.len()..cursor];
        let previous = words(before).next_back().unwrap_or_default().to_lowercase();
        let tables = self.tables.keys().cloned();
        if BEFORE_TABLE.contains(&&*previous) && !before.trim_end().ends_with(',') {
            return (before.len(), starting(typed, tables));
        }
        if let Some((_, column)) = typed.rsplit_once('.') {
            return (cursor - column.len(), starting(column, self.columns(line)));
        }
        let is_lower = typed.chars().all(|c| !c.is_uppercase());
        let keywords = KEYWORDS.split(' ').map(|keyword| match is_lower {
            true => keyword.to_lowercase(),
            false => keyword.to_owned(),
        });
        let functions = self.functions.iter().map(|name| format!("{name}("));
        let candidates = match (previous.is_empty(), typed.is_empty()) {
            (true, _) => starting(typed, keywords),
            (false, true) => starting(typed, self.columns(line)),
            (false, false) => {
                let names = self.columns(line).chain(tables).chain(functions);
                starting(typed, names.chain(keywords))
            }
        };
        (before.len(), candidates)
    }

    /// The columns of the tables that `line` names; until it names one, those of all tables.
    fn columns(&self, line: &str) -> impl Iterator<Item = String> {
        let line = line.to_lowercase();
        let mut named: Vec<_> = words(&line)
            .filter_map(|word| self.tables.get(word))
            .collect();
        if named.is_empty() {
            named.extend(self.tables.values());
        }
        named.into_iter().flatten().cloned()
    }
}

fn starting(typed: &str, candidates: impl Iterator<Item = String>) -> Vec<String> {
    let typed = typed.to_lowercase();
    let fitting = candidates.filter(|candidate| candidate.to_lowercase().starts_with(&typed));
    fitting.collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Completes at the `|` in `line`.
    fn complete(line: &str) -> Vec<String> {
        let table = |name: &str, column: &str| (name.to_owned(), vec![column.to_owned()]);
        let vocabulary = Vocabulary {
            tables: [table("users", "user_id"), table("ods.events", "usage")].into(),
            functions: vec!["upper".into()],
        };
        let (before, after) = line.split_once('|').unwrap();
        let (start, words) = vocabulary.candidates(&[before, after].concat(), before.len());
        words
            .iter()
            .map(|word| [&before[..start], word].concat())
            .collect()
    }

    #[test]
    fn what_is_offered_depends_on_the_place() {
        assert_eq!(complete("SEL|"), ["SELECT"]);
        assert_eq!(complete("select * from us|"), ["select * from users"]);
        assert_eq!(
            complete("select * from ods.|"),
            ["select * from ods.events"]
        );
        assert_eq!(complete("select '中', up|"), ["select '中', upper("]);
        assert_eq!(
            complete("select e.us| from ods.events e"),
            ["select e.usage"]
        );
        assert_eq!(
            complete("select e.us|"),
            ["select e.usage", "select e.user_id"]
        );
    }
}
