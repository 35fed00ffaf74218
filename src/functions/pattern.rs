//! LIKE, RLIKE and the functions that take one of Java's regular expressions.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ListBuilder, MapBuilder, MapFieldNames, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Utf8Type};
use datafusion::logical_expr::{Expr, lit};

use super::java_regex::{Groups, JavaRegex};
use super::rowwise::{Pattern, Rowwise};
use super::{Call, Function};
use crate::error::{Error, Result};
use crate::types::HiveType;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("like", 2..=2, "text LIKE pattern", like),
    Function::new("rlike", 2..=2, "text RLIKE regex", rlike),
    Function::new("regexp", 2..=2, "text REGEXP regex", rlike),
    Function::new("regexp_extract", 2..=3, "regexp_extract(text, regex[, group])", regexp_extract),
    Function::new("regexp_replace", 3..=3, "regexp_replace(text, regex, replacement)", regexp_replace),
    Function::new("split", 2..=2, "split(text, regex)", split),
    Function::new("str_to_map", 1..=3, "str_to_map(text[, ','[, ':']])", str_to_map),
];

/// A LIKE pattern in the two syntaxes that can run it.
struct Like {
    /// For DataFusion, if the pattern is plain text with perhaps a `%` at either end.
    simple: Option<String>,
    regex: String,
}

impl Like {
    /// A backslash escapes only `%` and `_`. As in Hive 2.3, a wildcard passes over a line end
    /// only in a simple pattern.
    fn new(pattern: &str) -> Self {
        let (mut native, mut regex, mut simple) = (String::new(), String::new(), true);
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            let escaped = if c == '\\' {
                chars.next_if(|c| matches!(c, '%' | '_'))
            } else {
                None
            };
            if matches!(c, '%' | '_') {
                simple &= c == '%' && (native.is_empty() || chars.peek().is_none());
                regex.push_str(if c == '%' { ".*" } else { "." });
                native.push(c);
            } else {
                let literal = escaped.unwrap_or(c);
                regex += &format!(r"\x{{{:x}}}", u32::from(literal));
                native.extend((c == '\\').then_some(c).into_iter().chain([literal]));
            }
        }
        let flags = if simple { "(?s)" } else { "" };
        Self {
            simple: simple.then_some(native),
            regex: format!(r"{flags}\A{regex}\z"),
        }
    }
}

fn like(call: &Call) -> Result<Expr> {
    if let Some(simple) = call
        .constant_text(1)
        .and_then(|pattern| Like::new(pattern).simple)
    {
        return Ok(call.text(0)?.like(lit(simple)));
    }
    let mut kernel = Rowwise::new(call.name, [call.text(0)?]);
    let regex = kernel.pattern(call.text(1)?, |pattern| {
        JavaRegex::new(&Like::new(pattern).regex)
    })?;
    Ok(kernel.boolean(move |row| regex.with(row, |regex| regex.is_match(row.text(0)))))
}

/// An empty pattern matches nothing.
fn rlike(call: &Call) -> Result<Expr> {
    let mut kernel = Rowwise::new("rlike", [call.text(0)?]);
    let regex = kernel.pattern(call.text(1)?, |pattern| {
        (!pattern.is_empty())
            .then(|| JavaRegex::new(pattern))
            .transpose()
    })?;
    Ok(kernel.boolean(move |row| {
        regex.with(row, |regex| {
            regex
                .as_ref()
                .map_or(Ok(false), |regex| regex.is_match(row.text(0)))
        })
    }))
}

/// Space for groups fits one regex, so it is kept between rows only for a constant.
fn groups_for<'a>(regex: &Pattern<JavaRegex>, groups: &'a mut Groups) -> &'a mut Groups {
    if !matches!(regex, Pattern::Constant(_)) {
        *groups = Groups::default();
    }
    groups
}

fn check_group(regex: &JavaRegex, group: i64) -> Result<usize> {
    let count = regex.group_count();
    usize::try_from(group)
        .ok()
        .filter(|group| *group <= count)
        .ok_or_else(|| {
            Error::invalid(format!(
                "there is no group {group}: the regular expression has {count}"
            ))
            .help("group 0 is the whole match")
        })
}

/// No match is the empty text, and a group that took no part is NULL.
fn regexp_extract(call: &Call) -> Result<Expr> {
    let group = if call.args.len() > 2 {
        call.integer(2, &HiveType::Int)?
    } else {
        lit(1)
    };
    let mut kernel = Rowwise::new(call.name, [call.text(0)?, group]);
    let regex = kernel.pattern(call.text(1)?, JavaRegex::new)?;
    Ok(kernel.batch(DataType::Utf8, move |batch| {
        let mut groups = Groups::default();
        batch.written::<Utf8Type, String>(|row, out| {
            let (text, groups) = (row.text(0), groups_for(&regex, &mut groups));
            regex.with(row, |regex| match regex.find(text, 0, Some(groups))? {
                None => Ok(Some(())),
                Some(_) => {
                    let found = groups.get(text, check_group(regex, row.integer(1))?);
                    Ok(found.map(|found| out.push_str(found)))
                }
            })
        })
    }))
}

/// Appends a replacement, in which `$1` and `${name}` are groups and a backslash escapes.
fn expand(
    mut rest: &str,
    regex: &JavaRegex,
    groups: &Groups,
    text: &str,
    out: &mut String,
) -> Result<()> {
    let whole = rest;
    let wrong = || {
        Error::invalid(format!(
            "the replacement `{whole}` has a stray $ or backslash"
        ))
        .help(r"write '\\$' for a dollar sign and '\\\\' for a backslash")
    };
    while let Some(at) = rest.find(['$', '\\']) {
        out.push_str(&rest[..at]);
        let mut chars = rest[at..].chars();
        let group = match (chars.next(), chars.next().ok_or_else(wrong)?) {
            (Some('\\'), escaped) => {
                out.push(escaped);
                None
            }
            (_, '{') => {
                let (name, after) = chars.as_str().split_once('}').ok_or_else(wrong)?;
                chars = after.chars();
                Some(regex.group_named(name).ok_or_else(wrong)?)
            }
            (_, digit) => {
                let mut group = check_group(regex, digit.to_digit(10).ok_or_else(wrong)?.into())?;
                // Further digits count only while they name a group.
                while let Some(digit) = chars.clone().next().and_then(|c| c.to_digit(10))
                    && group * 10 + digit as usize <= regex.group_count()
                {
                    group = group * 10 + digit as usize;
                    chars.next();
                }
                Some(group)
            }
        };
        out.extend(group.and_then(|group| groups.get(text, group)));
        rest = chars.as_str();
    }
    out.push_str(rest);
    Ok(())
}

fn regexp_replace(call: &Call) -> Result<Expr> {
    let mut kernel = Rowwise::new(call.name, [call.text(0)?, call.text(2)?]);
    let regex = kernel.pattern(call.text(1)?, JavaRegex::new)?;
    Ok(kernel.batch(DataType::Utf8, move |batch| {
        let mut groups = Groups::default();
        batch.written::<Utf8Type, String>(|row, out| {
            let (text, replacement, mut copied) = (row.text(0), row.text(1), 0);
            let groups = replacement
                .contains(['$', '\\'])
                .then(|| groups_for(&regex, &mut groups));
            regex.with(row, |regex| {
                regex.each_match(text, groups, |found, groups| {
                    out.push_str(&text[copied..found.start]);
                    copied = found.end;
                    match groups {
                        Some(groups) => expand(replacement, regex, groups, text, out)?,
                        None => out.push_str(replacement),
                    }
                    Ok(())
                })
            })?;
            out.push_str(&text[copied..]);
            Ok(Some(()))
        })
    }))
}

fn split(call: &Call) -> Result<Expr> {
    let mut kernel = Rowwise::new(call.name, [call.text(0)?]);
    let regex = kernel.pattern(call.text(1)?, JavaRegex::new)?;
    Ok(
        kernel.batch(DataType::new_list(DataType::Utf8, true), move |batch| {
            let mut lists = ListBuilder::new(StringBuilder::new());
            for row in batch.rows() {
                if let Some(row) = row {
                    regex.with(row, |regex| {
                        regex.split(row.text(0), 0, |piece| lists.values().append_value(piece))
                    })?;
                }
                lists.append(row.is_some());
            }
            Ok(Arc::new(lists.finish()))
        }),
    )
}

/// NULL gives an empty map, and a pair without its separator a NULL value.
fn str_to_map(call: &Call) -> Result<Expr> {
    let mut kernel = Rowwise::new(call.name, [call.text(0)?]);
    let mut separator = |at: usize, default: &str| {
        let given = (at < call.args.len()).then(|| call.text(at)).transpose()?;
        let text = call.call(
            "coalesce",
            given.into_iter().chain([lit(default)]).collect(),
        )?;
        kernel.pattern(text, JavaRegex::new)
    };
    let (between, within) = (separator(1, ",")?, separator(2, ":")?);
    let maps = || {
        let [entry, key, value] = ["entries", "key", "value"].map(str::to_owned);
        let names = MapFieldNames { entry, key, value };
        MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new())
    };
    Ok(
        kernel.batch(maps().finish().data_type().clone(), move |batch| {
            let (mut maps, mut pairs, mut entries) = (maps(), Vec::new(), Vec::new());
            for row in batch.rows() {
                if let Some(row) = row {
                    between.with(row, |regex| {
                        regex.split(row.text(0), 0, |pair| pairs.push(pair))
                    })?;
                    while !row.text(0).is_empty() && pairs.pop_if(|pair| pair.is_empty()).is_some()
                    {
                    }
                    for pair in pairs.drain(..) {
                        let mut parts = [None; 2];
                        within.with(row, |regex| {
                            regex.split(pair, 2, |part| parts = [parts[1], Some(part)])
                        })?;
                        entries.push(parts[0].map_or((pair, None), |key| (key, parts[1])));
                    }
                }
                merge_repeated(&mut entries);
                for (key, value) in entries.drain(..) {
                    maps.keys().append_value(key);
                    maps.values().append_option(value);
                }
                maps.append(true)?;
            }
            Ok(Arc::new(maps.finish()))
        }),
    )
}

/// A repeated key keeps its first place and its last value.
fn merge_repeated(entries: &mut Vec<(&str, Option<&str>)>) {
    let mut places = foldhash::HashMap::default();
    let mut kept = 0;
    for at in 0..entries.len() {
        let place = *places.entry(entries[at].0).or_insert(kept);
        entries[place] = entries[at];
        kept = kept.max(place + 1);
    }
    entries.truncate(kept);
}
