//! `lalian sql`, which stands in for the `hive` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;

use super::Context;
use super::cluster::ClusterArgs;
use crate::cli::output::{Output, OutputArgs};
use crate::cli::prompt;
use crate::cli::shell::Shell;
use crate::cli::signals::{Signals, wait_for};
use crate::hiveql::quote_name;
use crate::{Error, Result, Source};

/// Run HiveQL, as the hive command does; a prompt if none is given
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian sql -e \"SELECT status, count(*) FROM as_of('order_history', '20240303') GROUP BY status\"
  lalian sql -hivevar dt=20240303 -f merge.sql
  lalian sql --output report.xlsx < report.sql

-hivevar, -hiveconf, -define and -database may have one dash, as in Hive.")]
pub struct Sql {
    /// The statements to run
    #[arg(short = 'e', value_name = "SQL", allow_hyphen_values = true)]
    text: Option<String>,
    /// A file of statements to run; `-` is standard input
    #[arg(short = 'f', value_name = "FILE", conflicts_with = "text")]
    file: Option<PathBuf>,
    /// A file of statements to run first
    #[arg(short = 'i', value_name = "FILE")]
    init: Vec<PathBuf>,
    /// The database to use
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    /// Echo each statement on standard error, with its variables filled in
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Sql {
    pub async fn run(&self, context: &Context<'_>, signals: &mut Signals) -> Result<()> {
        signals.or_stop(self.cluster.connect(context)).await?;
        let session = context.project()?.session()?;
        let mut shell = Shell::new(
            session,
            Output::open(&self.output)?,
            context.log,
            self.verbose,
        );
        let is_prompt = self.text.is_none() && self.file.is_none() && io::stdin().is_terminal();
        let scripts = async {
            for script in self.scripts(is_prompt).await? {
                if shell.run(script).await?.is_break() {
                    return Ok(false);
                }
            }
            Ok(is_prompt)
        };
        if signals.or_stop(scripts).await? {
            prompt::converse(&mut shell, signals).await?;
        }
        shell.finish()
    }

    /// All that is to run, read before any of it does, so that a missing file changes nothing.
    async fn scripts(&self, is_prompt: bool) -> Result<Vec<Source>> {
        let given = |name: &str, text| Source {
            name: name.into(),
            text,
        };
        let mut scripts = Vec::new();
        if let Some(database) = &self.database {
            scripts.push(given("--database", format!("USE {}", quote_name(database))));
        }
        for file in &self.init {
            scripts.push(read(file).await?);
        }
        match (&self.text, &self.file) {
            (Some(text), _) => scripts.push(given("-e", text.clone())),
            (None, Some(file)) => scripts.push(read(file).await?),
            (None, None) if is_prompt => {}
            (None, None) => scripts.push(read(Path::new("-")).await?),
        }
        Ok(scripts)
    }
}

async fn read(path: &Path) -> Result<Source> {
    let file = (path != Path::new("-")).then(|| path.to_owned());
    let name = file.as_deref().unwrap_or(Path::new("<stdin>")).to_owned();
    let reading = wait_for(move || match file {
        Some(file) => std::fs::read_to_string(file),
        None => io::read_to_string(io::stdin()),
    });
    let text = reading.await?.map_err(Error::io("read", &name))?;
    let name = name.display().to_string();
    Ok(Source { name, text })
}
