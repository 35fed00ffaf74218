//! `lalian init`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::Context;
use crate::{Exports, Result, Template};

/// Write a working project: a sample, or one for your own daily exports
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian init shop
  lalian init shop --template left-join
  lalian init crm --from exports/customers --key customer_id")]
pub struct Init {
    /// The project's folder, which is made if need be [default: this one]
    dir: Option<PathBuf>,
    /// The shape of the sample's SQL
    #[arg(long, value_name = "T", default_value_t, value_parser = templates())]
    template: Template,
    /// A folder of full daily exports, CSV or Parquet, each named for its day
    #[arg(
        long,
        value_name = "DIR",
        requires = "key",
        conflicts_with = "template"
    )]
    from: Option<PathBuf>,
    /// The columns of the exports that identify a row, with commas between
    #[arg(long, value_name = "COLUMNS", requires = "from", value_delimiter = ',')]
    key: Vec<String>,
    /// The encoding of CSV exports, such as GBK [default: UTF-8]
    #[arg(long, value_name = "NAME", requires = "from")]
    encoding: Option<String>,
}

fn templates() -> impl TypedValueParser<Value = Template> {
    let described =
        |template: Template| PossibleValue::new(template.name()).help(template.summary());
    PossibleValuesParser::new(Template::ALL.map(described)).try_map(|name| name.parse::<Template>())
}

impl Init {
    pub fn run(&self, context: &Context<'_>) -> Result<()> {
        let named = self.dir.as_ref().or(context.common.project.as_ref());
        let dir = named.map_or(Path::new("."), PathBuf::as_path);
        let log = context.log;
        let files = match &self.from {
            None => self.template.write(dir)?,
            Some(folder) => {
                let exports = Exports::survey(folder, &self.key, self.encoding.as_deref())?;
                let files = exports.write(dir)?;
                log.info(&exports.to_string());
                files
            }
        };
        let (data, code): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| file.starts_with("warehouse"));
        for file in code {
            log.info(&format!("wrote {}", dir.join(file).display()));
        }
        if !data.is_empty() {
            log.info(&format!(
                "wrote sample data in {}",
                dir.join("warehouse").display()
            ));
        }
        match named {
            Some(dir) => log.info(&format!("next: cd {} && lalian run", dir.display())),
            None => log.info("next: lalian run"),
        }
        Ok(())
    }
}
