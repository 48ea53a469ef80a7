//! From a split to a consumer of its queue.

use leveret_codec::Escaped;
use leveret_conn::{Binding, BindingUrl, Connection, Consumer, Error, Queue, ReplyCode};

use super::split::Start;
use super::{RabbitSource, Split};
use crate::rabbit::{ensure_queue, persist};

/// Declares and binds a queue as far as the source says to, and gives its name.
pub(super) async fn prepare_queue(
    connection: &Connection,
    source: &RabbitSource,
    queue: &str,
) -> Result<Vec<u8>, Error> {
    let url: Option<BindingUrl> = BindingUrl::is_one(queue).then(|| queue.parse()).transpose()?;
    let declaration = url.as_ref().map_or_else(|| Queue::new(queue), |url| url.queue().clone());
    let declaration = with_arguments(declaration, source);
    let name = match declaration.name() {
        Some(name) => {
            let may_declare = source.declare_queue || url.is_some();
            ensure_queue(connection, name, may_declare.then_some(&declaration)).await?;
            name.to_vec()
        }
        None => {
            let declared = persist(connection, || connection.declare_queue(declaration.clone()));
            declared.await?.as_ref().to_vec()
        }
    };

    let bind = |(exchange, key): &(String, String)| Binding::new(exchange, &name).routing_key(key);
    let mut bindings: Vec<_> = source.bindings.iter().map(bind).collect();
    if let Some(url) = &url {
        for option in url.ignored_options() {
            tracing::warn!("the binding URL's option {} is ignored", Escaped::new(option));
        }
        if let Some(exchange) = url.exchange()
            && persist(connection, || connection.inspect_exchange(exchange.name())).await.is_err()
        {
            persist(connection, || connection.declare_exchange(exchange.clone())).await?;
        }
        bindings.extend(url.bindings(&name));
    }
    for binding in bindings {
        persist(connection, || connection.bind(binding.clone())).await?;
    }
    Ok(name)
}

/// Starts a consumer, and notes in the split if the queue turns out to be a stream. There is none
/// for a split that does not lead its stream.
pub(super) async fn consume(
    connection: &Connection,
    queue: &[u8],
    split: &mut Split,
    window: u16,
) -> Result<Option<Consumer>, Error> {
    let consumer = connection.consumer(queue).tag(&split.consumer_tag).prefetch(window);
    if split.start.is_none() {
        // AMQP cannot ask for a queue's type, but only a stream refuses a priority.
        match persist(connection, || consumer.clone().priority(split.priority).open()).await {
            Err(error) if is_refusal_by_stream(&error) => split.start = Some(Start::First),
            outcome => return outcome.map(Some),
        }
    }
    let Some(start) = split.start.filter(|_| split.leads) else { return Ok(None) };
    persist(connection, || consumer.clone().stream_offset(start.to_offset()).open()).await.map(Some)
}

fn with_arguments(mut queue: Queue, source: &RabbitSource) -> Queue {
    if let Some(queue_type) = source.queue_type {
        queue = queue.of_type(queue_type);
    }
    source
        .queue_arguments
        .iter()
        .fold(queue, |queue, (key, value)| queue.argument(key, value.clone()))
}

fn is_refusal_by_stream(error: &Error) -> bool {
    error.reply().is_some_and(|reply| {
        let names_priority = reply.text().to_string().contains("invalid arg 'x-priority'");
        reply.code() == ReplyCode::PRECONDITION_FAILED && names_priority
    })
}
