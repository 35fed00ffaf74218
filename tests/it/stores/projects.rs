//! The example and the templates, with their SQL unchanged.

use crate::example::gives_the_four_tables;
use crate::support::remote::Remote;
use crate::support::{Sandbox, Store};
use crate::zipper::{LEFT_JOIN, SHAPES, Zipper, builds_nothing, d};

on!([hdfs, s3]: each_template_gives_the_rows_that_it_gives_on_disk);
on!([disk, hdfs, s3]: more_than_a_page_of_files_or_partitions_is_listed);

const MAPPING: &str = r#""hdfs://ns1/tmp" = "warehouse""#;

/// Runs the example, whose tables are on a server, with `_lalian/` there too or on disk.
fn runs_the_example(project: &Sandbox, is_state_local: bool) {
    if is_state_local {
        let line = format!("warehouse = '{}'", project.location("warehouse"));
        project.edit("lalian.toml", &line, "warehouse = 'state'");
    }
    gives_the_four_tables(project);
    let partitions = project.names("warehouse/order_detail");
    assert_eq!(partitions, ["dt=20180103", "dt=20180104"]);
    assert_eq!(project.exists("state/_lalian"), is_state_local);
    assert_eq!(project.exists("warehouse/_lalian"), !is_state_local);
    assert!(!project.path("warehouse").exists());
}

#[test]
#[ignore = "needs tests/servers/with"]
fn the_example_runs_on_the_name_service_of_a_hadoop_configuration() {
    let address = Store::Hdfs.address();
    let settings = [
        ("dfs.nameservices", "ns1"),
        ("dfs.ha.namenodes.ns1", "nn1"),
        ("dfs.namenode.rpc-address.ns1.nn1", &address),
    ]
    .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"));
    let site = format!("<configuration>{}</configuration>", settings.concat());
    for is_state_local in [true, false] {
        let tmp = Remote::new(Store::Hdfs, "/tmp");
        tmp.remove();
        let mut project = Sandbox::example().moved_into(tmp);
        project.write("conf/hdfs-site.xml", &site);
        project.export("HADOOP_CONF_DIR", project.path("conf").to_str().unwrap());
        project.edit("lalian.toml", MAPPING, "");
        if !is_state_local {
            project.edit("lalian.toml", &address, "ns1");
        }
        runs_the_example(&project, is_state_local);
    }
}

#[test]
#[ignore = "needs tests/servers/with"]
fn the_example_runs_on_s3_by_its_locations() {
    for (scheme, is_state_local) in [("s3:", true), ("s3a:", false)] {
        let project = Sandbox::example().moved_to(Store::S3);
        let url = project.location("warehouse").replace("s3:", scheme);
        project.edit(
            "lalian.toml",
            MAPPING,
            &format!("'hdfs://ns1/tmp' = '{url}'"),
        );
        runs_the_example(&project, is_state_local);
    }
}

fn each_template_gives_the_rows_that_it_gives_on_disk(store: Store) {
    for shape in SHAPES {
        let [local, remote] = [Store::Disk, store].map(|store| {
            let project = Sandbox::template(shape.template).moved_to(store);
            project.lalian(&["run"]).ok().says("built 2024-03-04");
            let query = format!("SELECT * FROM {}", shape.target);
            let rows = project.sql(&query).sorted_rows();
            project.remove("warehouse/_lalian");
            assert_eq!(
                project.sql(&query).sorted_rows(),
                rows,
                "in the directories"
            );
            rows
        });
        assert_eq!(remote, local);
    }
}

/// S3 and HDFS both list 1,000 entries at a time.
fn more_than_a_page_of_files_or_partitions_is_listed(store: Store) {
    const FILES: u32 = 1010;
    let zipper = Zipper::on(store, LEFT_JOIN, &[]);
    zipper.write(
        "sql/wide.sql",
        "CREATE TABLE wide (x int) PARTITIONED BY (p int)",
    );
    std::thread::scope(|scope| {
        for first in 0..8 {
            let zipper = &zipper;
            scope.spawn(move || {
                for file in (first..FILES).step_by(8) {
                    zipper.deliver_as(1, &format!("{file:04}"), &format!("{file}:A"));
                    zipper.write(format!("warehouse/wide/p={file}/rows"), "");
                }
            });
        }
    });
    assert_eq!(zipper.rows("SHOW PARTITIONS wide").len(), FILES as usize);
    zipper.run(&[]).ok();
    assert_eq!(zipper.versions().len(), FILES as usize);
    builds_nothing(zipper.run(&[]));
    let ran = zipper.deliver_as(1, "1009", "1009:X").run(&[]).ok();
    ran.says(&format!("rebuilding {}", d(1)));
    assert!(zipper.versions().contains(&"1009:X 1-".to_owned()));
}
