//! amqprs tells a callback of each confirm, and leaves the rest to its caller.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use amqprs::callbacks::ChannelCallback;
use amqprs::channel::{Channel, ConfirmSelectArguments};
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};

const REFUSED: &str = "a message was refused";

/// The highest number confirmed, or `None` after a failure. One queue confirms in order.
pub(crate) struct Confirms(watch::Receiver<Option<u64>>);

impl Confirms {
    pub(crate) async fn select(channel: &Channel) -> Result<Self> {
        let (sender, receiver) = watch::channel(Some(0));
        listen(channel, move |ack| {
            sender.send_modify(|highest| {
                *highest = highest.zip(ack).map(|(highest, ack)| highest.max(ack.delivery_tag()));
            });
        })
        .await?;
        Ok(Self(receiver))
    }

    pub(crate) async fn reach(&mut self, count: usize) -> Result<()> {
        let reached = self.0.wait_for(|highest| highest.is_none_or(|it| it >= count as u64));
        reached.await?.map(drop).context(REFUSED)
    }
}

/// A channel on which each message has a confirm of its own to await.
pub(crate) struct Publisher {
    pub(crate) channel: Channel,
    /// Held until a message is queued, so that the broker gives it the same number.
    last_number: tokio::sync::Mutex<u64>,
    waiting: Arc<Mutex<BTreeMap<u64, oneshot::Sender<()>>>>,
}

impl Publisher {
    pub(crate) async fn new(channel: Channel) -> Result<Self> {
        let publisher = Self { channel, last_number: 0.into(), waiting: Arc::default() };
        let waiting = Arc::clone(&publisher.waiting);
        listen(&publisher.channel, move |ack| {
            let mut waiting = waiting.lock().unwrap();
            let Some(ack) = ack else { return waiting.clear() };
            let last = ack.delivery_tag();
            let first = if ack.mutiple() { 0 } else { last };
            for (_, confirmed) in waiting.extract_if(first..=last, |_, _| true) {
                _ = confirmed.send(());
            }
        })
        .await?;
        Ok(publisher)
    }

    /// Runs `publish`, which sends one message on the channel, and awaits its confirm.
    pub(crate) async fn confirm(
        &self,
        publish: impl Future<Output = Result<(), Error>>,
    ) -> Result<()> {
        let (confirmed, confirm) = oneshot::channel();
        let mut number = self.last_number.lock().await;
        *number += 1;
        self.waiting.lock().unwrap().insert(*number, confirmed);
        publish.await?;
        drop(number);
        confirm.await.context(REFUSED)
    }
}

/// Turns confirms on. `handle` gets each ack, and `None` for each failure.
async fn listen(channel: &Channel, handle: impl FnMut(Option<Ack>) + Send + 'static) -> Result<()> {
    channel.register_callback(Listener(handle)).await?;
    Ok(channel.confirm_select(ConfirmSelectArguments::default()).await?)
}

struct Listener<F>(F);

#[async_trait::async_trait]
impl<F: FnMut(Option<Ack>) + Send> ChannelCallback for Listener<F> {
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        self.0(Some(ack));
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.0(None);
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.0(None);
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), Error> {
        self.0(None);
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }
}
