//! Runs scripts in one session and prints what they give, for `lalian sql` and its prompt.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::log::{Level, Log};
use super::output::Output;
use super::style::{DIM, counted};
use crate::hiveql::{Parsed, Script};
use crate::{Outcome, Result, Session, Source};

/// A session with somewhere to print.
pub struct Shell<'a> {
    pub session: Session,
    pub log: &'a Log,
    /// Whether each statement is followed by its rows and its time.
    pub timed: bool,
    output: Output,
    echo: bool,
}

impl<'a> Shell<'a> {
    pub fn new(mut session: Session, output: Output, log: &'a Log, echo: bool) -> Self {
        let notifier = log.clone();
        session.on_wait(move || notifier.info("waiting for another writer to finish"));
        Self {
            session,
            log,
            timed: false,
            output,
            echo,
        }
    }

    /// Runs a script to its first error, and breaks if it says `QUIT`. With
    /// `hive.cli.errors.ignore` it goes on, and as in Hive fails only if its last statement does.
    pub async fn run(&mut self, source: Source) -> Result<ControlFlow<()>> {
        let mut script = Script::new(Arc::new(source));
        let mut result = Ok(ControlFlow::Continue(()));
        while let Some(parsed) = script.next_statement(self.session.variables()) {
            if let Err(ignored) = &result {
                self.log.fault(Level::Error, ignored);
            }
            result = async { self.execute(&parsed?).await }.await;
            let goes_on = match &result {
                Ok(flow) => flow.is_continue(),
                Err(_) => self.session.variables().flag("hive.cli.errors.ignore") == Some(true),
            };
            if !goes_on {
                break;
            }
            // Lets a signal in between statements that never wait.
            tokio::task::yield_now().await;
        }
        result
    }

    async fn execute(&mut self, parsed: &Parsed) -> Result<ControlFlow<()>> {
        if self.echo {
            self.log
                .always(parsed.sql.trim(), json!({ "event": "statement" }));
        }
        let started = Instant::now();
        let outcome = match self.session.execute(parsed).await? {
            Outcome::Quit => return Ok(ControlFlow::Break(())),
            Outcome::Done => "done".to_owned(),
            Outcome::Rows(rows) => {
                let written = self.output.rows(rows, &self.session).await;
                counted(
                    written.map_err(|error| error.at(parsed.place.clone()))?,
                    "row",
                )
            }
        };
        if self.timed {
            let seconds = started.elapsed().as_secs_f64();
            self.log
                .info(&format!("{DIM}{outcome} in {seconds:.3} s{DIM:#}"));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Completes the output.
    pub fn finish(self) -> Result<()> {
        self.output.finish()
    }
}
