//! Requests and replies through RabbitMQ's direct reply-to, which needs no queue for the replies.

mod support;

use leveret_conn::{Connection, Consumer, Message, Properties, Publisher, Queue, Route};
use support::Result;

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = support::broker().await?;
    run(&url).await
}

pub(crate) async fn run(url: &str) -> Result {
    let server = Connection::connect(url).await?;
    let service = server.declare_queue(Queue::temporary()).await?;
    // A caller may have gone. RabbitMQ 3 would also return the direct replies that it delivers.
    let replier = server.publisher().mandatory(false).open().await?;
    let serving = tokio::spawn(serve(server.consumer(&service).open().await?, replier));

    let client = Connection::connect(url).await?;
    // The replies come on the channel that carries the requests.
    let caller = client.publisher().open().await?;
    let mut replies = caller.channel().consumer(Consumer::DIRECT_REPLY_TO).open().await?;

    for (id, word) in [("1", "hare"), ("2", "leveret")] {
        let properties =
            Properties::builder().reply_to(Consumer::DIRECT_REPLY_TO).correlation_id(id);
        let request = Message::new(word).with_properties(properties.build()?);
        caller.publish(&Route::queue(&service)?, request).await?.await?;

        let reply = replies.recv().await?.ok_or("the replies have ended")?;
        assert_eq!(reply.properties().correlation_id().unwrap_or_default(), id);
        assert_eq!(reply.body(), &word.to_uppercase());
        println!("{word} -> {}", reply.body().escape_ascii());
    }

    client.close().await?;
    server.close().await?;
    serving.await?
}

/// Answers each request with its body in capitals, until the connection closes.
async fn serve(mut requests: Consumer, replier: Publisher) -> Result {
    while let Some(request) = requests.recv().await? {
        let asked = request.properties();
        let (Some(reply_to), Some(id)) = (asked.reply_to(), asked.correlation_id()) else {
            request.reject();
            continue;
        };
        let reply = Message::new(request.body().to_ascii_uppercase())
            .with_properties(Properties::builder().correlation_id(id).build()?);
        replier.publish(&Route::queue(reply_to)?, reply).await?.await?;
        request.ack();
    }
    Ok(())
}
