//! A scheduler and two executors on loopback, held to the results of a local run.

use crate::support::Sandbox;

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let calls: [&[&str]; 3] = [
        &["cluster", "scheduler"],
        &["run", "--cluster", "127.0.0.1:1"],
        &["sql", "--cluster", "127.0.0.1:1", "-e", "SELECT 1"],
    ];
    for call in calls {
        let ran = Sandbox::example().lalian(call);
        ran.exits(2).says("--features cluster");
    }
}

#[cfg(feature = "cluster")]
mod with_the_feature {
    use std::fmt::Write;
    use std::fs::File;
    use std::process::{Child, Stdio};
    use std::time::{Duration, Instant};

    use rustix::process::{Pid, Signal, kill_process};

    use super::Sandbox;
    use crate::support::{Ran, copy, repository};

    /// Shuffles even the smallest table.
    const SPREAD: &str = "--hiveconf=lalian.cluster.partitions=3";
    const PLAIN: &str = "--hiveconf=lalian.optimize=false";
    const ON_THE_CLIENT: &str = "runs on the client";

    /// A process of the cluster, which is killed when it is dropped.
    struct Server {
        child: Child,
        folder: Sandbox,
    }

    impl Server {
        fn start(args: &[&str]) -> Self {
            let folder = Sandbox::new();
            let log = File::create(folder.path("log")).unwrap();
            let mut command = folder.command(args);
            // The client's time zone is the one that counts.
            command.env("TZ", "Asia/Tokyo").env("TMPDIR", folder.root());
            let child = command.stderr(log).spawn().unwrap();
            Self { child, folder }
        }

        /// Waits for a whole line of the log that holds `words`, and gives the rest of it.
        #[track_caller]
        fn says(&self, words: &str) -> String {
            let started = Instant::now();
            loop {
                let log = self.folder.read("log");
                if let Some((_, rest)) = log.split_once(words)
                    && let Some((rest, _)) = rest.split_once('\n')
                {
                    return rest.to_owned();
                }
                assert!(started.elapsed().as_secs() < 60, "no {words:?} in:\n{log}");
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    impl Drop for Server {
        fn drop(&mut self) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }

    struct Cluster {
        flag: String,
        scheduler: Server,
        executors: Vec<Server>,
    }

    impl Cluster {
        fn start(executors: usize) -> Self {
            let scheduler = Server::start(&["cluster", "scheduler", "--listen=127.0.0.1:0"]);
            let address = scheduler.says("listening on ");
            let args = [
                "cluster",
                "executor",
                "--threads=2",
                "--scheduler",
                &address,
            ];
            let executors: Vec<_> = (0..executors).map(|_| Server::start(&args)).collect();
            for executor in &executors {
                executor.says("has joined");
            }
            Self {
                flag: format!("--cluster={address}"),
                scheduler,
                executors,
            }
        }

        /// Runs `lalian`, none of whose queries may fall to the client.
        #[track_caller]
        fn lalian(&self, sandbox: &Sandbox, args: &[&str]) -> Ran {
            let ran = sandbox.lalian(&[args, &[&self.flag]].concat());
            assert!(!ran.stderr.contains(ON_THE_CLIENT), "{}", ran.stderr);
            ran
        }

        fn spawn(&self, sandbox: &Sandbox, args: &[&str]) -> Child {
            let mut command = sandbox.command(&[args, &[&self.flag]].concat());
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
            command.spawn().unwrap()
        }
    }

    fn history(sandbox: &Sandbox) -> Vec<String> {
        let config: toml::Table = sandbox.read("lalian.toml").parse().unwrap();
        let mut pipelines = config["pipeline"].as_table().unwrap().values();
        let target = pipelines.next().unwrap()["target"].as_str().unwrap();
        let rows = sandbox.sql(&format!("SELECT * FROM {target}"));
        rows.sorted_rows()
    }

    /// The example, with 2.4 MB of orders on each of its days, so that each day is read in shares.
    fn many_orders() -> Sandbox {
        let sandbox = Sandbox::example();
        for (day, folder) in sandbox.names("warehouse/order").iter().enumerate().skip(2) {
            for file in 0..3 {
                let mut text = String::new();
                for order in (day * 5000..).skip(file).step_by(3).take(5000) {
                    writeln!(text, "k{order}\t2018-01-01\t{order:0140}\ts{day}").unwrap();
                }
                sandbox.write(format!("warehouse/order/{folder}/more-{file}"), text);
            }
        }
        sandbox
    }

    /// A folder with the table `t`, of the numbers `n` up to 100,000 and their last digits `k`.
    fn numbers() -> Sandbox {
        let sandbox = Sandbox::new();
        for file in 0..4 {
            let rows =
                (file * 25_000..(file + 1) * 25_000).map(|n| format!("{n},{},{n:020}\n", n % 10));
            sandbox.write(format!("t/{file}"), rows.collect::<String>());
        }
        let create = format!(
            "CREATE EXTERNAL TABLE t (n INT, k INT, s STRING)
             ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{}'",
            sandbox.path("t").display()
        );
        sandbox.sql(&create).ok();
        sandbox
    }

    #[test]
    fn the_example_and_each_template_are_built_as_they_are_locally() {
        let cluster = Cluster::start(2);
        let templates = ["lag", "left-join", "open-partition", "export"].map(Sandbox::template);
        for local in templates.into_iter().chain([Sandbox::example()]) {
            let ways: [&[&str]; 3] = [&["run"], &["run", SPREAD], &["run", SPREAD, PLAIN]];
            let built = ways.map(|args| {
                let sandbox = local.copied();
                cluster.lalian(&sandbox, args).ok();
                history(&sandbox)
            });
            local.lalian(&["run"]).ok();
            assert!(!built[0].is_empty());
            assert_eq!(built, [(); 3].map(|()| history(&local)));
        }
        for executor in &cluster.executors {
            executor.says(": done");
        }
    }

    #[test]
    fn scripts_give_hives_answers() {
        let cluster = Cluster::start(2);
        for case in ["dates", "hash-compare-surrogate-key", "multi-insert"] {
            let sandbox = Sandbox::new();
            copy(&repository("tests/cases").join(case), sandbox.root());
            let dir = format!("--hivevar=dir={}", sandbox.root().display());
            let ran = cluster.lalian(&sandbox, &["sql", SPREAD, &dir, "-f", "script.sql"]);
            assert_eq!(ran.ok().stdout, sandbox.read("expected.tsv"), "{case}");
        }
    }

    #[test]
    fn queries_over_many_tasks_give_the_local_rows() {
        let (cluster, sandbox) = (Cluster::start(2), numbers());
        let script = "
            SELECT k, count(*), sum(n), max(from_unixtime(n)) FROM t GROUP BY k ORDER BY k;
            SELECT count(*), sum(b.k) FROM t a FULL JOIN t b ON a.n * 2 = b.s AND b.k < 5;
            SELECT sum(r * p) FROM (SELECT row_number() OVER w r, lag(k, 1, 7) OVER w p FROM t
                WINDOW w AS (PARTITION BY n % 1000 ORDER BY n DESC)) w;
            SELECT a.n, b.k FROM (SELECT n FROM t ORDER BY n DESC LIMIT 3) a
                JOIN t b ON a.n = b.n ORDER BY a.n;
            SELECT count(*) FROM (SELECT n FROM t UNION ALL SELECT max(n) FROM t) u
                WHERE n > (SELECT avg(n) FROM t);
            SELECT count(*) FROM t WHERE n NOT IN (SELECT n * 3 FROM t);
            SELECT a.k, count(b.n) FROM (SELECT DISTINCT k FROM t) a
                LEFT JOIN t b ON b.n < a.k GROUP BY a.k ORDER BY a.k;
            SELECT count(*) FROM (SELECT DISTINCT k FROM t) a FULL JOIN t b ON b.n < a.k;
            SELECT sum(v) FROM (SELECT last_value(if(k = 3, n, NULL), true)
                OVER (PARTITION BY n DIV 100 ORDER BY n) v FROM t) filled;
            SELECT count(nvl(if(rand() < 2, s, NULL), 'x')) FROM t;
            CREATE TABLE p (n INT) PARTITIONED BY (k INT) STORED AS ORC;
            INSERT OVERWRITE TABLE p PARTITION (k) SELECT n, k FROM t;
            SELECT k, count(DISTINCT n), count(*) FROM p GROUP BY k ORDER BY k;
            DROP TABLE p";
        let rows = cluster.lalian(&sandbox, &["sql", "-e", script]).rows();
        assert_eq!(rows, sandbox.rows(script));
    }

    #[test]
    fn what_executors_cannot_compute_runs_on_the_client() {
        let (cluster, sandbox) = (Cluster::start(1), numbers());
        let query = "SELECT count(DISTINCT r) FROM (SELECT rand(7) r FROM t) seeded";
        let ran = sandbox.lalian(&["sql", &cluster.flag, "-e", query]);
        assert_eq!(ran.says(ON_THE_CLIENT).rows(), ["100000"]);
    }

    #[test]
    fn a_bad_line_is_reported_as_it_is_locally() {
        let (cluster, sandbox) = (Cluster::start(1), numbers());
        sandbox.write("t/4", "1,1,a\nx,2,b\n");
        let query = "SELECT k, sum(n) FROM t GROUP BY k";
        let ran = cluster.lalian(&sandbox, &["sql", "-e", query]);
        assert_eq!(ran.exits(1).stderr, sandbox.sql(query).exits(1).stderr);
    }

    #[test]
    fn a_day_that_loses_an_executor_ends_in_the_right_table() {
        let (mut cluster, sandbox) = (Cluster::start(2), many_orders());
        let local = sandbox.copied();
        let many = "--hiveconf=lalian.cluster.partitions=16";
        let client = cluster.spawn(&sandbox, &["run", PLAIN, many]);
        cluster.executors[1].says("stage 2");
        cluster.executors.pop();
        let ran = Ran::from(client.wait_with_output().unwrap());
        ran.ok().says("an executor was lost");
        local.lalian(&["run"]).ok();
        assert!(history(&sandbox) == history(&local));
    }

    #[test]
    fn an_interrupt_stops_the_tasks_and_stores_nothing() {
        let (cluster, sandbox) = (Cluster::start(1), numbers());
        let endless = "CREATE TABLE sums AS SELECT sum(hash(a.n, b.s)) FROM t a CROSS JOIN t b";
        let client = cluster.spawn(&sandbox, &["sql", "-e", endless]);
        cluster.executors[0].says("stage 2, task 1: started");
        kill_process(Pid::from_child(&client), Signal::INT).unwrap();
        Ran::from(client.wait_with_output().unwrap()).exits(130);
        cluster.executors[0].says(": cancelled");
        let after = "SHOW TABLES; SELECT max(n) FROM t";
        let rows = cluster.lalian(&sandbox, &["sql", "-e", after]).rows();
        assert_eq!(rows, ["t", "99999"]);
    }

    #[test]
    fn a_cluster_that_cannot_work_is_an_error_at_once() {
        let (cluster, sandbox) = (Cluster::start(0), Sandbox::example());
        let run = ["run", &cluster.flag];
        sandbox.lalian(&run).exits(1).says("has no executors");
        drop(cluster.scheduler);
        sandbox
            .lalian(&run)
            .exits(1)
            .says("cannot reach the scheduler");
        let no_port = sandbox.lalian(&["run", "--cluster=localhost"]);
        no_port.exits(2).says("write HOST:PORT");
    }
}
