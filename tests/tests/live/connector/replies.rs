//! A sink that answers a direct reply-to address, which RabbitMQ 3 returns although it delivers.

use std::io::Cursor;

use leveret_conn::{Consumer, FalseReturn, Properties, Queue};
use leveret_connector::{Error, FileSource, Pipeline, RabbitSink};

use crate::rig::{ack_next, assert_matches, on_each_broker, soon, text_with};

#[test]
fn a_direct_reply_succeeds_without_mandatory_and_a_false_return_is_named() {
    on_each_broker(async |rig| {
        let service = rig.queue(Queue::new).await?;
        let replies = rig.publisher.channel().consumer(Consumer::DIRECT_REPLY_TO);
        let mut replies = replies.open().await?;
        let properties = Properties::builder().reply_to(Consumer::DIRECT_REPLY_TO);
        rig.publish("", &service, text_with("ping", properties)).await?;
        let address = rig.take(&service).await?.properties().reply_to().ok_or("no reply-to")?;

        let sink = RabbitSink::new(rig.broker()).routing_key(address.to_string());
        let answer = |body: &'static str, sink| {
            let job = Pipeline::new(FileSource::stream("answer", Cursor::new(body)), sink);
            soon("the answer", job.run())
        };
        answer("optional", sink.clone().mandatory(false)).await?;
        let mandatory = answer("mandatory", sink).await;
        assert_eq!(ack_next(&mut replies, 2).await?, "optional mandatory");

        let version = rig.connection.peer().properties().get("version").ok_or("no version")?;
        if version.as_str().is_some_and(|version| version.starts_with("3.")) {
            assert_matches!(
                mandatory,
                Err(Error::Undelivered { false_return: Some(FalseReturn::DirectReply), .. })
            );
        } else {
            mandatory?;
        }
        Ok(())
    });
}
