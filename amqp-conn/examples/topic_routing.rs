//! A topic exchange copies each message to every queue whose pattern matches its key.

mod support;

use leveret_conn::{Binding, Connection, Exchange, Message, PublishError, Queue, Route};
use support::Result;

/// Each pattern, and the keys that it matches. `*` is one word, and `#` is any number of words.
const SUBSCRIPTIONS: [(&str, &[&str]); 3] = [
    ("norway.#", &["norway.oslo.rain", "norway.bergen.storm"]),
    ("*.*.storm", &["norway.bergen.storm", "chile.ancud.storm"]),
    ("chile.ancud.*", &["chile.ancud.storm"]),
];

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = support::broker().await?;
    run(&url).await
}

pub(crate) async fn run(url: &str) -> Result {
    let connection = Connection::connect(url).await?;
    let weather = format!("example.weather.{}", std::process::id());
    connection.declare_exchange(Exchange::topic(&weather)).await?;

    let mut subscribers = Vec::new();
    for (pattern, _) in SUBSCRIPTIONS {
        let queue = connection.declare_queue(Queue::temporary()).await?;
        connection.bind(Binding::new(&weather, &queue).routing_key(pattern)).await?;
        subscribers.push(connection.consumer(&queue).open().await?);
    }

    let publisher = connection.publisher().open().await?;
    for key in ["norway.oslo.rain", "norway.bergen.storm", "chile.ancud.storm"] {
        publisher.publish(&Route::new(&weather, key)?, Message::new("a report")).await?;
    }
    publisher.flush().await?;

    for ((pattern, keys), mut subscriber) in SUBSCRIPTIONS.into_iter().zip(subscribers) {
        for key in keys {
            let delivery = subscriber.recv().await?.ok_or("the subscription has ended")?;
            assert_eq!(delivery.route().routing_key(), *key);
            println!("{pattern} gets {key}");
            delivery.ack();
        }
    }

    // A message that matches nothing comes back. It does not vanish.
    let route = Route::new(&weather, "egypt.luxor.sun")?;
    let confirm = publisher.publish(&route, Message::new("a report")).await?;
    assert!(matches!(confirm.await, Err(PublishError::Returned { .. })));
    println!("egypt.luxor.sun is returned");

    connection.delete_exchange(&weather).await?;
    Ok(connection.close().await?)
}
