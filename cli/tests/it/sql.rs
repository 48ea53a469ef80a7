use crate::command::run;

#[cfg(not(feature = "sql"))]
#[test]
fn without_the_feature_it_says_how_to_get_it() {
    run(&["sql", "job.sql", "--until-empty"], b"").exited(2).said("--features sql");
}

#[cfg(feature = "sql")]
mod enabled {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::run;
    use crate::command::{Running, leveret};

    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    const ORDERS: &str = include_str!("../../../examples/orders.jsonl");

    fn broker() -> (Running, String) {
        let mut broker = Running::start(&mut leveret(&["broker", "--listen", "127.0.0.1:0"]));
        let url = broker.line();
        (broker, url)
    }

    fn rows(lines: &str) -> Vec<Value> {
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn ids(rows: &[Value]) -> Vec<i64> {
        rows.iter().map(|row| row["id"].as_i64().unwrap()).collect()
    }

    fn drain(url: &str, queue: &str) -> String {
        run(&["consume", "-u", url, "-q", queue, "--until-empty"], b"").exited(0).stdout
    }

    #[test]
    fn the_queue_example_runs_on_the_embedded_broker() {
        let (_broker, url) = broker();
        run(&["publish", "-u", &url, "-q", "orders", "--declare"], ORDERS.as_bytes()).exited(0);
        run(&["queue", "declare", "big_orders", "-u", &url], b"").exited(0);
        let example = format!("{ROOT}/examples/big_orders.sql");
        let summary = run(&["sql", &example, "--until-empty", "-u", &url], b"").exited(0);

        let cents =
            |row: &Value| row["quantity"].as_i64().unwrap() * row["cents"].as_i64().unwrap();
        let (big, small): (Vec<_>, Vec<_>) =
            rows(ORDERS).into_iter().partition(|row| cents(row) >= 10_000);
        summary
            .said(&format!("Wrote {} messages", big.len()))
            .said(&format!("not passed on: {}", small.len()));
        let written = rows(&drain(&url, "big_orders"));
        assert_eq!(ids(&written), ids(&big));
        assert_eq!(written[0]["total"], cents(&big[0]) as f64 / 100.0);
        assert_eq!(drain(&url, "orders"), "");
    }

    #[test]
    fn the_file_example_prints_rows() {
        let mut command = leveret(&["sql", "examples/eu_orders.sql"]);
        let printed = Running::start(command.current_dir(ROOT)).finish(b"").exited(0).stdout;
        assert!(printed.starts_with("{\"id\":2,\"line\":\"2 x apple\"}\n"), "{printed}");
        assert_eq!(printed.lines().count(), ORDERS.matches("\"eu\"").count());
    }

    #[test]
    fn a_killed_job_loses_nothing() {
        let (_broker, url) = broker();
        let input: String = (0..5000).map(|id| format!("{{\"id\":{id}}}\n")).collect();
        run(&["publish", "-u", &url, "-q", "in", "--declare"], input.as_bytes()).exited(0);
        run(&["queue", "declare", "out", "-u", &url], b"").exited(0);
        let script =
            b"CREATE TABLE a (id INT) WITH (connector = 'rabbitmq', queue = 'in', prefetch = 8);
            CREATE TABLE b (id INT) WITH (connector = 'rabbitmq', queue = 'out');
            INSERT INTO b SELECT id FROM a WHERE id % 2 = 0";

        let mut command = leveret(&["sql", "-", "-u", &url]);
        let (reader, mut writer) = std::io::pipe().unwrap();
        std::io::Write::write_all(&mut writer, script).unwrap();
        drop(writer);
        let job = Running::start(command.stdin(reader));
        let first = run(&["consume", "-u", &url, "-q", "out", "-c", "20"], b"").exited(0).stdout;
        drop(job);

        run(&["sql", "-", "-u", &url, "--until-empty"], script).exited(0);
        let seen: BTreeSet<_> = ids(&rows(&(first + &drain(&url, "out")))).into_iter().collect();
        assert_eq!(seen, (0..5000).step_by(2).collect());
    }

    #[test]
    fn a_mistake_is_bad_usage_and_names_its_statement() {
        let script = b"CREATE TABLE t (id INT)\n WITH (connector = 'rabbitmq', queue = 'q');\nSELECT idd FROM t";
        run(&["sql", "-", "--check"], script)
            .exited(2)
            .said("error: SELECT on line 3: there is no column idd; did you mean id?");
        run(&["sql", "no-such-job.sql"], b"").exited(1).said("cannot read no-such-job.sql");
    }

    #[test]
    fn variables_come_from_the_environment_and_stay_out_of_errors() {
        let script = b"CREATE TABLE t (id INT) WITH (connector = 'file', path = '${PLACE}'); SELECT id FROM t";
        let start = |args| Running::start(leveret(args).env("PLACE", "hunter2")).finish(script);
        start(&["sql", "-", "--check"]).exited(0).said("The script is valid");
        let failed = start(&["sql", "-"]).exited(1).said("cannot open ${PLACE}");
        assert!(!failed.stderr.contains("hunter2"));
    }
}
