use std::collections::BTreeSet;

use leveret_codec::{Method, ShortStr, basic, channel, confirm, connection, queue};

use crate::verify::{Check, satisfies};
use crate::wire::{Received, short};

/// What any broker keeps track of, and the requests that it grants without a case's say.
#[derive(Default)]
pub(super) struct BrokerState {
    open_channels: BTreeSet<u16>,
    pub(super) consumers: Vec<Consumer>,
    /// The channel and tag of each delivery that has not been acknowledged.
    pub(super) unacked: BTreeSet<(u16, u64)>,
    /// The channel that the client opened or published on last.
    pub(super) channel: u16,
    pub(super) has_sent_close: bool,
}

#[derive(Clone)]
pub(super) struct Consumer {
    pub(super) channel: u16,
    pub(super) tag: ShortStr,
}

impl BrokerState {
    /// Holds the client to the rules that apply in every case.
    pub(super) fn observe(&mut self, Received { channel, method, .. }: &Received) -> Check {
        let (spec, channel) = (method.spec(), *channel);
        satisfies("the method", spec.name(), spec.sent_by_client(), "one that a client may send")?;
        let is_in_place = match method {
            _ if spec.name().starts_with("connection.") => channel == 0,
            Method::ChannelOpen(_) => channel != 0 && self.open_channels.insert(channel),
            // Either may be the second half of two closes that crossed.
            Method::ChannelClose(_) | Method::ChannelCloseOk(_) => {
                self.open_channels.remove(&channel);
                channel != 0
            }
            _ => self.open_channels.contains(&channel),
        };
        satisfies("the channel", (spec.name(), channel), is_in_place, "a channel fit for it")?;

        match method {
            Method::ChannelOpen(_) | Method::BasicPublish(_) => self.channel = channel,
            Method::ConnectionClose(_) => self.has_sent_close = true,
            Method::BasicAck(ack) => self.acknowledge(channel, ack)?,
            _ => {}
        }
        Ok(())
    }

    fn acknowledge(&mut self, channel: u16, ack: &basic::Ack) -> Check {
        let is_all = ack.multiple && ack.delivery_tag == 0;
        let is_due = is_all || self.unacked.remove(&(channel, ack.delivery_tag));
        let expected = "the channel and tag of an unacknowledged delivery";
        satisfies("the acknowledgement", (channel, ack.delivery_tag), is_due, expected)?;
        if ack.multiple {
            self.unacked.retain(|&(on, tag)| on != channel || !is_all && tag > ack.delivery_tag);
        }
        Ok(())
    }

    /// Grants a request, and returns the reply if it wants one.
    pub(super) fn grant(&mut self, Received { channel, method, .. }: &Received) -> Option<Method> {
        let (reply, no_wait): (Method, _) = match method {
            Method::ConnectionClose(_) => (connection::CloseOk.into(), false),
            Method::ChannelOpen(_) => (channel::OpenOk::default().into(), false),
            Method::ChannelClose(_) => (channel::CloseOk.into(), false),
            Method::BasicQos(_) => (basic::QosOk.into(), false),
            Method::ConfirmSelect(select) => (confirm::SelectOk.into(), select.no_wait),
            Method::QueueDeclare(queue::Declare { queue, no_wait, .. }) => {
                (queue::DeclareOk { queue: queue.clone(), ..Default::default() }.into(), *no_wait)
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, no_wait }) => {
                (basic::CancelOk { consumer_tag: consumer_tag.clone() }.into(), *no_wait)
            }
            Method::BasicConsume(consume) => {
                let mut tag = consume.consumer_tag.clone();
                if tag.is_empty() {
                    tag = short(&format!("consumer-{}", self.consumers.len()));
                }
                self.consumers.push(Consumer { channel: *channel, tag: tag.clone() });
                (basic::ConsumeOk { consumer_tag: tag }.into(), consume.no_wait)
            }
            _ => return None,
        };
        (!no_wait).then_some(reply)
    }
}
