//! The network fails, and the same publisher and consumer carry on.

mod support;

use std::net::{self, Shutdown};
use std::sync::mpsc;

use leveret_conn::{Connection, Event, Message, Queue, Route};
use support::Result;
use tokio::net::TcpStream;

#[tokio::main]
async fn main() -> Result {
    let (url, _embedded) = support::broker().await?;
    run(&url).await
}

pub(crate) async fn run(url: &str) -> Result {
    // Recovery is on by default. The transport is here only to break the network.
    let (saboteur, sockets) = mpsc::channel();
    let transport = move |host: &str, port| dial(host.to_owned(), port, saboteur.clone());
    let connection = Connection::builder(url).transport(transport).connect().await?;
    let mut events = connection.events();

    let name = format!("example.letters.{}", std::process::id());
    let queue = connection.declare_queue(Queue::new(name)).await?;
    let route = Route::queue(&queue)?;
    let publisher = connection.publisher().open().await?;
    let mut consumer = connection.consumer(&queue).open().await?;

    publisher.publish(&route, Message::new("before")).await?.await?;
    let held = consumer.recv().await?.ok_or("the consumer has ended")?;

    sockets.recv()?.shutdown(Shutdown::Both)?;
    while let Some(event) = events.recv().await {
        println!("{event}");
        if matches!(event, Event::Recovered { .. }) {
            break;
        }
    }

    // This ack is too late, so it does nothing, and the message comes again.
    held.ack();
    let again = consumer.recv().await?.ok_or("the consumer has ended")?;
    assert!(again.body() == "before" && again.redelivered());
    again.ack();

    publisher.publish(&route, Message::new("after")).await?.await?;
    let next = consumer.recv().await?.ok_or("the consumer has ended")?;
    assert_eq!(next.body(), "after");
    next.ack();
    println!("nothing was lost");

    consumer.close().await?;
    connection.delete_queue(&queue).await?;
    Ok(connection.close().await?)
}

/// Opens a socket, and gives the saboteur a second handle on it.
async fn dial(
    host: String,
    port: u16,
    saboteur: mpsc::Sender<net::TcpStream>,
) -> std::io::Result<TcpStream> {
    let socket = TcpStream::connect((host, port)).await?.into_std()?;
    _ = saboteur.send(socket.try_clone()?);
    TcpStream::from_std(socket)
}
