use leveret_codec::{Method, channel};
use leveret_conn::{
    Binding, Channel, DeleteIf, Error, Exchange, Message, Queue, ReplyCode, Result, Route, Status,
};
use tokio::task::JoinSet;

use crate::support::*;

/// Has 100 tasks each declare a queue and send it a message of several frames.
async fn crowd_one_channel(rig: Rig) {
    let connection = connect(rig.builder().max_frame_bytes(8192)).await;
    let publisher = connection.publisher().max_unconfirmed(8).open().await.unwrap();
    let task = |number: u8| {
        let (rig, publisher) = (rig.clone(), publisher.clone());
        async move {
            let (name, message) = (format!("q{number}"), Message::new(vec![number; 20_000]));
            let declared = publisher.channel().declare_queue(Queue::new(&name)).await.unwrap();
            assert_eq!(text(declared.name()), name);
            let route = Route::queue(&name).unwrap();
            publisher.publish(&route, &message).await.unwrap().await.unwrap();
            assert_eq!(rig.messages(&name), [message]);
        }
    };
    (0..100).map(task).collect::<JoinSet<_>>().join_all().await;
    connection.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_hundred_tasks_share_one_channel() {
    crowd_one_channel(Rig::new()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_hundred_tasks_share_one_channel_across_threads() {
    crowd_one_channel(Rig::new()).await;
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_leaves_the_next_its_own_reply() {
    let rig = Rig::new();
    let channel = rig.connect().await.channel().await.unwrap();
    abandon(channel.declare_queue(Queue::new("a")));
    assert_eq!(channel.declare_queue(Queue::new("b")).await.unwrap().name(), "b");
    abandon(channel.inspect_queue("missing"));
    assert_eq!(channel.inspect_queue("a").await.unwrap().name(), "a");
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_open_consume_or_get_is_undone() {
    let rig = Rig::new();
    let connection = connect(rig.builder().max_channels(2)).await;
    fill(&connection, 3).await;
    abandon(connection.channel());
    quiesce().await;
    abandon(connection.consumer(JOBS).open());
    quiesce().await;

    let channel = connection.channel().await.unwrap();
    assert_is!(connection.channel().await, Err(Error::TooManyChannels { limit: 2, .. }));
    abandon(channel.consumer(JOBS).open());
    assert_eq!(rig.counts().await, (3, 0, 0));
    abandon(channel.get(JOBS));
    assert_eq!(rig.counts().await, (3, 0, 0));
    assert!(channel.get(JOBS).await.unwrap().unwrap().redelivered());
}

#[tokio::test(start_paused = true)]
async fn a_number_is_reused_only_after_close_ok_and_old_handles_write_nothing() {
    async fn open(
        peer: &mut Peer,
        opening: impl Future<Output = Result<Channel>>,
    ) -> (u16, Channel) {
        let agree = async {
            let (number, open) = peer.expect("channel.open").await;
            peer.agree(number, open).await;
            number
        };
        let (number, opened) = tokio::join!(agree, opening);
        (number, opened.unwrap())
    }
    let (mut script, builder) = Script::new();
    let (connection, mut peer) = script.connect(builder.recovery(None)).await;
    let (1, crossed) = open(&mut peer, connection.channel()).await else { panic!() };

    abandon(crossed.close());
    peer.expect("channel.close").await;
    peer.close_channel(1, ReplyCode::PRECONDITION_FAILED).await;
    peer.expect("channel.close-ok").await;
    let (2, refused) = open(&mut peer, connection.channel()).await else { panic!() };
    peer.send(1, channel::CloseOk).await;
    assert_is!(crossed.close().await, Err(Error::ChannelClosed(_)));
    let (1, _heir) = open(&mut peer, connection.channel()).await else { panic!() };

    peer.close_channel(2, ReplyCode::NOT_FOUND).await;
    peer.expect("channel.close-ok").await;
    let (2, _heir) = open(&mut peer, connection.channel()).await else { panic!() };

    for old in [crossed, refused] {
        assert_is!(old.purge_queue(JOBS).await, Err(Error::ChannelClosed(_)));
        old.publish_unconfirmed(&jobs(), message("late")).await.unwrap_err();
    }
    assert_eq!(peer.catch_up().await, []);
}

#[tokio::test(start_paused = true)]
async fn a_refused_declaration_disturbs_nothing_else() {
    let rig = Rig::new();
    let connection = connect(rig.builder().recovery(None)).await;
    let (publisher, mut consumer) = (publisher(&connection).await, consumer(&connection).await);
    let mut events = connection.events();

    let refused = connection.declare_queue(Queue::new(JOBS).max_length(1)).await.unwrap_err();
    assert_eq!(refused.code(), Some(ReplyCode::PRECONDITION_FAILED));
    let refused = connection.consumer("missing").open().await.unwrap_err();
    assert_eq!(refused.code(), Some(ReplyCode::NOT_FOUND));

    assert_eq!(connection.inspect_queue(JOBS).await.unwrap().consumers(), 1);
    send(&publisher, "on").await.unwrap();
    assert_eq!(receive(&mut consumer).await.body(), "on");
    assert_is!(connection.status(), Status::Ready);
    assert_is!(drain(&mut events).await[..], []);
}

#[tokio::test(start_paused = true)]
async fn queues_and_exchanges_are_inspected_purged_and_deleted() {
    let rig = Rig::new();
    let connection = rig.connect().await;
    connection.declare_exchange(Exchange::fanout("news")).await.unwrap();
    connection.bind(Binding::new("news", JOBS)).await.unwrap();
    connection.delete_exchange_if_unused("news").await.unwrap_err();
    connection.inspect_exchange("news").await.unwrap();
    connection.unbind(Binding::new("news", JOBS)).await.unwrap();
    connection.delete_exchange_if_unused("news").await.unwrap();
    connection.inspect_exchange("news").await.unwrap_err();

    fill(&connection, 3).await;
    assert_eq!(connection.inspect_queue(JOBS).await.unwrap().ready(), 3);
    assert_eq!(connection.purge_queue(JOBS).await.unwrap(), 3);
    fill(&connection, 2).await;
    connection.delete_queue_if(JOBS, DeleteIf::Empty).await.unwrap_err();
    assert_eq!(connection.delete_queue_if(JOBS, DeleteIf::Unused).await.unwrap(), 2);
    assert_is!(connection.purge_queue("").await, Err(Error::Invalid(_)));
}

#[tokio::test(start_paused = true)]
async fn defaults_use_no_transient_queue_and_no_global_prefetch() {
    let (connection, mut peer) = Peer::connected().await;
    for queue in [Queue::new(JOBS), Queue::classic(JOBS), Queue::temporary()] {
        peer.serve(connection.declare_queue(queue)).await.unwrap();
    }
    let _consumer = peer.serve(consumer(&connection)).await;
    let is_allowed = |method: &Method| match method {
        Method::QueueDeclare(declare) => Some(declare.durable || declare.exclusive),
        Method::BasicQos(qos) => Some(!qos.global),
        _ => None,
    };
    assert_eq!(peer.heard.iter().filter_map(is_allowed).collect::<Vec<_>>(), [true; 4]);
}
