use crate::harness::{Files, assert_says};

const COLUMNS: &str = "n BIGINT, zero INT, min BIGINT, f DOUBLE, d DECIMAL(6, 2), v STRING, \
    none STRING, day DATE, at TIMESTAMP, list ARRAY<INT>, s STRUCT<userName STRING, k INT>";
const ROW: &str = r#"{"n":7,"zero":0,"min":-9223372036854775808,"f":2.5,"d":19.99,"v":"Pear","day":"2024-02-28","at":"2024-02-28T10:30:00","list":[3,1,2],"s":{"userName":"ann","k":1}}"#;

fn select(expression: &str, sql_type: &str) -> Files {
    Files::new(COLUMNS, &format!("x {sql_type}"), &format!("SELECT {expression} FROM t"))
}

#[test]
fn operators_and_functions_compute() {
    let cases = [
        ("-n * 2 + 1 - n / 2 % 2", "INT", "-14"),
        ("n << 2 | 1", "INT", "29"),
        ("1 + 2", "INT", "3"),
        ("d * 3", "DECIMAL(8, 2)", "59.97"),
        ("d * 1.1", "DECIMAL(8, 2)", "21.99"),
        ("round(sqrt(f), 2)", "DOUBLE", "1.58"),
        ("CAST(f AS INT)", "INT", "2"),
        ("CAST(d AS BIGINT) = 19 AND 19 >= CAST(d AS INT)", "BOOLEAN", "true"),
        ("CAST(d AS BIGINT) IN (1, 2, 3, 4, 19)", "BOOLEAN", "true"),
        ("CAST(n AS STRING) = '07'", "BOOLEAN", "false"),
        ("TRY_CAST(min AS INT) < 0", "BOOLEAN", "null"),
        ("TRY_CAST(v AS INT)", "INT", "null"),
        ("NULL", "ARRAY<INT>", "null"),
        ("coalesce(none, v) || '!'", "STRING", "\"Pear!\""),
        ("CASE WHEN zero = 0 THEN -1 ELSE n / zero END", "INT", "-1"),
        ("n BETWEEN 1 AND 9 AND v IN ('a', 'Pear') AND none IS NULL", "BOOLEAN", "true"),
        ("v LIKE 'P%' AND v ILIKE 'p%' AND v ~ '^P.a'", "BOOLEAN", "true"),
        ("SUBSTRING(v FROM 2 FOR 2) || POSITION('a' IN v) || TRIM(' x ')", "STRING", "\"ea3x\""),
        ("regexp_replace(v, '[aeiou]', '_', 'g')", "STRING", "\"P__r\""),
        ("md5('')", "STRING", "\"d41d8cd98f00b204e9800998ecf8427e\""),
        ("left(encode(sha256('abc'), 'hex'), 8)", "STRING", "\"ba7816bf\""),
        ("day + INTERVAL '1 day'", "DATE", "\"2024-02-29\""),
        ("EXTRACT(YEAR FROM at)", "INT", "2024"),
        ("date_trunc('hour', at)", "TIMESTAMP(3)", "\"2024-02-28T10:00:00\""),
        ("to_timestamp_millis(n)", "TIMESTAMP", "\"1970-01-01T00:00:00.007\""),
        ("at < now() AND day < CURRENT_DATE AND at > '2024-01-01'", "BOOLEAN", "true"),
        ("now() = CURRENT_TIMESTAMP AND CURRENT_TIME = CAST(now() AS TIME)", "BOOLEAN", "true"),
        ("list[1] + cardinality(list)", "INT", "6"),
        ("array_sort(list)", "ARRAY<BIGINT>", "[1,2,3]"),
        ("[n, 1]", "ARRAY<INT>", "[7,1]"),
        ("string_to_array('a,b', ',')", "ARRAY<STRING>", r#"["a","b"]"#),
        ("s.userName || s['k'] || t.s.k", "STRING", "\"ann11\""),
        ("{'a': n, 'B': v}", "STRUCT<a INT, B STRING>", r#"{"a":7,"B":"Pear"}"#),
        ("named_struct('a', list)", "STRUCT<a ARRAY<INT>>", r#"{"a":[3,1,2]}"#),
    ];
    for (expression, sql_type, value) in cases {
        assert_eq!(
            select(expression, sql_type).rows(&[ROW]),
            [format!("{{\"x\":{value}}}")],
            "{expression}"
        );
    }
}

#[test]
fn what_cannot_be_computed_or_written_is_bad() {
    let cases = [
        ("min - 1", "BIGINT", "overflow"),
        ("min + min", "BIGINT", "overflow"),
        ("min * 2", "BIGINT", "overflow"),
        ("-min", "BIGINT", "overflow"),
        ("min / -1", "BIGINT", "overflow"),
        ("abs(min)", "BIGINT", "overflow"),
        ("9223372036854775807 + 1", "BIGINT", "overflow"),
        ("CASE WHEN n > 0 THEN coalesce(min * n, 0) END", "BIGINT", "overflow"),
        ("n FROM (SELECT * FROM t WHERE min - n > 0) --", "BIGINT", "overflow"),
        ("n / zero", "BIGINT", "Divide by zero"),
        ("CAST(v AS INT)", "INT", "Pear"),
        ("CAST(min AS INT) < 0", "BOOLEAN", "Int32"),
        ("min", "INT", "column x"),
        ("[min]", "ARRAY<INT>", "column x"),
        ("d * 1000", "DECIMAL(6, 2)", "column x"),
        ("f / zero", "DOUBLE", "column x: JSON has no inf"),
        ("[sqrt(f - f) / zero]", "ARRAY<DOUBLE>", "column x: JSON has no NaN"),
        ("f * 1e300", "FLOAT", "column x: JSON has no inf"),
        ("to_timestamp_seconds(min)", "TIMESTAMP(0)", "column x"),
    ];
    for (expression, sql_type, reason) in cases {
        let failure = select(expression, sql_type).failure(ROW);
        assert_says(&failure, "line 1 is bad");
        assert_says(&failure, reason);
    }
}

#[test]
fn a_bad_row_spoils_no_neighbour() {
    let mut random = fastrand::Rng::with_seed(8);
    let (mut lines, mut expected, mut bad) = (Vec::new(), Vec::new(), 0);
    for id in 0..2000 {
        let (n, f) = (random.i64(-1..30), random.u8(..40));
        let is_garbled = random.u8(..20) == 0;
        lines.push(format!(
            "{{\"id\":{id},\"n\":{n}{},\"f\":[{f}]}}",
            if is_garbled { ".5" } else { "" }
        ));
        if is_garbled || (id % 3 != 0 && (n == 0 || f == 0)) {
            bad += 1;
        } else if id % 3 != 0 {
            expected.push(format!("{{\"id\":{id},\"x\":{},\"y\":[0.0]}}", 60 / n));
        }
    }
    let query = "SELECT id, 60 / n, [0 / f[1]] FROM t WHERE id % 3 <> 0";
    let job = Files::new("id INT, n INT, f ARRAY<DOUBLE>", "id INT, x INT, y ARRAY<DOUBLE>", query);
    assert_eq!(
        job.skipping(&lines.iter().map(String::as_str).collect::<Vec<_>>()),
        (expected, bad)
    );
}

#[test]
fn a_guard_protects_the_condition_after_it() {
    let job = Files::new("n INT", "n INT", "SELECT n FROM t WHERE n <> 0 AND 10 / n > 2");
    let rows = job.rows(&[r#"{"n":1}"#, r#"{"n":0}"#, "{}", r#"{"n":5}"#, r#"{"n":2}"#]);
    assert_eq!(rows, [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[test]
fn subqueries_and_common_tables_chain() {
    let query = "WITH doubled AS (SELECT n * 2 AS m, n FROM t WHERE n > 1)
        SELECT * EXCEPT (n) FROM (SELECT d.m + 1 AS k, n FROM doubled d) WHERE k < 7";
    let rows =
        Files::new("n INT", "k INT", query).rows(&[r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
    assert_eq!(rows, [r#"{"k":5}"#]);
}

#[test]
fn a_condition_may_be_constant() {
    for (condition, rows) in [("true", 1), ("1 = 2", 0), ("NULL", 0)] {
        let job = Files::new("n INT", "n INT", &format!("SELECT 1 FROM t WHERE {condition}"));
        assert_eq!(job.rows(&["{}"]).len(), rows, "{condition}");
    }
}

#[test]
fn each_row_gets_its_own_uuid() {
    let rows = select("uuid()", "STRING").rows(&["{}", "{}"]);
    assert_ne!(rows[0], rows[1]);
}
