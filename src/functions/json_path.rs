//! Hive's JSON paths, such as `$.items[*].id`, followed through a text without building its tree.
//!
//! Documents are read as leniently as Hive reads them: control characters and unknown escapes in
//! strings pass, and whatever follows the first value is ignored.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::types::text::write_double;

/// How deep a value may nest if it is to be written out.
const DEEPEST: usize = 200;

/// A compiled path.
#[derive(Debug)]
pub struct JsonPath {
    /// The characters with which a document may start.
    roots: &'static [char],
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Key(String),
    /// A run of subscripts; `None` is `[*]`.
    Indexes(Vec<Option<usize>>),
}

/// Where a path has got to: a value of the document, or a list gathered from several.
enum Found<'a> {
    One(&'a str),
    Many(Vec<&'a str>),
}

impl JsonPath {
    /// `None` for a path that Hive cannot follow, for which it answers NULL.
    pub fn new(path: &str) -> Option<Self> {
        let rest = path.strip_prefix('$')?;
        if rest.is_empty() {
            return Some(Self {
                roots: &['{', '['],
                steps: Vec::new(),
            });
        }
        let rest = if rest.starts_with('[') {
            rest
        } else {
            rest.strip_prefix('.')?
        };
        let in_array = rest.starts_with('[');
        let mut steps = Vec::new();
        for (at, part) in rest.split('.').enumerate() {
            if at > 0 || !in_array {
                let in_key = |c: char| c.is_ascii_alphanumeric() || "_-: \t\n\r".contains(c);
                let key = part
                    .split(|c| !in_key(c))
                    .next()
                    .filter(|key| !key.is_empty())?;
                steps.push(Step::Key(key.to_owned()));
            }
            let subscripts = part
                .split('[')
                .skip(1)
                .filter_map(|s| match s.split_once(']')?.0 {
                    "*" => Some(None),
                    digits => digits.parse().ok().map(Some),
                });
            steps.push(Step::Indexes(subscripts.collect()));
        }
        steps.retain(|step| !matches!(step, Step::Indexes(indexes) if indexes.is_empty()));
        Some(Self {
            roots: if in_array { &['['] } else { &['{'] },
            steps,
        })
    }

    /// The path to one member of an object, whatever characters its name has.
    pub fn member(name: &str) -> Self {
        Self {
            roots: &['{'],
            steps: vec![Step::Key(name.to_owned())],
        }
    }

    /// Appends what the path leads to, and says whether there is anything.
    pub fn write(&self, document: &str, out: &mut Vec<u8>) -> Result<bool> {
        let document = document.trim_ascii_start();
        if !document.starts_with(self.roots) {
            return Ok(false);
        }
        let repaired;
        let root = match first_value(document) {
            Some(root) => Some(root),
            None => {
                repaired = repair(document);
                first_value(&repaired)
            }
        };
        let follow = |root| {
            self.steps
                .iter()
                .try_fold(Found::One(root), |at, step| step.take(at))
        };
        match root.and_then(follow) {
            None | Some(Found::One("null")) => return Ok(false),
            Some(Found::One(value)) if value.starts_with('"') => {
                out.extend_from_slice(unquote(value).as_bytes());
            }
            Some(Found::One(value)) => write_value(value, 0, out)?,
            Some(Found::Many(values)) => write_list(&values, 0, out)?,
        }
        Ok(true)
    }
}

impl Step {
    fn take<'a>(&self, from: Found<'a>) -> Option<Found<'a>> {
        let items = |found| match found {
            Found::One(value) => elements(value),
            Found::Many(values) => values,
        };
        match (self, from) {
            (Self::Key(key), Found::One(value)) if !value.starts_with('[') => {
                member(value, key).map(Found::One)
            }
            // A key looks into each object of a list, and joins the lists that it finds.
            (Self::Key(key), list) => {
                let mut gathered = Vec::new();
                for value in items(list).into_iter().filter_map(|item| member(item, key)) {
                    match value {
                        "null" => {}
                        _ if value.starts_with('[') => gathered.extend(elements(value)),
                        _ => gathered.push(value),
                    }
                }
                (!gathered.is_empty()).then_some(Found::Many(gathered))
            }
            (Self::Indexes(indexes), from) => {
                let pick = |list: Vec<&'a str>, index: Option<usize>| match index {
                    Some(index) => list.get(index).copied().into_iter().collect(),
                    None => list,
                };
                let (first, others) = indexes.split_first()?;
                let values = others
                    .iter()
                    .fold(pick(items(from), *first), |lists, index| {
                        lists
                            .into_iter()
                            .flat_map(|list| pick(elements(list), *index))
                            .collect()
                    });
                match values[..] {
                    [] => None,
                    [value] => Some(Found::One(value)),
                    _ => Some(Found::Many(values)),
                }
            }
        }
    }
}

fn first_value(text: &str) -> Option<&str> {
    let mut reader = serde_json::Deserializer::from_str(text);
    <&RawValue>::deserialize(&mut reader)
        .ok()
        .map(RawValue::get)
}

/// Spells in strict JSON the strings that only Hive's reader takes.
fn repair(document: &str) -> String {
    let mut strict = String::with_capacity(document.len());
    let (mut in_string, mut escaped) = (false, false);
    for c in document.chars() {
        if in_string && c < ' ' {
            strict += &format!("\\u{:04x}", u32::from(c));
        } else if escaped && "\"\\/bfnrtu".contains(c) {
            strict.extend(['\\', c]);
        } else if escaped || !in_string || c != '\\' {
            in_string ^= c == '"';
            strict.push(c);
        }
        escaped = in_string && !escaped && c == '\\';
    }
    strict
}

/// Hands on the text of each member or element of a value, with its quoted key if it has one.
struct Children<F>(F);

impl<'a, F: FnMut(&'a str, &'a str)> Visitor<'a> for Children<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0(key.get(), value.get());
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(value) = list.next_element::<&RawValue>()? {
            self.0("", value.get());
        }
        Ok(())
    }
}

/// Visits the children of `value` if it starts with `bracket`.
fn children<'a>(value: &'a str, bracket: char, visit: impl FnMut(&'a str, &'a str)) {
    if value.starts_with(bracket) {
        // The value has been read once already, so this cannot fail.
        let _ = serde_json::Deserializer::from_str(value).deserialize_any(Children(visit));
    }
}

fn elements(list: &str) -> Vec<&str> {
    let mut elements = Vec::new();
    children(list, '[', |_, value| elements.push(value));
    elements
}

fn member<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let mut last = None;
    children(object, '{', |key, value| {
        if unquote(key) == name {
            last = Some(value);
        }
    });
    last
}

fn unquote(string: &str) -> Cow<'_, str> {
    let inside = string
        .get(1..string.len().saturating_sub(1))
        .unwrap_or_default();
    if !inside.contains('\\') {
        return inside.into();
    }
    // Half of a surrogate pair has no UTF-8, so such a string stays as it is spelt.
    serde_json::from_str::<String>(string).map_or(inside.into(), Cow::Owned)
}

/// Writes a value as Hive does after reading it: no spaces, and fractions as doubles.
fn write_value(value: &str, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    if depth > DEEPEST {
        return Err(Error::Data(format!(
            "a JSON value nests more than {DEEPEST} deep; ask for a path further into it"
        )));
    }
    match value.as_bytes() {
        [b'[', ..] => write_list(&elements(value), depth, out)?,
        [b'{', ..] => {
            // A repeated key keeps its first place and its last value.
            let (mut members, mut places) = (Vec::new(), HashMap::new());
            children(value, '{', |key, value| {
                let place = *places.entry(unquote(key)).or_insert(members.len());
                match members.get_mut(place) {
                    Some(member) => *member = (key, value),
                    None => members.push((key, value)),
                }
            });
            out.push(b'{');
            for (at, (key, value)) in members.into_iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write_value(key, depth, out)?;
                out.push(b':');
                write_value(value, depth + 1, out)?;
            }
            out.push(b'}');
        }
        [b'"', ..] if value.contains('\\') => {
            let quoted = serde_json::Value::from(unquote(value)).to_string();
            out.extend_from_slice(quoted.as_bytes());
        }
        [b'-' | b'0'..=b'9', ..] if value.contains(['.', 'e', 'E']) => {
            write_double(value.parse().unwrap_or(f64::NAN), out);
        }
        b"-0" => out.push(b'0'),
        plain => out.extend_from_slice(plain),
    }
    Ok(())
}

fn write_list(values: &[&str], depth: usize, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'[');
    for (at, value) in values.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write_value(value, depth + 1, out)?;
    }
    out.push(b']');
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_value_is_refused_and_can_be_stepped_over() {
        let document = format!(r#"{{"a":{}{},"b":1}}"#, "[".repeat(5000), "]".repeat(5000));
        let write = |path, out: &mut Vec<u8>| JsonPath::new(path).unwrap().write(&document, out);
        assert!(
            write("$.a", &mut Vec::new())
                .unwrap_err()
                .to_string()
                .contains("200 deep")
        );
        let mut out = Vec::new();
        assert!(write("$.b", &mut out).unwrap());
        assert_eq!(out, b"1");
    }
}
