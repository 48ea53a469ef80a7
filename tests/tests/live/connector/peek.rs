use leveret_conn::Queue;
use leveret_connector::{Context, Peek, Source};

use super::jobs::{all, run, sorted};
use crate::rig::on_each_broker;

#[test]
fn a_peek_at_a_classic_queue_or_a_stream_leaves_it_in_order() {
    on_each_broker(async |rig| {
        for kind in [Queue::classic, Queue::stream] {
            let queue = rig.holding(kind, 10).await?;
            assert_eq!(run(Peek::new(rig.broker(), &queue, 4)).await?, all(0..4));
            assert_eq!(run(rig.source(&queue).limit(10)).await?, all(0..10));
        }
        Ok(())
    });
}

#[test]
fn a_peek_at_a_quorum_queue_is_refused_unless_it_is_forced() {
    on_each_broker(async |rig| {
        let queue = rig.holding(Queue::quorum, 10).await?;
        let peek = Peek::new(rig.broker(), &queue, 4);
        let refusal = peek.clone().open(Context::default()).await.unwrap_err();
        assert!(refusal.to_string().contains("is a quorum queue"), "{refusal}");
        rig.assert_untouched(&queue, 10).await?;

        rig.fill(&queue, 10..20).await?;
        assert_eq!(run(peek.force(true)).await?, all(10..14));
        assert_eq!(sorted(run(rig.source(&queue).limit(10)).await?), all(10..20));
        Ok(())
    });
}
