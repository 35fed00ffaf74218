//! The command line: what every command accepts, and the list of commands.
//!
//! Each command's own flags are in its file under [`commands`](super::commands).

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, CommandFactory, Parser, Subcommand};

use super::commands::{
    audit, check, cluster, completions, diff, explain, history, init, run, snapshot, sql, status,
};
use super::log::LogFormat;

/// Keeps zipper tables (type 2 history) by running Hive SQL
#[derive(Debug, Parser)]
#[command(name = "lalian", version, max_term_width = 100, after_help = OVERVIEW)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

const OVERVIEW: &str = "\
Examples:
  lalian init shop && cd shop && lalian run
  lalian snapshot order_history --as-of 2024-03-02
  lalian help run

A DAY is 20180103, 2018-01-03 or yesterday.
Exit codes: 0 done; 1 error in SQL, data or I/O; 2 wrong call or configuration;
3 an audit failed; 75 try again later.";

#[derive(Debug, Subcommand)]
pub enum Command {
    Init(init::Init),
    Run(run::Run),
    Status(status::Status),
    Check(check::Check),
    Explain(explain::Explain),
    Audit(audit::Audit),
    Snapshot(snapshot::Snapshot),
    History(history::History),
    Diff(diff::Diff),
    Sql(sql::Sql),
    Cluster(cluster::Cluster),
    Completions(completions::Completions),
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The folder with lalian.toml [default: found from here upward]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Give ${K} a value
    #[arg(long, short = 'd', visible_alias = "define", global = true)]
    #[arg(value_name = "K=V", value_parser = pair)]
    pub hivevar: Vec<(String, String)>,
    /// Change a setting, as SET does
    #[arg(long, global = true, value_name = "K=V", value_parser = pair)]
    pub hiveconf: Vec<(String, String)>,
    /// Threads to work on [default: what the machine or container allows]
    #[arg(long, global = true, value_name = "N", value_parser = threads)]
    pub threads: Option<NonZeroUsize>,
    /// Memory to use before spilling to disk, such as 1GB [default: what is allowed]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// The form of messages on standard error
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        value_enum,
        default_value_t
    )]
    pub log_format: LogFormat,
    /// Print no messages but warnings and errors
    #[arg(short = 'S', long, global = true, overrides_with = "silent")]
    pub silent: bool,
}

fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("write a name, `=` and a value, such as dt=20180103".into()),
    }
}

fn threads(text: &str) -> Result<NonZeroUsize, String> {
    const MOST: usize = 1024;
    let count = text.parse().ok().filter(|n: &NonZeroUsize| n.get() <= MOST);
    count.ok_or_else(|| format!("write a number from 1 to {MOST}"))
}

fn size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(size) if size >= ByteSize::mb(1) => Ok(size.as_u64()),
        _ => Err("write a size of at least 1MB with its unit, such as 512MB or 2GB".into()),
    }
}

/// The arguments as clap needs them.
///
/// Wrappers spell the `hive` command's long flags with one dash too. The command's name is moved
/// to the front, or else a `--hivevar` after it would hide every one before it.
pub fn normalise(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    const HIVE_FLAGS: [&str; 4] = ["-hivevar", "-hiveconf", "-define", "-database"];
    let cli = Cli::command();
    let commands = cli.get_subcommands().chain([&cli]);
    let valued: Vec<String> = (commands.flat_map(clap::Command::get_arguments))
        .filter(|flag| flag.get_action().takes_values())
        .flat_map(|flag| {
            let longs = flag.get_long_and_visible_aliases().unwrap_or_default();
            let short = flag.get_short().map(|short| format!("-{short}"));
            longs
                .into_iter()
                .map(|long| format!("--{long}"))
                .chain(short)
        })
        .collect();

    let mut arguments = arguments.into_iter();
    let mut normal: Vec<_> = arguments.next().into_iter().collect();
    let mut has_command = false;
    while let Some(argument) = arguments.next() {
        let mut text = argument.to_string_lossy().into_owned();
        if HIVE_FLAGS.contains(&text.split('=').next().unwrap_or_default()) {
            text.insert(0, '-');
            normal.push(text.clone().into());
        } else if !text.starts_with('-') && !std::mem::replace(&mut has_command, true) {
            normal.insert(1, argument);
        } else {
            normal.push(argument);
        }
        if text == "--" {
            normal.extend(arguments.by_ref());
        } else if valued.contains(&text) {
            normal.extend(arguments.next());
        }
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(line: &str) -> String {
        let words = normalise(line.split(' ').map(OsString::from));
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn hives_flags_take_one_dash_but_values_are_left_alone() {
        assert_eq!(
            normal("lalian sql -hivevar a=1 -hiveconf=b=2 -e -database -- -define"),
            "lalian sql --hivevar a=1 --hiveconf=b=2 -e -database -- -define"
        );
    }

    #[test]
    fn the_command_moves_ahead_of_flags_and_their_values() {
        assert_eq!(
            normal("lalian --project run -S history t k"),
            "lalian history --project run -S t k"
        );
    }

    #[test]
    fn every_command_has_an_example() {
        let cli = Cli::command();
        for command in cli.get_subcommands() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains(&format!("lalian {}", command.get_name())));
        }
        cli.debug_assert();
    }
}
