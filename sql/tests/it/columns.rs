//! How JSON becomes a column, and a column JSON.

use crate::harness::{Files, assert_says};

fn copy(columns: &str) -> Files {
    Files::new(columns, columns, "SELECT * FROM t")
}

#[test]
fn every_type_is_read_and_written() {
    let same = |sql_type, json| (sql_type, json, json);
    let cases = [
        same("BOOLEAN", "false"),
        same("TINYINT", "-128"),
        same("SMALLINT", "32767"),
        same("INT", "-2147483648"),
        same("BIGINT", "9223372036854775807"),
        same("BIGINT UNSIGNED", "18446744073709551615"),
        ("BIGINT", "17.0", "17"),
        ("BIGINT", "1.5e3", "1500"),
        ("BIGINT", "-0.0", "0"),
        same("FLOAT", "0.1"),
        same("DOUBLE", "0.30000000000000004"),
        ("DOUBLE", "3", "3.0"),
        same("DECIMAL(38, 2)", "-123456789012345678901234567890123456.78"),
        ("DECIMAL(5, 2)", "\"12.5\"", "12.50"),
        ("DECIMAL(5, 2)", "5e-2", "0.05"),
        same("STRING", r#""抹茶 \"quoted\"\n""#),
        ("VARCHAR", r#""\u00e9""#, "\"é\""),
        same("DATE", "\"2024-02-29\""),
        same("TIME", "\"23:59:01.500\""),
        same("TIMESTAMP", "\"2024-02-29T12:00:00.123456789\""),
        ("TIMESTAMP(3)", "\"9999-01-01 12:00:00.1239+02:00\"", "\"9999-01-01T10:00:00.123\""),
        ("TIMESTAMP WITH TIME ZONE", "\"2024-02-29T12:00:00-01:00\"", "\"2024-02-29T13:00:00Z\""),
        ("ARRAY<ARRAY<INT>>", "[ [1, null], [], null ]", "[[1,null],[],null]"),
        same("STRING[]", "[\"a\"]"),
        (
            "STRUCT<a INT, userName STRING>",
            r#"{"userName":"x","z":[]}"#,
            r#"{"a":null,"userName":"x"}"#,
        ),
        same("ARRAY<STRUCT<a ARRAY<DATE>>>", r#"[{"a":["1969-12-31"]},null,{"a":null}]"#),
    ];
    for (sql_type, input, output) in cases {
        let input = format!("{{ \"x\" : {input} }}");
        let rows = copy(&format!("x {sql_type}")).rows(&["{}", &input, r#"{"x":null}"#]);
        assert_eq!(
            rows,
            [r#"{"x":null}"#, &format!("{{\"x\":{output}}}"), r#"{"x":null}"#],
            "{sql_type}"
        );
    }
}

#[test]
fn a_value_of_the_wrong_type_is_bad() {
    let cases = [
        ("BIGINT", "17.9"),
        ("BIGINT", "\"17\""),
        ("BIGINT", "true"),
        ("BIGINT", "9223372036854775808"),
        ("BIGINT", "1e2000000000"),
        ("BIGINT", "1e-2000000000"),
        ("TINYINT", "128"),
        ("INT UNSIGNED", "-1"),
        ("FLOAT", "1e39"),
        ("DOUBLE", "\"NaN\""),
        ("DECIMAL(5, 2)", "1.005"),
        ("DECIMAL(5, 2)", "1000"),
        ("DECIMAL(5, 2)", "\"1,5\""),
        ("DECIMAL(5, 2)", "\"\""),
        ("BOOLEAN", "1"),
        ("STRING", "17"),
        ("STRING", "{}"),
        ("DATE", "\"2023-02-29\""),
        ("TIMESTAMP", "1700000000"),
        ("TIMESTAMP", "\"9999-01-01T00:00:00\""),
        ("ARRAY<INT>", "1"),
        ("STRUCT<a INT>", "[1]"),
    ];
    for (sql_type, json) in cases {
        let failure = copy(&format!("x {sql_type}")).failure(format!("{{\"x\":{json}}}"));
        assert_says(&failure, &format!("line 1 is bad: column x: {json} does not fit {sql_type}"));
    }
}

#[test]
fn a_mismatch_names_its_path() {
    let failure = copy("x ARRAY<STRUCT<a INT>>").failure(r#"{"x":[{"a":1},{"a":1.5}]}"#);
    assert_says(
        &failure,
        "INSERT INTO o on line 3: line 1 is bad: column x[2].a: 1.5 does not fit INT",
    );
}

#[test]
fn a_body_that_is_not_one_object_is_bad() {
    let bodies: [&[u8]; 9] = [
        b"null",
        b"17",
        b"[{\"x\":1}]",
        b"{\"x\":1}{\"x\":2}",
        b"{\"x\":1",
        b"{\"x\":1,\"x\":2}",
        b"{\"y\":tru}",
        b"{\"y\":\"\xff\"}",
        b"text",
    ];
    for body in bodies {
        assert_says(&copy("x INT").failure(body), "line 1 is bad: its body is not");
    }
}

#[test]
fn a_deep_extra_field_is_ignored() {
    let body = format!("{{\"y\":{}{},\"x\":1}}", "[".repeat(100_000), "]".repeat(100_000));
    assert_eq!(copy("x INT").rows(&[&body]), [r#"{"x":1}"#]);
}

#[test]
fn names_keep_their_case() {
    let columns = "userName STRING, username STRING, \"a.b c\" INT";
    let job = Files::new(columns, columns, "SELECT UPPER(userName), t.username, `a.b c` FROM t");
    let rows = job.rows(&[r#"{"username":"b","user\u004eame":"a","a.b c":1}"#]);
    assert_eq!(rows, [r#"{"userName":"A","username":"b","a.b c":1}"#]);
}

#[test]
fn not_null_holds_at_both_ends() {
    for (source, sink) in [("x INT NOT NULL", "x INT"), ("x INT", "x INT NOT NULL")] {
        let failure = Files::new(source, sink, "SELECT x FROM t").failure("{}");
        assert_says(&failure, "column x: it is NOT NULL");
    }
}

#[test]
fn a_column_list_reorders_and_leaves_out() {
    let job = Files::new("x INT", "a INT, b STRING, c DOUBLE", "(c, a) SELECT x, x + 1 FROM t");
    assert_eq!(job.rows(&[r#"{"x":1}"#]), [r#"{"a":2,"b":null,"c":1.0}"#]);
}

#[test]
fn an_insert_may_select_a_value_twice() {
    let query = "SELECT x, x, CAST(x AS STRING), NULL, NULL FROM t";
    let job = Files::new("x INT", "a INT, b INT, c STRING, d INT, e DATE", query);
    assert_eq!(job.rows(&[r#"{"x":1}"#]), [r#"{"a":1,"b":1,"c":"1","d":null,"e":null}"#]);
}

#[test]
fn a_damaged_body_gives_what_serde_json_reads_or_is_bad() {
    let mut random = fastrand::Rng::with_seed(8);
    let damage = |_| {
        let mut body = br#"{"a":-120,"z":{"q":[1e3]},"b":"x\ty","c":[true,null]}"#.to_vec();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..body.len());
            body[at] = random.choice(*b"{}[]\",:\\ 0129abcn").unwrap();
        }
        String::from_utf8(body).unwrap()
    };
    let bodies: Vec<_> = (0..3000).map(damage).collect();
    let expect = |body: &String| {
        #[derive(serde::Deserialize, serde::Serialize)]
        struct Row {
            a: Option<i64>,
            b: Option<String>,
            c: Option<Vec<Option<bool>>>,
        }
        let row: Row = serde_json::from_str(&body.replace(":-0", ":0")).ok()?;
        serde_json::from_str::<serde::de::IgnoredAny>(body).ok()?;
        serde_json::to_string(&row).ok()
    };
    let expected: Vec<_> = bodies.iter().filter_map(expect).collect();
    let lines: Vec<_> = bodies.iter().map(String::as_str).collect();
    let (rows, bad) = copy("a BIGINT, b STRING, c ARRAY<BOOLEAN>").skipping(&lines);
    assert_eq!(rows, expected);
    assert_eq!(bad as usize, bodies.len() - rows.len());
}
