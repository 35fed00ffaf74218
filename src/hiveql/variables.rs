//! `${variables}` and settings, in Hive's four namespaces.
//!
//! Substitution is textual, as in Hive: it happens before lexing, inside quotes too.

use std::collections::BTreeMap;
use std::env;
use std::ops::Range;

use super::limits::{STATEMENT_BYTES, SUBSTITUTIONS, VARIABLE_DEPTH};
use crate::error::{Error, Result};

const STRICT: &str = "lalian.strict";

/// The variables and settings of a session.
#[derive(Debug, Clone, Default)]
pub struct Variables {
    hivevar: BTreeMap<String, String>,
    hiveconf: BTreeMap<String, String>,
    system: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
enum Namespace {
    Var,
    Conf,
    System,
    Env,
}

impl Namespace {
    /// Takes the prefix off `key`. A bare name is a setting to SET and a variable to `${}`.
    fn of(key: &str, bare: Self) -> (Self, &str) {
        match key.split_once(':') {
            Some(("hivevar", name)) => (Self::Var, name),
            Some(("hiveconf", name)) => (Self::Conf, name),
            Some(("system", name)) => (Self::System, name),
            Some(("env", name)) => (Self::Env, name),
            _ => (bare, key),
        }
    }
}

/// A stretch of expanded text that stands for a `${..}` of the original.
#[derive(Debug)]
pub(super) struct Substitution {
    pub original: Range<usize>,
    pub expanded: Range<usize>,
}

/// Text with its variables filled in.
#[derive(Debug, Default)]
pub(super) struct Expansion {
    pub text: String,
    /// In order, and not overlapping.
    pub substitutions: Vec<Substitution>,
}

/// Refuses a setting that would otherwise be ignored although it is meant to change the result.
fn check_setting(name: &str, value: &str) -> Result<()> {
    const SWITCHES: [&str; 2] = [STRICT, "lalian.optimize"];
    const NUMBERS: [&str; 2] = ["lalian.batch.rows", "lalian.cluster.partitions"];
    /// Those of Hive's that lalian follows only at their defaults.
    const FIXED: [(&str, &str); 4] = [
        (
            "hive.exec.default.partition.name",
            crate::types::DEFAULT_PARTITION,
        ),
        ("hive.variable.substitute", "true"),
        ("hive.lazysimple.extended_boolean_literal", "false"),
        ("parquet.column.index.access", "false"),
    ];
    let differs =
        |(known, usual): &(&str, &str)| *known == name && !usual.eq_ignore_ascii_case(value);
    if SWITCHES.contains(&name) && boolean(value).is_none() {
        Err(Error::invalid(format!(
            "{name} is true or false, not `{value}`"
        )))
    } else if name.starts_with("lalian.") && !SWITCHES.contains(&name) && !NUMBERS.contains(&name) {
        let error = Error::invalid(format!("there is no setting {name}"));
        Err(error.suggest(name, SWITCHES.iter().chain(&NUMBERS)))
    } else if FIXED.iter().any(differs) {
        Err(Error::unsupported(format!("{name}={value}")))
    } else {
        Ok(())
    }
}

impl Variables {
    /// Runs `SET key=value`. A key without `hivevar:` or `system:` is a setting.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (values, name) = match Namespace::of(key, Namespace::Conf) {
            (Namespace::Env, _) => return Err(Error::invalid("env: variables cannot be set")),
            (Namespace::Var, name) => (&mut self.hivevar, name),
            (Namespace::Conf, name) => {
                check_setting(name, value)?;
                (&mut self.hiveconf, name)
            }
            (Namespace::System, name) => (&mut self.system, name),
        };
        values.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// Defines `${name}`, as `--hivevar` does.
    pub fn set_var(&mut self, name: &str, value: &str) {
        self.hivevar.insert(name.to_owned(), value.to_owned());
    }

    /// The value under a key as SET spells it.
    pub fn get(&self, key: &str) -> Option<String> {
        self.lookup(key, Namespace::Conf)
    }

    /// The value of a setting, such as `hive.local.time.zone`.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.hiveconf.get(name).map(String::as_str)
    }

    /// A setting that has been set to true or false.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.setting(name).and_then(boolean)
    }

    /// `lalian.strict`: whether what Hive would silently misread is an error.
    pub fn strict(&self) -> bool {
        self.flag(STRICT).unwrap_or(true)
    }

    /// Runs `RESET`: forgets these settings, or all of them. Variables stay.
    pub fn reset(&mut self, keys: &[String]) {
        self.hiveconf
            .retain(|name, _| !keys.is_empty() && !keys.contains(name));
    }

    /// The lines that `SET key`, or a bare `SET`, prints.
    pub fn show(&self, key: Option<&str>) -> Vec<String> {
        match key.map(|key| (key, self.get(key))) {
            Some((key, Some(value))) => vec![format!("{key}={value}")],
            Some((key, None)) => vec![format!("{key} is undefined")],
            None => [
                ("", &self.hiveconf),
                ("hivevar:", &self.hivevar),
                ("system:", &self.system),
            ]
            .into_iter()
            .flat_map(|(prefix, values)| {
                values
                    .iter()
                    .map(move |(name, value)| format!("{prefix}{name}={value}"))
            })
            .collect(),
        }
    }

    /// Fills in every `${..}` of `text`.
    pub fn expand(&self, text: &str) -> Result<String> {
        self.substitute(text, self.strict())
            .map(|expansion| expansion.text)
            .map_err(|(error, _)| error)
    }

    /// Fills in `text` and remembers where. An error comes with the `${..}` that caused it.
    pub(super) fn substitute(
        &self,
        text: &str,
        strict: bool,
    ) -> Result<Expansion, (Error, Range<usize>)> {
        Expander {
            variables: self,
            strict,
            count: 0,
        }
        .expand(text, 0)
    }

    fn lookup(&self, key: &str, bare: Namespace) -> Option<String> {
        match Namespace::of(key, bare) {
            (Namespace::Var, name) => self.hivevar.get(name).cloned(),
            (Namespace::Conf, name) => self.hiveconf.get(name).cloned(),
            (Namespace::Env, name) => env::var(name).ok(),
            (Namespace::System, name) => self.system.get(name).cloned().or_else(|| match name {
                "user.name" => env::var("USER").ok(),
                "user.home" => env::var("HOME").ok(),
                "user.dir" => Some(env::current_dir().ok()?.display().to_string()),
                "java.io.tmpdir" => Some(env::temp_dir().display().to_string()),
                _ => None,
            }),
        }
    }

    fn undefined(&self, key: &str) -> Error {
        let error = Error::invalid(format!("the variable ${{{key}}} is not defined"));
        let (namespace, name) = Namespace::of(key, Namespace::Var);
        match namespace {
            Namespace::Var if self.hiveconf.contains_key(name) => {
                error.help(format!("`{name}` is a setting: write ${{hiveconf:{name}}}"))
            }
            Namespace::Conf if self.hivevar.contains_key(name) => {
                error.help(format!("`{name}` is a hivevar: write ${{{name}}}"))
            }
            Namespace::Var => error
                .help(format!("give it with --hivevar {name}=VALUE"))
                .suggest(name, self.hivevar.keys()),
            Namespace::Conf => error
                .help(format!("give it with --hiveconf {name}=VALUE"))
                .suggest(name, self.hiveconf.keys()),
            Namespace::System | Namespace::Env => error,
        }
    }
}

fn boolean(text: &str) -> Option<bool> {
    text.trim().to_ascii_lowercase().parse().ok()
}

struct Expander<'a> {
    variables: &'a Variables,
    strict: bool,
    count: usize,
}

impl Expander<'_> {
    /// `${a:${b}}` is filled in from the inside out, and so is each value that is put in.
    fn expand(&mut self, text: &str, depth: usize) -> Result<Expansion, (Error, Range<usize>)> {
        let mut out = Expansion::default();
        // Where each `${` that is still open stands, in `text` and in `out`.
        let mut open = Vec::new();
        for (at, c) in text.char_indices() {
            if text[at..].starts_with("${") {
                open.push((at, out.text.len()));
            } else if c == '}'
                && let Some((from, start)) = open.pop()
            {
                let original = from..at + 1;
                let value = self.value(&out.text[start + 2..], depth, out.text.len());
                if let Some(value) = value.map_err(|error| (error, original.clone()))? {
                    out.text.replace_range(start.., &value);
                    while out
                        .substitutions
                        .pop_if(|inner| inner.original.start > from)
                        .is_some()
                    {}
                    out.substitutions.push(Substitution {
                        original,
                        expanded: start..out.text.len(),
                    });
                    continue;
                }
                // A name cannot hold the `${..}` that stays.
                open.clear();
            }
            out.text.push(c);
        }
        Ok(out)
    }

    /// What `${key}` stands for; `None` where it stays as it is.
    fn value(&mut self, key: &str, depth: usize, written: usize) -> Result<Option<String>> {
        if key.is_empty() || key.contains(|c: char| c == '$' || c == '\0' || c.is_whitespace()) {
            return Ok(None);
        }
        let Some(value) = self.variables.lookup(key, Namespace::Var) else {
            return if self.strict {
                Err(self.variables.undefined(key))
            } else {
                Ok(None)
            };
        };
        self.count += 1;
        SUBSTITUTIONS.check(self.count)?;
        VARIABLE_DEPTH.check(depth + 1)?;
        let value = self
            .expand(&value, depth + 1)
            .map_err(|(error, _)| error)?
            .text;
        STATEMENT_BYTES.check(written + value.len())?;
        Ok(Some(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        let mut variables = Variables::default();
        for (key, value) in pairs {
            variables.set(key, value).unwrap();
        }
        variables
    }

    #[test]
    fn names_and_values_may_hold_variables() {
        let variables = variables(&[
            ("hivevar:a", "<${hiveconf:b}>"),
            ("b", "乙"),
            ("hivevar:which", "a"),
        ]);
        assert_eq!(
            variables.expand("${hivevar:${which}} ${a}}").unwrap(),
            "<乙> <乙>}"
        );
    }

    #[test]
    fn what_is_no_variable_stays() {
        let text = "$a ${} ${a b} {x} ${ $";
        assert_eq!(Variables::default().expand(text).unwrap(), text);
    }

    #[test]
    fn an_undefined_variable_is_an_error_unless_lenient() {
        let error = variables(&[("hivevar:do_date", "1")])
            .expand("${do_dat}")
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "the variable ${do_dat} is not defined (did you mean `do_date`?)"
        );
        let error = variables(&[("day", "1")]).expand("${day}").unwrap_err();
        assert!(error.to_string().contains("write ${hiveconf:day}"));
        assert_eq!(
            variables(&[(STRICT, "FALSE")]).expand("${x}").unwrap(),
            "${x}"
        );
    }

    #[test]
    fn a_cycle_is_refused() {
        let error = variables(&[("hivevar:a", "${b}"), ("hivevar:b", "${a}")])
            .expand("${a}")
            .unwrap_err();
        assert!(error.to_string().contains("more than 40 levels"), "{error}");
    }

    #[test]
    fn variables_that_double_each_other_are_refused_even_when_empty() {
        for seed in ["", &"x".repeat(1000)] {
            let mut variables = variables(&[("hivevar:v0", seed)]);
            for level in 0..35 {
                variables.set_var(
                    &format!("v{}", level + 1),
                    &format!("${{v{level}}}${{v{level}}}"),
                );
            }
            assert!(
                variables
                    .expand("${v35}")
                    .unwrap_err()
                    .to_string()
                    .contains("more than")
            );
        }
    }

    #[test]
    fn reset_forgets_settings_and_keeps_variables() {
        let mut variables = variables(&[("a", "1"), ("b", "2"), ("hivevar:c", "3")]);
        variables.reset(&["a".to_owned()]);
        assert_eq!(variables.show(None), ["b=2", "hivevar:c=3"]);
        variables.reset(&[]);
        assert_eq!(variables.show(None), ["hivevar:c=3"]);
        assert_eq!(variables.show(Some("b")), ["b is undefined"]);
    }
}
