//! No script overflows the stack or takes for ever.

use leveret_sql::Job;

use crate::harness::{Files, assert_says};

fn select(expression: &str) -> Files {
    Files::new("n BIGINT", "x STRING", &format!("SELECT CAST({expression} AS STRING) FROM t"))
}

fn nest(before: &str, inside: &str, after: &str, depth: usize) -> String {
    format!("{}{inside}{}", before.repeat(depth), after.repeat(depth))
}

/// What goes before and after `n`, at each level.
const NESTINGS: [(&str, &str); 19] = [
    ("length(concat(", "))"),
    ("", " + n"),
    ("", " || 'a'"),
    ("", "::INT"),
    ("", " IS NULL"),
    ("n = 2 OR ", " IS NULL"),
    ("- ", ""),
    ("(", ")"),
    ("abs(", ")"),
    ("abs(1 + ", ")"),
    ("CAST(", " AS INT)"),
    ("coalesce(", ", 1)"),
    ("nullif(", ", 0)"),
    ("[", "][1]"),
    ("{'a': ", "}['a']"),
    ("CASE WHEN n > 0 THEN ", " END"),
    ("abs(CASE WHEN n > 0 THEN ", " END)"),
    ("CAST(", " BETWEEN 0 AND 1 AS INT)"),
    ("CAST(", " IN (1, 2, 3) AS INT)"),
];

#[test]
fn an_expression_of_any_depth_runs_or_is_refused() {
    for (before, after) in NESTINGS {
        let job = |depth| select(&nest(before, "n", after, depth));
        assert_eq!(job(3).rows(&[r#"{"n":1}"#]).len(), 1);
        for depth in [8, 15, 30, 60, 1000, 4000] {
            match job(depth).plan("fail") {
                Ok(_) => assert_eq!(job(depth).rows(&[r#"{"n":1}"#]).len(), 1),
                Err(error) => {
                    let error = error.to_string();
                    assert!(error.contains("deep") || error.contains("more than 20000"), "{error}");
                }
            }
        }
    }
}

#[test]
fn long_chains_and_lists_are_allowed() {
    assert_eq!(select(&nest("", "n", " + n", 120)).rows(&[r#"{"n":1}"#]), [r#"{"x":"121"}"#]);
    let list: Vec<_> = (0..2000).map(|n| n.to_string()).collect();
    let job = select(&format!("n IN ({})", list.join(", ")));
    assert_eq!(job.rows(&[r#"{"n":1999}"#]), [r#"{"x":"true"}"#]);
}

#[test]
fn a_mistake_deep_inside_is_found_without_endless_backtracking() {
    for (before, after) in
        [("CAST(", ")"), ("POSITION(", ")"), ("CASE ", ""), ("NOT ", ""), ("ARRAY[", "]")]
    {
        assert_says(&select(&nest(before, "n +", after, 30)).refusal(), "INSERT INTO o on line 3");
    }
}

#[test]
fn other_things_that_nest_are_bounded() {
    for sql_type in [
        nest("ARRAY<", "INT", ">", 5000),
        nest("STRUCT<a ", "INT", ">", 4000),
        nest("", "INT", "[]", 5000),
    ] {
        let refusal = Files::new(&format!("x {sql_type}"), "x INT", "SELECT 1 FROM t").refusal();
        assert_says(&refusal, "nested more than 32 deep");
    }
    assert_says(&select(&nest("INTERVAL ", "'1 day'", "", 9000)).refusal(), "nested");

    let query = |query: String| Files::new("n INT", "n INT", &query).refusal();
    assert_says(&query(nest("", "SELECT n FROM t", " UNION SELECT 1", 6000)), "UNION");
    let tables: String = (0..1000).map(|n| format!("t{n} AS (SELECT n FROM t), ")).collect();
    assert_says(&query(format!("WITH {tables} u AS (SELECT 1) SELECT n FROM t")), "subqueries");
    assert_says(&select(&nest("", "n", " + n", 30_000)).refusal(), "more than 20000 words");
    assert_says(&Job::parse(&" ".repeat(2 << 20)).unwrap_err().to_string(), "larger than 1 MiB");
}

#[test]
fn a_damaged_script_is_planned_or_refused() {
    let script = "CREATE TABLE t ( a BIGINT NOT NULL , k STRING METADATA FROM 'routing_key' , \
        s STRUCT < l ARRAY < DATE > > ) WITH ( connector = 'rabbitmq' , queue = '${Q:-q}' ) ; \
        SELECT - a + 1 , upper ( k ) , s . l [ 1 ] , CASE WHEN a IN ( 1 , 2 ) THEN now ( ) END , * \
        FROM ( SELECT * FROM t ) u WHERE k LIKE 'a%' AND a BETWEEN 1 AND 2.5";
    let (words, mut random): (Vec<_>, _) =
        (script.split(' ').collect(), fastrand::Rng::with_seed(8));
    let mut planned = 0;
    for _ in 0..1500 {
        let mut damaged = words.clone();
        for _ in 0..random.usize(1..3) {
            let word = if random.bool() { "" } else { words[random.usize(..words.len())] };
            damaged[random.usize(..words.len())] = word;
        }
        match Job::parse_with(&damaged.join(" "), |_| None) {
            Ok(_) => planned += 1,
            Err(error) => {
                assert!(!error.to_string().contains("planner has failed"), "{}", damaged.join(" "))
            }
        }
    }
    assert!(planned > 0);
}
