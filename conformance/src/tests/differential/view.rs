//! What a client has seen of a broker, as lines that can be compared with another's.

use std::collections::BTreeSet;

use leveret_codec::{FieldTable, FieldValue, Frame};

use crate::broker::channel::Channel;
use crate::show::Show;
use crate::verify::Check;
use crate::wire::{Event, Received};

pub(super) type View = BTreeSet<String>;

/// The lines that only one of two brokers shows, if there are any.
pub(super) fn difference(embedded: &View, rabbitmq: &View) -> Option<String> {
    let ours = embedded.difference(rabbitmq).map(|line| (line, "embedded"));
    let theirs = rabbitmq.difference(embedded).map(|line| (line, "RabbitMQ"));
    let lines: BTreeSet<_> = ours.chain(theirs).collect();
    let lines: String = lines.iter().map(|(line, side)| format!("{side}: {line}\n")).collect();
    Some(lines).filter(|lines| !lines.is_empty())
}

/// The next method on a channel, or the close of its connection.
pub(super) fn receive(ch: &Channel) -> Check<Received> {
    match ch.next(ch.conn.deadline())? {
        Event::Received(received) => Ok(received),
        other => Err(other.instead_of("a method")),
    }
}

/// All of a method and its message but the times of deaths, on one line.
pub(super) fn summary(Received { channel, method, message }: &Received) -> String {
    let mut line = Frame::Method { channel: *channel, method: method.clone() }.show();
    if method.spec().has_content() {
        let headers = message.properties().headers().unwrap().map(|headers| timeless(&headers));
        let properties = message.properties().to_builder().without_headers().build().unwrap();
        line += &format!(" {:?} {} {headers:?}", message.body(), properties.show());
    }
    // Erlang breaks a long term into indented lines.
    line.split("\\n").map(str::trim_start).collect()
}

fn timeless(table: &FieldTable) -> Vec<String> {
    let show = |value| match value {
        FieldValue::Table(table) => timeless(&table).join(", "),
        other => format!("{other:?}"),
    };
    let entry = |(key, value)| match value {
        FieldValue::Array(items) => format!("{key}: {:?}", Vec::from_iter(items.iter().map(show))),
        value => format!("{key}: {}", show(value)),
    };
    table.iter().filter(|(key, _)| key != "time").map(entry).collect()
}
