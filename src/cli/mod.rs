//! The `lalian` program: parse the arguments, open the project, run one command.
//!
//! Rows go to standard output and everything else to standard error. Commands return an
//! [`Error`], and only this module turns one into an exit code.

mod args;
mod commands;
mod log;
mod output;
mod prompt;
mod shell;
mod signals;
mod style;

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use self::args::Cli;
use self::log::{Level, Log, LogFormat};
use self::signals::{Signal, Signals};
use crate::{Error, Result, STACK_SIZE};

/// How long cancelled tasks get to remove what they had staged.
const CLEAN_UP: Duration = Duration::from_secs(3);

/// Runs the program with the arguments of this process.
pub fn main() -> ExitCode {
    let arguments = args::normalise(std::env::args_os());
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return refuse(&error, &arguments).into(),
    };
    let log = Log::new(cli.common.log_format, cli.common.silent);
    let mut signal = Signal::Interrupt;
    let result = thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_SIZE);
        let worker = worker.spawn_scoped(scope, || run(&cli, &log, &mut signal));
        let joined = worker.map_err(cannot_start)?.join();
        joined.unwrap_or_else(|_| Err(Error::Data("lalian hit a bug, as told above".into())))
    });
    finish(log, result, signal).into()
}

fn run(cli: &Cli, log: &Log, signal: &mut Signal) -> Result<()> {
    let threads = (cli.common.threads).or_else(|| thread::available_parallelism().ok());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.map_or(1, NonZeroUsize::get))
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
        .map_err(cannot_start)?;
    let result = runtime.block_on(async {
        let mut signals = Signals::listen().map_err(cannot_start)?;
        let result = commands::run(cli, log, &mut signals).await;
        *signal = signals.last();
        result
    });
    runtime.shutdown_timeout(CLEAN_UP);
    result
}

fn cannot_start(source: io::Error) -> Error {
    Error::Io {
        action: "start".into(),
        source: Arc::new(source),
    }
}

/// Prints what clap has to say: help, the version, or what is wrong with the call.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> u8 {
    let is_json = |pair: &[OsString]| {
        let value = pair[1].to_string_lossy();
        let value = match pair[0] == "--log-format" {
            true => Some(&*value),
            false => value.strip_prefix("--log-format="),
        };
        value.is_some_and(|value| LogFormat::from_str(value, false) == Ok(LogFormat::Json))
    };
    let usage = Error::Usage(error.to_string().trim_start_matches("error: ").into());
    if error.use_stderr() && arguments.windows(2).any(is_json) {
        let log = Log::new(LogFormat::Json, false);
        return finish(log, Err(usage), Signal::Interrupt);
    }
    let _ = error.print();
    match error.use_stderr() {
        true => exit_code(&usage, Signal::Interrupt),
        false => 0,
    }
}

fn finish(log: Log, result: Result<()>, signal: Signal) -> u8 {
    let code = result.err().map_or(0, |error| {
        log.fault(Level::Error, &error);
        exit_code(&error, signal)
    });
    log.close(code);
    code
}

/// What a scheduler sees of `error`. Work that `signal` stopped ends as shells report it.
fn exit_code(error: &Error, signal: Signal) -> u8 {
    match (error, signal) {
        (Error::Sql(_) | Error::Data(_) | Error::Io { .. } | Error::Memory(_), _) => 1,
        (Error::Usage(_), _) => 2,
        (Error::Audit(_), _) => 3,
        (Error::Later(_), _) => 75,
        (Error::Interrupted, Signal::Interrupt) => 130,
        (Error::Interrupted, Signal::Terminate) => 143,
    }
}
