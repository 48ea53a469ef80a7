//! Jobs on the embedded broker, and on RabbitMQ.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use leveret_broker::Broker;
use leveret_sql::Job;
use leveret_sql::connector::conn::{
    Connection, FieldTable, FieldValue, Message, Properties, Queue, Route,
};
use leveret_sql::connector::{Count, Meter};
use leveret_tests::{rabbitmq_urls, unique_name};
use tokio::time::sleep;

use crate::harness::{Files, assert_says};

/// A broker with three queues of its own, which scripts know as `${IN}`, `${OUT}` and `${DEAD}`.
struct Site {
    url: String,
    connection: Connection,
    input: String,
    output: String,
    dead: String,
}

impl Site {
    async fn at(url: String) -> Self {
        let connection = Connection::builder(&*url).connect().await.unwrap();
        let [input, output, dead] = ["in", "out", "dead"].map(unique_name);
        for name in [&input, &output, &dead] {
            connection.declare_queue(Queue::new(name)).await.unwrap();
        }
        Self { url, connection, input, output, dead }
    }

    fn job(&self, script: &str) -> Job {
        let variables = [
            ("AMQP_URL", &self.url),
            ("IN", &self.input),
            ("OUT", &self.output),
            ("DEAD", &self.dead),
        ];
        let find = |name: &str| {
            variables.iter().find(|known| known.0 == name).map(|known| known.1.clone())
        };
        Job::parse_with(script, find).unwrap().until_empty(true)
    }

    async fn publish(&self, queue: &str, messages: impl IntoIterator<Item = Message>) {
        let publisher = self.connection.publisher().open().await.unwrap();
        for message in messages {
            drop(publisher.publish(&Route::queue(queue).unwrap(), message).await.unwrap());
        }
        publisher.flush().await.unwrap();
    }

    /// Empties a queue, by way of a job.
    async fn drain(&self, queue: &str, columns: &str) -> Vec<String> {
        let files = Files::new("", "", "");
        let path = files.folder.path().join("out");
        let script = format!(
            "CREATE TABLE q ({columns}) WITH (connector = 'rabbitmq', queue = '{queue}');
             CREATE TABLE f ({columns}) WITH (connector = 'file', path = '{}');
             INSERT INTO f SELECT * FROM q",
            path.display()
        );
        self.job(&script).run().await.unwrap();
        files.output()
    }
}

fn orders(ids: impl Iterator<Item = u64>) -> impl Iterator<Item = Message> {
    ids.map(|id| Message::new(format!("{{\"id\":{id},\"v\":\"pear\"}}")))
}

fn bodies(broker: &Broker, queue: &str) -> Vec<String> {
    let text = |message: &Message| String::from_utf8(message.body().to_vec()).unwrap();
    broker.messages(queue).iter().map(text).collect()
}

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(Duration::from_millis(1)).await;
    }
}

#[tokio::test]
async fn the_job_of_a_stream_engine_runs_as_written() {
    let broker = Broker::start().await.unwrap();
    let site = Site::at(broker.url()).await;
    for name in ["orders", "big_orders"] {
        site.connection.declare_queue(Queue::new(name)).await.unwrap();
    }
    site.publish("orders", orders(9..13)).await;
    let port = broker.address().port();
    let script = format!(
        "CREATE TABLE orders_in (id BIGINT, v STRING)
           WITH (connector = 'rabbitmq', format = 'json', host = 'localhost', port = '{port}', queue = 'orders', prefetch = '256');
         CREATE TABLE orders_out (id BIGINT, v STRING)
           WITH (connector = 'rabbitmq', format = 'json', host = 'localhost', port = '{port}', routing_key = 'big_orders', persistent = 'true');
         INSERT INTO orders_out SELECT id, upper(v) FROM orders_in WHERE id > 10;"
    );
    let meter = Meter::default();
    tokio::spawn(site.job(&script).meter(meter.clone()).run()).await.unwrap().unwrap();

    assert_eq!(
        bodies(&broker, "big_orders"),
        [r#"{"id":11,"v":"PEAR"}"#, r#"{"id":12,"v":"PEAR"}"#]
    );
    assert_eq!(broker.messages("big_orders")[0].properties().delivery_mode(), Some(2));
    assert!(broker.messages("orders").is_empty());
    assert_eq!(meter.get(Count::Filtered), 2);
}

async fn crashes_lose_nothing(url: String) {
    const SCRIPT: &str = "
        CREATE TABLE a (id BIGINT, v STRING) WITH (connector = 'rabbitmq', queue = '${IN}', prefetch = '16');
        CREATE TABLE b (id BIGINT, v STRING) WITH (connector = 'rabbitmq', routing_key = '${OUT}');
        INSERT INTO b SELECT id, upper(v) FROM a WHERE id % 3 = 0";
    let site = Site::at(url).await;
    site.publish(&site.input, orders(0..1500)).await;
    for crash_after in [1, 50, 200] {
        let meter = Meter::default();
        tokio::select! {
            ended = site.job(SCRIPT).meter(meter.clone()).run() => panic!("it ended: {ended:?}"),
            () = until(|| meter.get(Count::RecordsIn) >= crash_after) => {}
        }
    }
    // The broker requeues what a crashed job held once it has noticed the crash.
    while site.connection.inspect_queue(&site.input).await.unwrap().consumers() > 0 {
        sleep(Duration::from_millis(10)).await;
    }
    site.job(SCRIPT).run().await.unwrap();

    let rows: BTreeSet<_> =
        site.drain(&site.output, "id BIGINT, v STRING").await.into_iter().collect();
    assert_eq!(
        rows,
        (0..1500).step_by(3).map(|id| format!("{{\"id\":{id},\"v\":\"PEAR\"}}")).collect()
    );
    assert_eq!(site.drain(&site.input, "id BIGINT").await, [""; 0]);
    for queue in [&site.input, &site.output, &site.dead] {
        site.connection.delete_queue(queue).await.unwrap();
    }
}

#[tokio::test]
async fn crashes_lose_nothing_on_the_embedded_broker() {
    let broker = Broker::start().await.unwrap();
    crashes_lose_nothing(broker.url()).await;
}

#[tokio::test]
async fn crashes_lose_nothing_on_rabbitmq() {
    for url in rabbitmq_urls() {
        crashes_lose_nothing(url).await;
    }
}

fn dividing(source_options: &str) -> String {
    format!(
        "CREATE TABLE a (id INT) WITH ({source_options});
         CREATE TABLE b (n INT) WITH (connector = 'rabbitmq', queue = '${{OUT}}');
         INSERT INTO b SELECT 6 / id FROM a"
    )
}

#[tokio::test]
async fn a_bad_record_stays_in_its_queue_or_is_dead_lettered() {
    let broker = Broker::start().await.unwrap();
    let site = Site::at(broker.url()).await;
    site.publish(&site.input, orders([1, 0, 2].into_iter()).chain([Message::new("")])).await;
    let source = "connector = 'rabbitmq', queue = '${IN}'";

    let error = site.job(&dividing(source)).run().await.unwrap_err();
    assert_says(&error.to_string(), "record 2 is bad");
    assert_eq!((broker.messages(&site.input).len(), broker.messages(&site.output).len()), (3, 1));

    let diverting = format!("{source}, on_error = 'dead_letter', dead_letter_queue = '${{DEAD}}'");
    site.job(&dividing(&diverting)).run().await.unwrap();
    assert_eq!(bodies(&broker, &site.output), [r#"{"n":6}"#, r#"{"n":3}"#]);
    assert_eq!(bodies(&broker, &site.dead), [r#"{"id":0,"v":"pear"}"#, ""]);
    let headers = broker.messages(&site.dead)[0].properties().headers().unwrap().unwrap();
    assert_says(headers.get("x-leveret-error").unwrap().as_str().unwrap(), "Divide by zero");
}

#[tokio::test]
async fn a_file_can_dead_letter_too() {
    let broker = Broker::start().await.unwrap();
    let (site, files) = (Site::at(broker.url()).await, Files::new("", "", ""));
    files.write("oops\n{\"id\":2}\n");
    let source = format!(
        "connector = 'file', path = '{}', on_error = 'dead_letter', dead_letter_queue = '${{DEAD}}'",
        files.folder.path().join("in").display()
    );
    site.job(&dividing(&source)).run().await.unwrap();
    assert_eq!(bodies(&broker, &site.output), [r#"{"n":3}"#]);
    assert_eq!(bodies(&broker, &site.dead), ["oops"]);
}

#[tokio::test]
async fn an_unroutable_row_keeps_its_message_and_the_error_keeps_secrets() {
    let broker = Broker::start().await.unwrap();
    let mut site = Site::at(broker.url()).await;
    site.publish(&site.input, orders(1..2)).await;
    site.output = "hunter2".to_owned();
    let job = site.job(&dividing("connector = 'rabbitmq', queue = '${IN}'"));
    let error = job.run().await.unwrap_err();
    assert_says(&error.to_string(), "queue \"${OUT}\" was not delivered");
    assert!(!format!("{error:?}").contains("hunter2"));
    assert_eq!(broker.messages(&site.input).len(), 1);
}

#[tokio::test]
async fn columns_read_and_write_metadata() {
    let broker = Broker::start().await.unwrap();
    let site = Site::at(broker.url()).await;
    let message = |to: &str, tries: FieldValue| {
        let headers = FieldTable::builder().entry("tries", tries).build().unwrap();
        let properties =
            Properties::builder().message_id("m1").priority(3).timestamp(86_400).headers(headers);
        Message::new(format!("{{\"dest\":{to},\"k\":\"ignored\"}}"))
            .with_properties(properties.build().unwrap())
    };
    let to = format!("\"{}\"", site.output);
    let too_long = format!("\"{}\"", "k".repeat(256));
    let two = || FieldValue::I16(2);
    let messages = [
        message("null", two()),
        message(&to, two()),
        message(&to, "x".into()),
        message(&too_long, two()),
    ];
    site.publish(&site.input, messages).await;

    let script = "
        CREATE TABLE a (
          k STRING METADATA FROM 'routing_key', dest STRING, message_id STRING METADATA,
          priority INT METADATA, sent TIMESTAMP METADATA FROM 'timestamp', app_id STRING METADATA,
          tries INT METADATA FROM 'header.tries', redelivered BOOLEAN METADATA
        ) WITH (connector = 'rabbitmq', queue = '${IN}', on_error = 'skip');
        CREATE TABLE b (
          came_by STRING, routing_key STRING METADATA, correlation_id STRING METADATA,
          priority INT METADATA, sent TIMESTAMP METADATA FROM 'timestamp', app_id STRING METADATA,
          tries INT METADATA FROM 'header.tries', again BOOLEAN
        ) WITH (connector = 'rabbitmq', header.job = 'routing');
        INSERT INTO b SELECT k, dest, message_id, priority + 1, sent + INTERVAL '1 second', app_id, tries + 1, redelivered FROM a";
    let meter = Meter::default();
    site.job(script).meter(meter.clone()).run().await.unwrap();

    assert_eq!(meter.get(Count::Skipped), 3);
    assert_eq!(
        bodies(&broker, &site.output),
        [format!("{{\"came_by\":\"{}\",\"again\":false}}", site.input)]
    );
    let headers = FieldTable::builder().entry("job", "routing").entry("tries", FieldValue::I64(3));
    let expected = Properties::builder()
        .content_type("application/json")
        .persistent(true)
        .correlation_id("m1")
        .priority(4)
        .timestamp(86_401)
        .headers(headers.build().unwrap());
    assert_eq!(*broker.messages(&site.output)[0].properties(), expected.build().unwrap());
}

#[tokio::test]
async fn now_moves_on_while_a_job_runs() {
    let broker = Broker::start().await.unwrap();
    let site = Site::at(broker.url()).await;
    let job = site.job(
        "CREATE TABLE a (id INT) WITH (connector = 'rabbitmq', queue = '${IN}');
         CREATE TABLE b (at TIMESTAMPTZ) WITH (connector = 'rabbitmq', queue = '${OUT}');
         INSERT INTO b SELECT now() FROM a",
    );
    let feed = async {
        for index in 0..2 {
            let before = Utc::now();
            site.publish(&site.input, orders(0..1)).await;
            until(|| broker.messages(&site.output).len() > index).await;
            let row: serde_json::Value =
                serde_json::from_str(&bodies(&broker, &site.output)[index]).unwrap();
            let at: DateTime<Utc> = row["at"].as_str().unwrap().parse().unwrap();
            assert!((before..=Utc::now()).contains(&at), "{at}");
        }
    };
    job.until_empty(false).run_until(feed).await.unwrap();
    assert_eq!(broker.messages(&site.output).len(), 2);
}
