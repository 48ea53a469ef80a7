//! What a sink does with bad and unroutable records.

use leveret_broker::{Broker, Permissions};
use leveret_codec::{Frame, FrameDecoder};
use leveret_connector::conn::{Credentials, Message, Properties, Recovery, Route};
use leveret_connector::{Count, FileSink, Format, OnError, Origin, RabbitSink, Record};

use crate::support::*;

const REASON: &str = "x-leveret-error";

/// Forty records, of which the 11th and the 31st are `odd`.
fn among_good_ones(odd: Record) -> (Vec<Record>, Vec<String>) {
    let mut all = records(0..38);
    all.insert(10, odd.clone());
    all.insert(30, odd);
    let numbered = all.into_iter().zip(1..).map(|(record, at)| record.with_origin(Origin::new(at)));
    (numbered.collect(), numbers(0..38))
}

fn reason(dead_letter: &Message) -> String {
    header(dead_letter, REASON).unwrap().as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn a_message_above_the_brokers_limit_is_found_and_the_others_are_delivered() {
    for recovery in [Some(Recovery::new()), None] {
        let rig = Rig::with(Broker::builder().max_message_bytes(100)).await;
        let sink = RabbitSink::new(rig.builder().recovery(recovery)).queue(OUT);
        let (records, good) = among_good_ones(record([b'x'; 101]));

        assert_fails(
            deliver(sink.clone(), records.clone()).await,
            "record 11 is bad: the broker refused it: 406",
        );
        assert_eq!(distinct(rig.bodies(OUT).await), good);

        rig.connect().await.purge_queue(OUT).await.unwrap();
        let meter = deliver(sink.on_error(OnError::Skip), records).await.unwrap();
        assert_eq!(distinct(rig.bodies(OUT).await), good);
        let counts = [Count::RecordsOut, Count::Errors, Count::Skipped];
        assert_eq!(counts.map(|count| meter.get(count)), [38, 2, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_sent_is_bad_and_the_others_are_delivered() {
    let cases = [
        (record([0; 101]), "its 101 bytes are over the limit of 100"),
        (record_with("", with_header("k", "x".repeat(200_000))), "record 11 is bad"),
    ];
    for (odd, why) in cases {
        let (rig, (records, good)) = (Rig::new().await, among_good_ones(odd));
        assert_fails(deliver(rig.sink().max_message_bytes(100), records).await, why);
        assert_eq!(rig.bodies(OUT).await, good);
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_body_may_have_128_mib() {
    let body = bytes::Bytes::from(vec![0; (128 << 20) + 1]);
    let sent = deliver(Rig::new().await.sink(), vec![Record::new(Message::new(body))]).await;
    assert_fails(sent, "over the limit of 134217728");
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_has_its_reason_and_its_properties_and_does_not_expire() {
    let rig = Rig::new().await;
    let odd = record_with("odd", with_header("k", 1).expiration("soon").message_id("m"));
    let (records, good) = among_good_ones(odd);
    let meter = deliver(rig.sink().on_error(rig.dead_letters()), records).await.unwrap();
    assert_eq!((distinct(rig.bodies(OUT).await), meter.get(Count::DeadLettered)), (good, 2));

    let [dead, _] = &rig.messages(DEAD)[..] else { panic!("there are not two") };
    assert!(reason(dead).contains("expiration"), "{}", reason(dead));
    assert_eq!((text(dead.body()), header(dead, "k")), ("odd".to_owned(), Some(1.into())));
    assert!(dead.properties().message_id().is_some() && dead.properties().expiration().is_none());
}

#[tokio::test(start_paused = true)]
async fn an_unroutable_record_follows_its_own_policy() {
    for (exchange, key, why) in [("", "nowhere", "NO_ROUTE"), ("missing", OUT, "404")] {
        let rig = Rig::new().await;
        let (records, good) =
            among_good_ones(record("odd").with_route(Route::new(exchange, key).unwrap()));
        let route = |record: Record| match record.route() {
            Some(_) => record,
            None => record.with_route(Route::queue(OUT).unwrap()),
        };
        let records: Vec<_> = records.into_iter().map(route).collect();
        let sink = RabbitSink::new(rig.builder()).on_error(OnError::Skip);
        assert_fails(deliver(sink.clone(), records.clone()).await, why);

        for (policy, fate) in
            [(OnError::Skip, Count::Skipped), (rig.dead_letters(), Count::DeadLettered)]
        {
            rig.connect().await.purge_queue(OUT).await.unwrap();
            let meter = deliver(sink.clone().on_unroutable(policy), records.clone()).await.unwrap();
            assert_eq!(distinct(rig.bodies(OUT).await), good);
            assert_eq!(
                [Count::Unroutable, fate, Count::Errors].map(|count| meter.get(count)),
                [2, 2, 0]
            );
        }
        assert_eq!(rig.messages(DEAD).iter().filter(|dead| reason(dead).contains(why)).count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn equal_messages_that_are_all_returned_are_all_diverted() {
    let rig = Rig::new().await;
    deliver(rig.sink_to("nowhere").on_unroutable(rig.dead_letters()), vec![record("same"); 600])
        .await
        .unwrap();
    assert_eq!(rig.messages(DEAD).len(), 600);
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_that_is_not_confirmed_fails_the_flush() {
    let rig = Rig::new().await;
    let sink = rig.sink_to("nowhere").on_unroutable(OnError::dead_letter(rig.sink_to("nor-here")));
    assert_fails(deliver(sink, records(0..1)).await, "nor-here");
}

#[tokio::test(start_paused = true)]
async fn no_policy_drops_records_for_want_of_a_permission() {
    let broker = Broker::builder().user("guest", "guest").user("ann", "pw");
    let rig = Rig::with(broker.permit("ann", "/", Permissions::none())).await;
    let sink = RabbitSink::new(rig.builder().credentials(Credentials::new("ann", "pw"))).queue(OUT);
    let lenient = sink.on_error(OnError::Skip).on_unroutable(OnError::Skip);
    assert_fails(deliver(lenient, records(0..5)).await, "403");
}

#[tokio::test(start_paused = true)]
async fn only_the_first_diverted_records_are_logged() {
    let (rig, logs) = (Rig::new().await, Logs::capture());
    deliver(rig.sink().max_message_bytes(0).on_error(OnError::Skip), records(0..50)).await.unwrap();
    assert_eq!(logs.text().matches("it was skipped").count(), 10);
    assert!(logs.text().contains("others will only be counted"));
}

/// Properties whose headers nest too deeply for the codec, as another client can publish.
fn with_unreadable_headers() -> Properties {
    let sized = |bytes: Vec<u8>| [(bytes.len() as u32).to_be_bytes().into(), bytes].concat();
    let nest = |table, _| sized([b"\x01kF".into(), table].concat());
    let header = [vec![0, 60], vec![0; 10], vec![0x20, 0], (0..70).fold(sized(vec![]), nest)];
    let frame = [vec![2, 0, 1], sized(header.concat()), vec![0xce]].concat();
    match FrameDecoder::new().decode(&mut frame[..].into()) {
        Ok(Some(Frame::Header { properties, .. })) if properties.headers().is_err() => properties,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn headers_that_cannot_be_parsed_are_not_left_out_of_a_dead_letter_or_a_dump() {
    let odd = Record::new(Message::new("odd").with_properties(with_unreadable_headers()));
    let rig = Rig::new().await;
    // Unlike RabbitMQ, this broker cannot parse them either.
    let sink = rig.sink().max_message_bytes(0).on_error(rig.dead_letters());
    assert_fails(deliver(sink, vec![odd.clone()]).await, "541 INTERNAL_ERROR");
    let dump = FileSink::stream("dump", std::io::sink()).format(Format::Dump);
    assert_fails(deliver(dump, vec![odd]).await, "nest more than 64 deep");
}
