//! What is left after a restart.

use leveret_codec::{Message, Method, basic, exchange, queue};

use super::replies::{Client, typed};
use super::view;
use crate::Target;
use crate::broker::requests::*;
use crate::tests::Embedded;
use crate::wire::entry;

const QUEUES: [&str; 6] = ["classic", "quorum", "transient", "exclusive", "consumed", "unused"];
const EXCHANGES: [&str; 3] = ["durable", "fleeting", "automatic"];

pub(super) fn compare(embedded: &Embedded, rabbitmq: &Target, restart_rabbitmq: impl Fn()) {
    let look = |target: &Target, restart: &dyn Fn()| {
        let mut client = Client::new(target);
        set_up(&mut client);
        restart();
        client.note("the restart");
        inspect(&mut client);
        client.finish()
    };
    let ours = look(&embedded.target(), &|| embedded.broker.restart());
    if let Some(difference) = view::difference(&ours, &look(rabbitmq, &restart_rabbitmq)) {
        panic!("{difference}");
    }
}

fn set_up(client: &mut Client) {
    let [classic, quorum, transient, private, consumed, unused] = QUEUES.map(|it| client.name(it));
    let [durable, fleeting, automatic] = EXCHANGES.map(|name| client.name(name));
    let stream = client.name("stream");
    client.ask(declare(&classic));
    client.ask(typed(&quorum, "quorum", []));
    client.ask(typed(&stream, "stream", []));
    client.ask(queue::Declare { durable: false, ..declare(&transient) });
    client.ask(queue::Declare { durable: true, ..exclusive(&private) });
    client.ask(queue::Declare { auto_delete: true, ..declare(&consumed) });
    client.ask(queue::Declare { auto_delete: true, ..declare(&unused) });
    client.ask(consume_as(&consumed, "tag"));

    client.ask(exchange::Declare { durable: true, ..declare_exchange(&durable, "fanout") });
    client.ask(declare_exchange(&fleeting, "fanout"));
    let plain = declare_exchange(&automatic, "fanout");
    client.ask(exchange::Declare { durable: true, auto_delete: true, ..plain });
    client.ask(bind(&transient, &automatic, ""));
    client.ask(bind(&classic, &fleeting, ""));
    for queue in [&classic, &quorum, &stream, &transient] {
        client.ask(bind(queue, &durable, ""));
    }
    for body in ["held", "requeued", "fresh"] {
        client.publish(to(&durable, ""), &Message::persistent(body));
        client.publish(to(&durable, ""), &Message::new(body));
    }
    (0..4).for_each(|_| _ = client.ask(get(&classic)));
    client.tell(requeue(3));
    client.ask(get(&quorum));
}

fn inspect(client: &mut Client) {
    for name in EXCHANGES.map(|name| client.name(name)) {
        client.ask(passive_exchange(&name));
        if let Method::BasicReturn(_) = client.publish(mandatory(&name, ""), &Message::new("after"))
        {
            client.note("its confirm");
        }
    }
    for name in QUEUES.map(|name| client.name(name)) {
        while let Method::BasicGetOk(_) = client.ask(basic::Get { no_ack: true, ..get(&name) }) {}
    }
    client.ask(prefetch(10));
    let arguments = entry("x-stream-offset", "first");
    client.ask(basic::Consume { arguments, ..consume_as(&client.name("stream"), "tag") });
    (0..7).for_each(|_| _ = client.note("the stream"));
}
