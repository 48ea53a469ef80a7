//! `basic.publish`: checking a message, and routing it.

use leveret_codec::{Message, Properties, ReplyCode, ShortStr, basic};

use super::Channel;
use super::confirms::Verdict;
use crate::machine::connection::USER;
use crate::machine::outbox::Outbox;
use crate::machine::refusal::Refusal;
use crate::machine::store::Store;

impl Channel {
    pub(super) fn publish(
        &mut self,
        publish: basic::Publish,
        message: &Message,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Result<(), Refusal> {
        if publish.immediate {
            return Err(Refusal::Unimplemented("immediate=true"));
        }
        if !publish.exchange.is_empty() {
            return Err(Refusal::NoExchange(publish.exchange));
        }
        check_properties(message.properties())?;
        let verdict = self.route(publish, message, store, outbox);
        self.confirms.record(verdict);
        Ok(())
    }

    fn route(
        &self,
        publish: basic::Publish,
        message: &Message,
        store: &mut Store,
        outbox: &mut Outbox,
    ) -> Verdict {
        if store.faults.nack_publishes {
            return Verdict::Nack;
        }
        if let Some(queue) = store.find(publish.routing_key.as_bytes()) {
            return if store.enqueue(queue, message) { Verdict::Ack } else { Verdict::Nack };
        }
        if publish.mandatory {
            let returned = basic::Return {
                reply_code: ReplyCode::NO_ROUTE,
                reply_text: ShortStr::from_static("NO_ROUTE"),
                exchange: publish.exchange,
                routing_key: publish.routing_key,
            };
            outbox.message(self.number, &returned, &message.detached());
        }
        Verdict::Ack
    }
}

/// Checks the properties that RabbitMQ acts on.
fn check_properties(properties: &Properties) -> Result<(), Refusal> {
    if properties.is_empty() {
        return Ok(());
    }
    if let Some(user) = properties.user_id().filter(|user| user != USER) {
        return Err(Refusal::WrongUser(user));
    }
    if properties.expiration().is_some() {
        return Err(Refusal::Unimplemented("the expiration property"));
    }
    let headers = properties.headers().map_err(Refusal::BadHeaders)?.unwrap_or_default();
    if headers.get("CC").is_some() || headers.get("BCC").is_some() {
        return Err(Refusal::Unimplemented("routing by the CC and BCC headers"));
    }
    Ok(())
}
