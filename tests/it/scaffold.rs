//! `init --from`: from a folder of daily exports to a history table.

use crate::support::{Ran, Sandbox};

fn init(sandbox: &Sandbox, key: &str) -> Ran {
    sandbox.lalian(&["init", "--from", "in", "--key", key])
}

/// Runs the project and gives every version, in order.
fn history(sandbox: &Sandbox) -> Vec<String> {
    sandbox.lalian(&["run"]).ok();
    sandbox.sql("SELECT * FROM in_history").sorted_rows()
}

#[test]
fn csv_exports_become_a_history_and_later_ones_are_picked_up() {
    let sandbox = Sandbox::new();
    let header = "\u{feff}客户 ID,Full Name,dt\r\n";
    sandbox
        .write(
            "in/in_2024-03-01.csv",
            format!("{header}007,\"Li, \"\"Lei\"\"\",x\r\n7,Han,\r\n"),
        )
        .write(
            "in/in_2024-03-02.csv",
            format!("{header}007,\"Li, \"\"Lei\"\"\",x\r\n7,Han,y\r\n8,Wu,z\r\n"),
        )
        .write("in/notes.txt", "no export");
    init(&sandbox, "客户 id").ok().says("notes.txt");
    assert_eq!(history(&sandbox).len(), 4);

    sandbox.write(
        "in/20240303/part.csv",
        "dt,客户 ID,Full Name\ny,7,Han\nz,8,Wu\n",
    );
    assert_eq!(
        history(&sandbox),
        [
            "007\tLi, \"Lei\"\tx\t2024-03-01\t2024-03-02",
            "7\tHan\tNULL\t2024-03-01\t2024-03-01",
            "7\tHan\ty\t2024-03-02\t9999-12-31",
            "8\tWu\tz\t2024-03-02\t9999-12-31",
        ]
    );
}

#[test]
fn parquet_exports_keep_their_types_and_may_gain_a_column() {
    let sandbox = Sandbox::new();
    sandbox.write("in/_SUCCESS", "");
    for (file, query) in [
        (
            "in/20240301.parquet",
            "SELECT 'n' shop, 1 item, 9.50 price, array(1) tags",
        ),
        (
            "in/20240304.parquet",
            "SELECT 'n' shop, 1 item, 9.50 price, array(1) tags, true sold",
        ),
    ] {
        sandbox.lalian(&["sql", "-e", query, "-o", file]).ok();
    }
    init(&sandbox, "shop,item")
        .ok()
        .says("allow_gaps")
        .says("left out the column `tags`");
    assert!(sandbox.read("sql/tables.sql").contains("`item` int"));
    assert_eq!(history(&sandbox).len(), 2);
    let diff = sandbox.lalian(&["diff", "in_history", "20240303", "20240304"]);
    assert_eq!(diff.rows(), ["n\t1\tchanged\tsold"]);
}

#[test]
fn the_separator_is_found_and_the_encoding_is_asked_for() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/2024-03-01.csv",
        encoding_rs::GBK.encode("编号;城市\n01;北京, 朝阳\n").0,
    );
    init(&sandbox, "编号").exits(1).says("--encoding");
    sandbox
        .lalian(&["init", "--from", "in", "--key", "编号", "--encoding", "gbk"])
        .ok();
    assert_eq!(
        history(&sandbox),
        ["01\t北京, 朝阳\t2024-03-01\t9999-12-31"]
    );
}

#[test]
fn the_table_and_its_columns_get_names_that_need_no_quotes() {
    let sandbox = Sandbox::new();
    sandbox.write("in/Shop Users 2024-03-01.csv", "User ID,E-mail\n1,x\n");
    init(&sandbox, "user_id").ok().says("shop_users_history");
    sandbox.lalian(&["run"]).ok();
    assert_eq!(
        sandbox.rows("SELECT user_id, e_mail FROM shop_users_history"),
        ["1\tx"]
    );
}

#[test]
fn names_from_files_stay_names() {
    let sandbox = Sandbox::new();
    sandbox.write("in/2024-03-01.csv", "id,a`b'; --,a.b,select\n1,x,y,z\n");
    sandbox.write("in/2024-03-02.csv", "id,a`b'; --,a.b,select\n1,x,Y,z\n");
    init(&sandbox, "id").ok();
    assert_eq!(history(&sandbox)[1], "1\tx\ty\tz\t2024-03-01\t2024-03-01");
}

#[test]
fn exports_that_do_not_fit_are_refused_and_nothing_is_written() {
    for (name, text, code, words) in [
        ("01-03-2024.csv", "id\n1\n", 2, "named for its day"),
        (
            "2024-03-01.csv",
            "ids,name\n1,a\n",
            2,
            "did you mean `ids`?",
        ),
        (
            "2024-03-01.csv",
            "id,name,Name\n1,a,b\n",
            1,
            "two columns are called `name`",
        ),
        ("2024-03-01.csv", "id,${x},x\n1,a,b\n", 2, "${x}"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(format!("in/{name}"), text);
        init(&sandbox, "id").exits(code).says(words);
        assert!(!sandbox.path("lalian.toml").exists());
    }
}

#[test]
fn a_row_without_its_key_stops_the_day() {
    let sandbox = Sandbox::new();
    sandbox.write("in/2024-03-01.csv", "id,name\n1,a\n,b\n");
    init(&sandbox, "id").ok();
    sandbox.lalian(&["run"]).exits(3);
}
