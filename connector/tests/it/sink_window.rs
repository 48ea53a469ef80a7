//! A failure makes room in the publisher's window, and new records must not take it.

use leveret_connector::{RabbitSink, Writer};

use crate::support::*;

type Window = fn(RabbitSink) -> RabbitSink;

#[tokio::test(start_paused = true)]
async fn records_that_wait_for_room_do_not_overtake_the_resends_after_a_loss() {
    let windows: [Window; 4] = [
        |sink| sink.max_unconfirmed(1),
        |sink| sink.max_unconfirmed(10),
        |sink| sink.max_unconfirmed_bytes(1),
        |sink| sink.max_unconfirmed_bytes(333),
    ];
    for window in windows {
        let rig = Rig::new().await;
        let (mut writer, _) = writer(window(rig.sink())).await;
        rig.go_silent(true);
        writer.write(records(0..100)).await.unwrap();
        quiesce().await;
        rig.drop_connections();
        rig.go_silent(false);
        writer.barrier(1).await.unwrap().await.unwrap();
        assert_eq!(rig.bodies(OUT).await, numbers(0..100));
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_of_one_keeps_the_order_through_nacks() {
    let rig = Rig::new().await;
    let (mut writer, _) = writer(rig.sink().max_unconfirmed(1)).await;
    rig.nack_publishes(true);
    writer.write(records(0..10)).await.unwrap();
    quiesce().await;
    rig.nack_publishes(false);
    writer.barrier(1).await.unwrap().await.unwrap();
    assert_eq!(rig.bodies(OUT).await, numbers(0..10));
}
