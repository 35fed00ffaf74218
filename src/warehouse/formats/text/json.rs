//! One JSON object on each line: JsonSerDe.
//!
//! Keys are matched to columns in any case; a key that no column has is ignored, and a column that
//! no key has is NULL. Only the values of wanted columns are parsed further than their syntax.

use std::borrow::Cow;
use std::fmt;

use hashbrown::{HashMap, HashSet};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::lines::each_line;
use super::values::{Output, Rules, Store, Values};
use super::{Decoder, Fault, excerpt};
use crate::types::HiveType;
use crate::warehouse::formats::{JsonOptions, ReadRequest};

pub(super) struct Json {
    header: usize,
    /// The name of each wanted column, and its place among them.
    wanted: HashMap<String, usize>,
}

/// A JSON string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Hands each member of an object to a function.
struct Members<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = members.next_entry::<_, &RawValue>()? {
            self.0(key, value.get());
        }
        Ok(())
    }
}

fn each_member<'a>(
    json: &'a str,
    each: impl FnMut(Cow<'a, str>, &'a str),
) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(json);
    parser.deserialize_map(Members(each))?;
    parser.end()
}

impl Json {
    pub fn new(options: &JsonOptions, request: &ReadRequest) -> Self {
        let names = request
            .schema
            .fields()
            .iter()
            .map(|field| field.name().to_lowercase());
        Self {
            header: options.lines.header,
            wanted: names.zip(0..).collect(),
        }
    }

    fn place(&self, key: &str) -> Option<usize> {
        match self.wanted.get(key) {
            None if key.chars().any(char::is_uppercase) => self.wanted.get(&key.to_lowercase()),
            found => found,
        }
        .copied()
    }
}

impl Decoder for Json {
    fn decode(&mut self, text: &str, output: &mut Output) -> Result<usize, Fault> {
        let mut found = vec![None; output.columns.len()];
        for (at, line) in each_line(text) {
            if self.header > 0 {
                self.header -= 1;
                continue;
            }
            if line.trim_start().is_empty() {
                continue;
            }
            let parsed = each_member(line, |key, value| {
                if let Some(place) = self.place(&key) {
                    found[place] = Some(value);
                }
            });
            parsed.map_err(|error| Fault {
                at,
                cause: malformed(line, &error),
            })?;
            for (column, value) in output.columns.iter_mut().zip(&mut found) {
                let pushed = push(&mut column.values, value.take(), &output.rules);
                pushed.map_err(|cause| column.fault(at, &cause))?;
            }
            output.rows += 1;
        }
        Ok(text.len())
    }

    fn is_past_head(&self) -> bool {
        self.header == 0
    }
}

fn malformed(line: &str, error: &serde_json::Error) -> String {
    let reason = error.to_string();
    let reason = reason
        .rsplit_once(" at line ")
        .map_or(&*reason, |(reason, _)| reason);
    format!(
        "{} is not a JSON object ({reason}, at byte {}); JsonSerDe needs one whole object on each line",
        excerpt(line),
        error.column().max(1)
    )
}

/// Appends the value whose JSON text is `json`.
fn push(values: &mut Values, json: Option<&str>, rules: &Rules) -> Result<(), String> {
    let Some(json) = json.filter(|&json| json != "null") else {
        values.push(None);
        return Ok(());
    };
    let ty = &values.ty;
    let misfit = |_| format!("{} is not of the type {ty}", excerpt(json));
    let members = || {
        let mut members = Vec::new();
        each_member(json, |key, value| members.push((key, value))).map(|()| members)
    };
    match (&mut values.store, ty) {
        (Store::List(spans, item), _) => {
            for part in serde_json::from_str::<Vec<&RawValue>>(json).map_err(misfit)? {
                push(item, Some(part.get()), rules)?;
            }
            spans.close(item);
        }
        (Store::Map(spans, keys, item), _) => {
            // As in Hive, the last of two equal keys counts.
            let (mut seen, mut entries) = (HashSet::new(), Vec::new());
            for (key, value) in members().map_err(misfit)?.into_iter().rev() {
                if let Some(key) = rules.parse(&keys.ty, key)?
                    && seen.insert(key.clone())
                {
                    entries.push((key, value));
                }
            }
            for (key, value) in entries.into_iter().rev() {
                keys.push(Some(key));
                push(item, Some(value), rules)?;
            }
            spans.close(keys);
        }
        (Store::Struct(nulls, fields), HiveType::Struct(names)) => {
            let members = members().map_err(misfit)?;
            for (field, (name, _)) in fields.iter_mut().zip(names) {
                let member = members
                    .iter()
                    .rfind(|(key, _)| key.eq_ignore_ascii_case(name));
                push(field, member.map(|&(_, value)| value), rules)?;
            }
            nulls.append_non_null();
        }
        _ => {
            let text = match json.starts_with('"') {
                true => serde_json::from_str::<Text<'_>>(json).map_err(misfit)?.0,
                false => json.into(),
            };
            let value = rules.parse(ty, text)?;
            values.push(value);
        }
    }
    Ok(())
}
