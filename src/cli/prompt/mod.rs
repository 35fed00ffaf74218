//! The prompt of `lalian sql`.
//!
//! A statement is edited as a whole, over as many lines as it takes to reach its semicolon. An
//! error or Ctrl-C ends that statement and never the session.

mod complete;

use std::io;
use std::path::Path;

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Helper};

use self::complete::Vocabulary;
use super::log::Level;
use super::shell::Shell;
use super::signals::{Signal, Signals, wait_for};
use crate::hiveql::Script;
use crate::types::{DEFAULT_DATABASE, TableName};
use crate::{Error, Result, Session, Source, functions};

type Editor = rustyline::Editor<Vocabulary, FileHistory>;

const HISTORY_FILE: &str = ".lalian_history";
const HISTORY_LENGTH: usize = 2000;

const HELP: &str = "\
End a statement with a semicolon. Tab completes names, Up and Ctrl-R find earlier statements,
Ctrl-C cancels a query, and Ctrl-D or `quit` leaves.

  SHOW TABLES;    DESCRIBE t;    SHOW FUNCTIONS;    DESCRIBE FUNCTION date_add;
  SELECT * FROM as_of('table', 'yesterday');";

/// Reads and runs statements until the user leaves.
pub async fn converse(shell: &mut Shell<'_>, signals: &mut Signals) -> Result<()> {
    let history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    let mut editor = editor().map_err(failed)?;
    // The prompt works without a history, as it must on its first use.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    shell.timed = !shell.log.is_json();
    let version = env!("CARGO_PKG_VERSION");
    shell
        .log
        .info(&format!("lalian {version}. Type `help` for help."));
    loop {
        // A catalog that cannot be read is reported by the statement that needs it.
        editor.set_helper(Some(vocabulary(&shell.session).unwrap_or_default()));
        let line;
        (editor, line) = read(editor, &shell.session, signals).await?;
        let text = match line {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        if word(&text) == "help" {
            shell.log.info(HELP);
            continue;
        }
        let _ = editor.add_history_entry(&text);
        let _ = history.as_ref().map(|file| editor.append_history(file));
        let name = "<prompt>".to_owned();
        match signals.or_stop(shell.run(Source { name, text })).await {
            Ok(flow) if flow.is_break() => return Ok(()),
            Ok(_) => {}
            Err(Error::Interrupted) if signals.last() == Signal::Interrupt => {
                shell.log.info(" cancelled");
            }
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => shell.log.fault(Level::Error, &error),
        }
    }
}

fn editor() -> rustyline::Result<Editor> {
    let config = Config::builder()
        .max_history_size(HISTORY_LENGTH)?
        .completion_type(CompletionType::List)
        // Standard output may be a file that collects the rows.
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

/// Waits for a statement. If SIGTERM ends the wait, the terminal is left as it was found.
async fn read(
    mut editor: Editor,
    session: &Session,
    signals: &mut Signals,
) -> Result<(Editor, rustyline::Result<String>)> {
    let prompt = match session.database() {
        DEFAULT_DATABASE => "lalian> ".to_owned(),
        database => format!("lalian ({database})> "),
    };
    let mode = tcgetattr(io::stdin());
    let reading = wait_for(move || {
        let line = editor.readline(&prompt);
        (editor, line)
    });
    let read = signals.or_stop(reading).await;
    if let (Err(_), Ok(mode)) = (&read, mode) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &mode);
    }
    read
}

fn failed(error: ReadlineError) -> Error {
    Error::io("read", Path::new("the terminal"))(io::Error::other(error))
}

/// What was typed, for comparing with the words that need no semicolon.
fn word(text: &str) -> String {
    text.trim().trim_end_matches(';').to_lowercase()
}

fn vocabulary(session: &Session) -> Result<Vocabulary> {
    let transaction = session.transaction()?;
    let mut vocabulary = Vocabulary::default();
    for database in transaction.databases() {
        for table in transaction.names(&database) {
            let name = TableName::new(&database, &table);
            let columns = match (transaction.table(&name), transaction.view(&name)) {
                (Some(table), _) => table.all_columns().cloned().collect(),
                (None, view) => view.map(|view| view.columns.clone()).unwrap_or_default(),
            };
            let spelt = if database == session.database() {
                table
            } else {
                name.to_string()
            };
            let columns = columns.into_iter().map(|column| column.name);
            vocabulary.tables.insert(spelt, columns.collect());
        }
    }
    let functions = functions::list()
        .into_iter()
        .map(|listed| listed.name.to_owned());
    vocabulary.functions = functions.chain(["as_of".to_owned()]).collect();
    Ok(vocabulary)
}

impl Completer for Vocabulary {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(line, cursor))
    }
}

impl Validator for Vocabulary {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let text = context.input();
        let is_word = matches!(&*word(text), "" | "help" | "quit" | "exit");
        Ok(match is_word || Script::is_complete(text) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Hinter for Vocabulary {
    type Hint = String;
}

impl Highlighter for Vocabulary {}

impl Helper for Vocabulary {}
