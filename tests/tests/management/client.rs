//! A blocking HTTP client, and a broker to use it on.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leveret_broker::{Broker, BrokerBuilder};
use leveret_conn::{Connection, Error};
use serde_json::Value;

/// Only a test that is broken waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Api {
    address: String,
    login: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    /// Null if there is none.
    pub(crate) body: Value,
}

/// Starts a broker that serves HTTP. The runtime needs a worker thread, since [`Api`] blocks.
pub(crate) async fn start(builder: BrokerBuilder) -> (Broker, Api) {
    let broker = builder.http((Ipv4Addr::LOCALHOST, 0).into()).start().await.unwrap();
    let api = Api::at(broker.http_url().unwrap().strip_prefix("http://").unwrap());
    (broker, api)
}

/// A connection that does not come back.
pub(crate) async fn connect(
    broker: &Broker,
    login: &str,
    vhost: &str,
) -> Result<Connection, Error> {
    let url = format!("amqp://{login}@{}/{vhost}", broker.address());
    Connection::builder(url).recovery(None).connect().await
}

impl Api {
    pub(crate) fn at(address: &str) -> Self {
        Self { address: address.to_owned(), login: Some("guest:guest".into()) }
    }

    pub(crate) fn with_login(&self, login: Option<&str>) -> Self {
        Self { login: login.map(str::to_owned), ..self.clone() }
    }

    /// Sends `METHOD PATH [BODY]`.
    pub(crate) fn send(&self, request: &str) -> Answer {
        let mut words = request.splitn(3, ' ');
        let [method, path, body] = [(); 3].map(|()| words.next().unwrap_or_default());
        let length = format!("Content-Length: {}", body.len());
        Answer::read(self.open(&(self.head(&format!("{method} {path}"), &length) + body)))
    }

    /// The body of a request that must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, request: &str) -> Value {
        let answer = self.send(request);
        assert!((200..300).contains(&answer.status), "{request}: {answer:?}");
        answer.body
    }

    pub(crate) fn head(&self, method_and_path: &str, header: &str) -> String {
        let encoded = self.login.as_ref().map(|login| BASE64_STANDARD.encode(login));
        let login = encoded.map(|it| format!("Authorization: Basic {it}\r\n")).unwrap_or_default();
        format!(
            "{method_and_path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\
             Content-Type: application/json\r\n{login}{header}\r\n\r\n"
        )
    }

    pub(crate) fn open(&self, opening: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(opening.as_bytes()).unwrap();
        stream
    }
}

impl Answer {
    pub(crate) fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let body = if body.is_empty() { Value::Null } else { body.parse().unwrap() };
        Self { status: head[9..12].parse().unwrap(), head: head.to_owned(), body }
    }

    #[track_caller]
    pub(crate) fn refused(&self, status: u16, cause: &str) {
        let reason = self.body["reason"].as_str().unwrap_or_default();
        assert!(self.status == status && reason.contains(cause), "not {status} {cause}: {self:?}");
    }
}
