//! What the types promise beyond their methods.

use futures_util::StreamExt;
use leveret_conn::*;

use crate::support::{JOBS, Rig, URL, assert_is, consumer, jobs, message, publisher};

macro_rules! assert_shareable {
    ($($name:ty),*) => {
        const fn shareable<T: Send + Sync + Unpin + 'static>() {}
        $(const _: () = shareable::<$name>();)*
    };
}

assert_shareable! {
    Acker, BatchConfirm, BatchOutcome, Channel, Confirm, Connection, ConnectionBuilder, Consumer,
    ConsumerBuilder, Delivery, Envelope, Error, Event, Events, Message, Peer, PublishError,
    Publisher, PublisherBuilder, Receipt, Status, Url, UrlError
}

#[tokio::test(start_paused = true)]
async fn the_futures_can_move_between_threads() {
    let rig = Rig::new();
    let work = async move {
        let connection = rig.connect().await;
        let (publisher, mut events) = (publisher(&connection).await, connection.events());
        publisher.publish(&jobs(), message("one")).await?.await?;
        publisher.publish_batch(&jobs(), &[message("two")]).await?.await.into_result()?;
        publisher.flush().await?;
        connection.channel().await?.get(JOBS).await?.unwrap().ack();
        consumer(&connection).await.recv().await?.unwrap().ack();
        connection.close().await?;
        Ok::<_, Error>(events.recv().await)
    };
    assert_is!(tokio::spawn(work).await.unwrap(), Ok(None));
}

#[tokio::test(start_paused = true)]
async fn events_are_a_stream_that_ends_with_the_connection() {
    let (rig, url) = (Rig::new(), URL.parse::<Url>().unwrap());
    let connection = rig.builder().fallback(&url).connect().await.unwrap();
    let events = connection.events();
    rig.bounce(&connection).await;
    connection.close().await.unwrap();
    let seen: Vec<_> = events.collect().await;
    assert_is!(seen[..], [Event::Lost { .. }, Event::Recovered { .. }]);
}

#[test]
fn a_violation_is_printed_once() {
    let error = Error::from(Violation::ReusedTag(7));
    assert!(error.to_string().contains("tag 7") && std::error::Error::source(&error).is_none());
}
