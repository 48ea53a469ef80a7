//! Work that takes longer than any timeout, over a link of 1 Mbit/s that never stops moving.

use std::io::Cursor;
use std::time::Duration;

use leveret_conn::{ConnectionBuilder, Queue};
use leveret_connector::{
    DeleteAfter, FileSource, Peek, Pipeline, RabbitSink, RabbitSource, Shovel, Source,
};
use leveret_tests::Proxy;
use tokio::time::timeout;

use super::jobs::{Seen, all, padded, through};
use crate::rig::{Outcome, Rig, on_each_broker, side_by_side};

const BYTES_PER_SECOND: u32 = 125_000;

/// Runs each case at full size with the default timeouts, and with both divided by 15.
macro_rules! at_both_sizes {
    ($($case:ident),* $(,)?) => {
        $(#[test]
        fn $case() {
            on_each_broker(async |rig| cases::$case(rig, &SlowLink::to(rig, 15)).await);
        })*

        mod full_size {
            use super::*;

            $(#[test]
            #[ignore = "takes minutes; scripts/faults runs it"]
            fn $case() {
                on_each_broker(async |rig| cases::$case(rig, &SlowLink::to(rig, 1)).await);
            })*
        }
    };
}

at_both_sizes!(
    many_messages_are_published_once_each,
    one_large_message_is_published_once,
    a_shovel_delivers_each_message_once,
    a_queue_is_read_until_it_is_empty,
    a_shovel_takes_all_that_was_queued,
    a_peek_shows_all_that_it_was_asked_for,
    a_stream_of_large_messages_is_read_to_its_end,
);

mod cases {
    use super::*;

    pub(super) async fn many_messages_are_published_once_each(
        rig: &Rig,
        link: &SlowLink,
    ) -> Outcome {
        link.publish(rig, 1000 / link.divisor, 10_000).await
    }

    pub(super) async fn one_large_message_is_published_once(rig: &Rig, link: &SlowLink) -> Outcome {
        link.publish(rig, 1, 9_000_000 / link.divisor as usize).await
    }

    pub(super) async fn a_shovel_delivers_each_message_once(rig: &Rig, link: &SlowLink) -> Outcome {
        let (count, to) = (1000 / link.divisor, rig.queue(Queue::new).await?);
        let from = filled(rig, Queue::classic, count, 10_000).await?;
        let shovel = Shovel::from_queue(rig.broker(), from, link.broker()).dest_queue(&to);
        link.finish(shovel.delete_after(DeleteAfter::QueueLength).run()).await?;
        assert_eq!(rig.take_all(&to).await?, all(0..count));
        Ok(())
    }

    pub(super) async fn a_queue_is_read_until_it_is_empty(rig: &Rig, link: &SlowLink) -> Outcome {
        let count = 300 / link.divisor;
        side_by_side([Queue::classic, Queue::quorum], async |kind| {
            let queue = filled(rig, kind, count, 30_000).await?;
            link.read(RabbitSource::new(link.broker(), queue).until_empty(true), count).await
        })
        .await
    }

    pub(super) async fn a_shovel_takes_all_that_was_queued(rig: &Rig, link: &SlowLink) -> Outcome {
        let (count, to) = (300 / link.divisor, rig.queue(Queue::new).await?);
        let from = filled(rig, Queue::classic, count, 30_000).await?;
        link.finish(rig.shovel_of_all(link.broker(), &from, &to).run()).await?;
        assert_eq!(rig.take_all(&to).await?, all(0..count));
        Ok(())
    }

    pub(super) async fn a_peek_shows_all_that_it_was_asked_for(
        rig: &Rig,
        link: &SlowLink,
    ) -> Outcome {
        let count = 300 / link.divisor;
        side_by_side([Queue::classic, Queue::quorum, Queue::stream], async |kind| {
            let queue = filled(rig, kind, count, 30_000).await?;
            link.read(Peek::new(link.broker(), queue, count as u16).force(true), count).await
        })
        .await
    }

    pub(super) async fn a_stream_of_large_messages_is_read_to_its_end(
        rig: &Rig,
        link: &SlowLink,
    ) -> Outcome {
        let stream = filled(rig, Queue::stream, 2, 3_000_000 / link.divisor as usize).await?;
        link.read(RabbitSource::new(link.broker(), stream).until_empty(true), 2).await
    }
}

struct SlowLink {
    proxy: Proxy,
    /// Of the sizes and the timeouts.
    divisor: u32,
}

impl SlowLink {
    fn to(rig: &Rig, divisor: u32) -> Self {
        let proxy = Proxy::start(&rig.url);
        proxy.limit_rate(BYTES_PER_SECOND);
        Self { proxy, divisor }
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(30) / self.divisor
    }

    fn broker(&self) -> ConnectionBuilder {
        through(&self.proxy).timeout(self.timeout())
    }

    async fn finish<T>(&self, job: impl Future<Output = T>) -> T {
        let patience = Duration::from_secs(60) + 6 * self.timeout();
        timeout(patience, job).await.expect("the job ends")
    }

    async fn publish(&self, rig: &Rig, count: u32, bytes: usize) -> Outcome {
        let queue = rig.queue(Queue::new).await?;
        let lines: String = (0..count).map(|number| padded(number, bytes) + "\n").collect();
        let sink =
            RabbitSink::new(self.broker()).queue(&queue).confirm_timeout(Some(self.timeout()));
        let job = Pipeline::new(FileSource::stream("lines", Cursor::new(lines)), sink);
        self.finish(job.run()).await?;
        assert_eq!(rig.take_all(&queue).await?, all(0..count));
        Ok(())
    }

    async fn read(&self, source: impl Source, count: u32) -> Outcome {
        let seen = Seen::default();
        self.finish(seen.job(source).run()).await?;
        assert_eq!(seen.numbers(), all(0..count));
        Ok(())
    }
}

/// A new queue of `count` messages with `bytes` in each.
async fn filled(rig: &Rig, kind: fn(String) -> Queue, count: u32, bytes: usize) -> Outcome<String> {
    let queue = rig.queue(kind).await?;
    // One by one, or a stream would keep them as one chunk.
    for number in 0..count {
        rig.fill(&queue, [padded(number, bytes)]).await?;
    }
    Ok(queue)
}
