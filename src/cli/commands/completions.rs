//! `lalian completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Result;
use crate::cli::args::Cli;
use crate::cli::output;

/// Print the script with which a shell completes lalian's commands and flags
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian completions bash > ~/.local/share/bash-completion/completions/lalian
  lalian completions fish > ~/.config/fish/completions/lalian.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(&self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "lalian", &mut script);
        output::print(&String::from_utf8_lossy(&script))
    }
}
