use crate::harness::{Files, assert_says, run};

#[test]
fn a_failure_keeps_the_rows_before_it() {
    let files = Files::new("n INT", "n INT", "SELECT 6 / n FROM t");
    files.write("{\"n\":1}\n{\"n\":0}\n{\"n\":2}\n");
    let error = run(files.plan("fail").unwrap()).unwrap_err();
    assert_says(&error.to_string(), "line 2 is bad");
    assert_eq!(error.line(), Some(3));
    assert_eq!(files.output(), [r#"{"n":6}"#]);
}

#[test]
fn a_checkpointed_job_writes_each_row_once() {
    let files = Files::new("", "", "");
    let script = "\u{feff}CREATE TABLE t (n INT) WITH ('connector' = 'file', path = '${DIR}/${UNSET:-in}');
        CREATE TABLE o (n INT) WITH (connector = 'file', path = '${DIR}/out', delivery_guarantee = 'exactly_once');;
        INSERT INTO o (SELECT n FROM t) /* no semicolon */";
    files.write("{\"n\":1}\n");
    let unsaved = run(files.parse(script).unwrap()).unwrap_err();
    assert_says(&unsaved.to_string(), "exactly_once needs a checkpoint folder");

    let resume =
        || run(files.parse(script).unwrap().checkpoint_dir(files.folder.path().join("state")));
    resume().unwrap();
    resume().unwrap();
    assert_eq!(files.output(), [r#"{"n":1}"#]);
}

#[test]
fn a_doubled_dollar_is_plain() {
    let script = "CREATE TABLE t (n INT) WITH (connector = 'file', path = '${DIR}/$${A}$b'); SELECT n FROM t";
    let error = run(Files::new("", "", "").parse(script).unwrap()).unwrap_err();
    assert_says(&error.to_string(), "cannot open ${DIR}/${A}$b");
}

#[test]
fn large_rows_keep_their_order() {
    let line = |n, bytes| format!("{{\"n\":{n},\"v\":\"{}\"}}", "x".repeat(bytes));
    let lines = [line(1, 1), line(2, 9 << 20), line(3, 1)];
    let job = Files::new("n INT, v STRING", "n INT", "SELECT n * octet_length(v) FROM t");
    let rows = job.rows(&lines.each_ref().map(String::as_str));
    assert_eq!(rows, [1, 18 << 20, 3].map(|n| format!("{{\"n\":{n}}}")));
}
