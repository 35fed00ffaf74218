//! The command line itself: flags, messages, exit codes and signals.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Ran, Sandbox};

fn log_lines(ran: &Ran) -> Vec<Value> {
    let lines = ran.stderr.lines();
    lines
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_hive_wrappers_flags_work_as_they_are_spelt() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE DATABASE ods; CREATE TABLE ods.t AS SELECT 'row' AS a")
        .ok();
    sandbox.write("init.sql", "SET hivevar:e=5;");
    let flags =
        "--hivevar a=1 sql -S -hivevar b=2 -d c=3 -hiveconf d=4=x -i init.sql -database ods -e";
    let script = "-- a comment\nSELECT a, '${a}${b}${c}${hiveconf:d}${e}' FROM t";
    let arguments: Vec<_> = flags.split(' ').chain([script]).collect();
    assert_eq!(sandbox.lalian(&arguments).rows(), ["row\t1234=x5"]);
}

#[test]
fn a_script_comes_from_standard_input_and_stops_at_its_first_error() {
    let sandbox = Sandbox::new();
    sandbox.write("job.sql", "SELECT 1;\nSELECT * FROM nowhere;\nSELECT 3;");
    let mut command = sandbox.command(&["sql"]);
    let script = File::open(sandbox.path("job.sql")).unwrap();
    let ran = Ran::from(command.stdin(script).output().unwrap());
    assert_eq!(ran.exits(1).says(":2:15").stdout, "1\n");
}

#[test]
fn verbose_echoes_each_statement_among_the_messages() {
    let ran = Sandbox::new().lalian(&["sql", "-v", "-d", "n=2", "-e", "SELECT ${n}"]);
    assert_eq!(ran.says("SELECT 2").rows(), ["2"]);
}

#[test]
fn an_error_stands_under_a_caret_after_variables_and_chinese_text() {
    let sandbox = Sandbox::example();
    sandbox.write("q.sql", "SELECT '${v}', '订单', order_idd FROM tmp_order");
    let ran = sandbox.lalian(&["sql", "-d", "v=a long value", "-f", "q.sql"]);
    let carets = format!(
        "| {}^^^^^^^^^\n",
        " ".repeat("SELECT '${v}', '....', ".len())
    );
    let ran = ran
        .exits(1)
        .says("q.sql:1:22")
        .says(&carets)
        .says("did you mean `order_id`?");
    assert!(!ran.stderr.contains('\x1b'));
}

#[test]
fn a_wrong_call_exits_2() {
    let sandbox = Sandbox::example();
    for (call, words) in [
        ("frobnicate", "frobnicate"),
        ("run --through someday", "someday"),
        ("run --memory lots", "512MB"),
        ("run --threads 0", "--threads"),
        ("run --hivevar dt", "dt=20180103"),
        ("run --project nowhere", "nowhere"),
        ("sql -e x -f y", "-f"),
    ] {
        let arguments: Vec<_> = call.split(' ').collect();
        sandbox.lalian(&arguments).exits(2).says(words);
    }
}

#[test]
fn a_json_log_ends_with_a_summary_however_the_run_ends() {
    let sandbox = Sandbox::example();
    let ran = sandbox.lalian(&["run", "--log-format", "json", "--through", "20180105"]);
    let lines = log_lines(&ran.exits(75));
    let built = lines.iter().filter(|line| line["event"] == "built");
    let days: Vec<_> = built.map(|line| &line["day"]).collect();
    assert_eq!(days, ["2018-01-03", "2018-01-04"]);
    let [.., error, summary] = &lines[..] else {
        panic!()
    };
    assert_eq!(error["kind"], "later");
    assert_eq!(summary["event"], "summary");
    assert_eq!(summary["exit_code"], 75);
    assert_eq!(summary["days_published"], 2);

    let ran = sandbox.lalian(&["run", "--log-format=json", "--nonsense"]);
    assert_eq!(log_lines(&ran.exits(2))[1]["exit_code"], 2);
}

#[test]
fn status_is_text_for_a_person_and_rows_on_request() {
    let sandbox = Sandbox::example();
    sandbox.lalian(&["run", "--through", "2018-01-03"]).ok();
    sandbox
        .lalian(&["status"])
        .ok()
        .prints("due       2018-01-04");
    let json = sandbox.lalian(&["status", "--format", "jsonl"]).ok().stdout;
    let status: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(status["due"][0], "2018-01-04");
    assert_eq!(status["rows"], 6);
}

#[test]
fn a_signal_stops_a_statement_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1L AS n").ok();
    let many = "(SELECT explode(split(space(499), ' ')) AS x)";
    let endless = format!(
        "INSERT OVERWRITE TABLE t SELECT count(concat(a.x, b.x, c.x, d.x)) \
         FROM {many} a, {many} b, {many} c, {many} d"
    );
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut command = sandbox.command(&["sql", "-v", "-e", &endless]);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut messages = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(messages.next().unwrap().unwrap().starts_with("INSERT"));
        // Long enough for the join to be under way on most machines; any moment must do.
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(messages.next().unwrap().unwrap(), "error: interrupted");
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
    assert_eq!(
        sandbox.rows("INSERT INTO t VALUES (2); SELECT sum(n) FROM t"),
        ["3"]
    );
}

#[test]
fn completions_name_the_commands_and_their_flags() {
    let ran = Sandbox::new().lalian(&["completions", "bash"]);
    ran.ok().prints("snapshot").prints("--as-of");
}
