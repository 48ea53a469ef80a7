//! What RabbitMQ tells of a queue in refusing a request.

use std::time::Duration;

use leveret_conn::{Connection, Event, Queue, QueueType, Reason};
use leveret_tests::Proxy;

use crate::rig::{assert_matches, on_embedded_and_each_broker, until_event};

type Kind = fn(String) -> Queue;

#[test]
fn each_kind_of_queue_is_known_and_left_as_it_was() {
    let kinds: [(Kind, _, _); 8] = [
        (Queue::classic, QueueType::Classic, false),
        (|name| Queue::new(name).auto_delete(true), QueueType::Classic, true),
        (|name| Queue::new(name).durable(false), QueueType::Classic, false),
        (|name| Queue::new(name).durable(false).auto_delete(true), QueueType::Classic, true),
        (|name| Queue::new(name).exclusive(true).auto_delete(true), QueueType::Classic, true),
        (|name| Queue::new(name).expires(Duration::from_secs(900)), QueueType::Classic, false),
        (Queue::quorum, QueueType::Quorum, false),
        (|name| Queue::quorum(name).max_length(5), QueueType::Quorum, false),
    ];
    on_embedded_and_each_broker(async |rig| {
        for (kind, queue_type, is_auto_delete) in kinds {
            let (queue, what) = (rig.holding(kind, 3).await?, kind(String::new()));
            assert_eq!(rig.connection.queue_type(&queue).await?, Some(queue_type), "{what:?}");
            let answer = rig.connection.is_auto_delete(&queue).await?;
            assert_eq!(answer, Some(is_auto_delete), "{what:?}");
            rig.assert_untouched(&queue, 3).await?;
        }
        let stream = rig.holding(Queue::stream, 3).await?;
        assert_eq!(rig.connection.queue_type(&stream).await?, Some(QueueType::Stream));
        assert_eq!(rig.connection.is_auto_delete(&stream).await?, Some(false));
        Ok(())
    });
}

#[test]
fn a_missing_queue_is_created_neither_by_a_question_nor_by_the_recovery_after_it() {
    on_embedded_and_each_broker(async |rig| {
        let (missing, proxy) = (rig.name(), Proxy::start(&rig.url));
        let connection = Connection::connect(proxy.url()).await?;
        let is_missing = |error: &leveret_conn::Error| error.reason() == Some(Reason::NoQueue);
        assert_matches!(connection.queue_type(&missing).await, Err(error) if is_missing(&error));
        assert_eq!(connection.is_auto_delete(&missing).await?, None);

        let mut events = connection.events();
        proxy.cut_connections();
        until_event!(events, Event::Recovered { .. });
        assert_matches!(connection.inspect_queue(&missing).await, Err(error) if is_missing(&error));
        Ok(())
    });
}
