//! Requests that are wrong, too long, or never finished.

use std::io::Write;

use leveret_broker::Broker;

use crate::client::{Answer, connect, start};

const LIMIT: usize = 32 << 20;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn stalled_and_garbled_requests_harm_nobody() {
    let (broker, api) = start(Broker::builder()).await;
    let half_a_body = api.head("PUT /api/vhosts/v", "Content-Length: 9") + "{";
    let _stalled = ["", "GET /api/who", &half_a_body].map(|opening| api.open(opening));
    assert_eq!(Answer::read(api.open("AMQP\0\0\x09\x01")).status, 400);
    let endless_head = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(1 << 20));
    assert_eq!(Answer::read(api.open(&endless_head)).status, 431);

    api.ok("GET /api/whoami");
    connect(&broker, "guest:guest", "%2F").await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_long_body_is_refused_before_it_has_come() {
    let (_broker, api) = start(Broker::builder()).await;
    let head = api.head("POST /api/definitions", &format!("Content-Length: {}", LIMIT + 1));
    Answer::read(api.open(&head)).refused(400, "longer than 32 MiB");

    let mut chunked = api.open(&api.head("POST /api/definitions", "Transfer-Encoding: chunked"));
    write!(chunked, "{:x}\r\n{}", LIMIT * 2, " ".repeat(LIMIT + 1)).unwrap();
    Answer::read(chunked).refused(400, "longer than 32 MiB");

    let stranger = api.with_login(Some("guest:wrong"));
    let head = stranger.head("POST /api/definitions", "Content-Length: 100");
    assert_eq!(Answer::read(api.open(&head)).status, 401);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_mistake_is_named() {
    let (_broker, api) = start(Broker::builder()).await;
    let (long, deep) = ("x".repeat(256), |depth| "[".repeat(depth) + &"]".repeat(depth));
    for (request, status, cause) in [
        ("GET /api/shovels", 404, "no route for /api/shovels"),
        ("PUT /api/overview", 405, "takes GET"),
        ("GET /api/queues/%FF", 400, "not UTF-8"),
        ("GET /api/queues?page=1&name=(&use_regex=true", 400, "not a valid pattern"),
        ("GET /api/queues?page=18446744073709551615&page_size=500", 400, "out of range"),
        (&format!("PUT /api/queues/%2F/{long}"), 400, "255"),
        (&format!("PUT /api/vhosts/{long}"), 400, "255"),
        (r#"PUT /api/vhosts/v {"default_queue_type":"ring"}"#, 400, "default_queue_type"),
        (r#"PUT /api/queues/%2F/q {"durable":1}"#, 400, r#""durable" must be true or false"#),
        (
            &format!(r#"PUT /api/queues/%2F/q {{"arguments":{{"a":{}}}}}"#, deep(100)),
            400,
            "arguments",
        ),
        (&format!("PUT /api/queues/%2F/q {}", deep(100_000)), 400, "not JSON"),
    ] {
        api.send(request).refused(status, cause);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn shutdown_frees_the_port_and_a_taken_one_is_named() {
    let (broker, api) = start(Broker::builder()).await;
    let address = api.open("").peer_addr().unwrap();
    let error = Broker::builder().http(address).start().await.unwrap_err();
    assert!(error.to_string().starts_with(&format!("cannot serve HTTP on {address}")), "{error}");
    broker.shutdown().await;
    Broker::builder().http(address).start().await.unwrap();
}
