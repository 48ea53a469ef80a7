//! The embedded broker answers as RabbitMQ 4.2 does, reply texts included.

mod operations;
mod player;
mod replies;
mod restart;
mod sequences;
mod view;

use leveret_tests::Node;

use super::Embedded;

/// One test, since a node takes longer to start than most of its parts take to run.
#[test]
fn the_embedded_broker_behaves_as_rabbitmq_does() {
    let node = Node::builder("4.2").plugin("rabbitmq_consistent_hash_exchange");
    let Some(node) = node.start() else { return };
    let (embedded, rabbitmq) = (Embedded::start(), node.url().parse().unwrap());
    replies::compare(&embedded.target(), &rabbitmq);
    sequences::compare(&embedded.target(), &rabbitmq);
    restart::compare(&embedded, &rabbitmq, || {
        node.stop();
        node.restart();
    });
}
