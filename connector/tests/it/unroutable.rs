//! Holding records that match no queue, and returns that cannot be trusted.

use leveret_connector::conn::{Binding, Exchange, FalseReturn, FieldValue};
use leveret_connector::{
    Condition, Count, Error, ExchangeFederation, Meter, OnError, Pipeline, RabbitSink, Record,
};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Runs a federation of `exchange` while `work` goes on, after its link is up.
async fn federate(
    (from, to): (&Rig, &Rig),
    exchange: &str,
    configure: impl FnOnce(ExchangeFederation) -> ExchangeFederation,
    work: impl Future<Output = ()>,
) -> Meter {
    let meter = Meter::default();
    let job = ExchangeFederation::new(Relay::to(to).builder(), exchange).upstream(from.builder());
    let work = async {
        sleep(seconds(1)).await;
        work.await;
        sleep(seconds(10)).await;
    };
    configure(job).meter(meter.clone()).run_until(work).await.unwrap();
    meter
}

async fn publish(rig: &Rig, exchange: &str, records: Vec<Record>) {
    deliver(RabbitSink::new(rig.builder()).exchange(exchange), records).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn held_records_are_settled_once_a_queue_takes_them() {
    for (exchange, why) in [("amq.fanout", "NO_ROUTE"), ("later", "no exchange")] {
        let (from, to, meter) = (Rig::holding(100).await, Rig::new().await, Meter::default());
        let sink = to.sink().exchange(exchange).confirm_timeout(None).on_unroutable(OnError::Hold);
        let repair = async {
            sleep(seconds(100)).await;
            assert_eq!(from.counts().await, (0, 100));
            assert!(meter.condition().to_string().contains(why), "{}", meter.condition());
            assert!(meter.get(Count::Resent) < 50, "it is tried with one record at a time");
            let connection = to.connect().await;
            connection.declare_exchange(Exchange::fanout("later")).await.unwrap();
            connection.bind(Binding::new(exchange, OUT)).await.unwrap();
            sleep(seconds(20)).await;
            assert_eq!(meter.condition(), Condition::Flowing);
        };
        Pipeline::new(from.source(), sink).meter(meter.clone()).run_until(repair).await.unwrap();
        assert_eq!((from.counts().await, to.bodies(OUT).await), ((0, 0), numbers(0..100)));
        assert!(meter.get(Count::Unroutable) <= 100, "each is counted once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_is_held_only_until_the_timeout_and_never_for_being_bad() {
    let (rig, began) = (Rig::new().await, Instant::now());
    let holding = rig.sink_to("nowhere").on_unroutable(OnError::Hold);
    assert_fails(deliver(holding, records(0..5)).await, "NO_ROUTE");
    assert_eq!(began.elapsed().as_secs(), 30);

    assert_fails(deliver(rig.sink().on_error(OnError::Hold), vec![]).await, "option on_error");
    let job = Pipeline::new(rig.source(), rig.sink()).on_error(OnError::Hold);
    assert_fails(job.run().await, "option on_error");
}

#[tokio::test(start_paused = true)]
async fn a_federation_drops_holds_or_diverts_what_no_queue_takes() {
    type Policy = fn(&Rig) -> Option<OnError>;
    let cases: [(Policy, _, _); 3] = [
        (|_| None, Count::Skipped, [0, 0]),
        (|_| Some(OnError::Hold), Count::RecordsOut, [20, 0]),
        (|rig| Some(rig.dead_letters()), Count::DeadLettered, [0, 20]),
    ];
    for (policy, count, lengths) in cases {
        let (from, to) = (Rig::new().await, Rig::new().await);
        let configure = |job| policy(&to).into_iter().fold(job, ExchangeFederation::on_unroutable);
        let meter = federate((&from, &to), "amq.fanout", configure, async {
            publish(&from, "amq.fanout", records(0..20)).await;
            sleep(seconds(100)).await;
            to.connect().await.bind(Binding::new("amq.fanout", OUT)).await.unwrap();
        });
        let meter = meter.await;
        assert_eq!([OUT, DEAD].map(|queue| to.messages(queue).len()), lengths);
        let counts = [Count::Unroutable, count, Count::Refused].map(|count| meter.get(count));
        assert_eq!(counts, [20, 20, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_federation_does_not_count_as_delivered_what_may_have_been_returned() {
    let (from, to) = (Rig::new().await, Rig::new().await);
    let wanted = Binding::new("amq.headers", OUT).argument("wanted", true);
    to.connect().await.bind(wanted).await.unwrap();
    let twins = [true, false].map(|wanted| record_with("same", with_header("wanted", wanted)));
    let work = publish(&from, "amq.headers", twins.to_vec());
    let meter = federate((&from, &to), "amq.headers", |job| job, work).await;
    let counts = [Count::RecordsOut, Count::BytesOut, Count::InDoubt].map(|count| meter.get(count));
    assert_eq!((to.messages(OUT).len(), counts), (1, [0, 0, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_return_that_may_be_false_says_so_and_is_not_held() {
    let rig = Rig::new().await;
    let delayed = |delay: FieldValue| record_with("", with_header("x-delay", delay));
    let cases = [
        ("", "amq.rabbitmq.reply-to.abc", record(""), Some(FalseReturn::DirectReply)),
        ("amq.topic", "k", delayed(5000.into()), Some(FalseReturn::Delayed)),
        ("amq.topic", "k", delayed("5000".into()), Some(FalseReturn::Delayed)),
        ("amq.topic", "k", delayed((-5000).into()), None),
        ("", "nowhere", delayed(5000.into()), None),
    ];
    for (exchange, key, record, expected) in cases {
        let sink = rig.sink().exchange(exchange).routing_key(key).on_unroutable(OnError::Hold);
        rig.sent().await;
        let error = deliver(sink.clone(), vec![record.clone()]).await.unwrap_err();
        let Error::Undelivered { false_return, .. } = error else { panic!("{error}") };
        assert_eq!((false_return, rig.publishes().await == 1), (expected, expected.is_some()));
        assert_eq!(error.to_string().contains("may or may not"), expected.is_some(), "{error}");

        let meter = deliver(sink.mandatory(false), vec![record]).await.unwrap();
        assert_eq!([Count::RecordsOut, Count::Unroutable].map(|count| meter.get(count)), [1, 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_federation_warns_once_of_returns_that_may_be_false_unless_mandatory_is_off() {
    for (mandatory, count, warnings) in [(true, Count::Skipped, 1), (false, Count::RecordsOut, 0)] {
        let (from, to, logs) = (Rig::new().await, Rig::new().await, Logs::capture());
        let delayed = vec![record_with("", with_header("x-delay", 5000)); 3];
        let work = publish(&from, "amq.fanout", delayed);
        let meter =
            federate((&from, &to), "amq.fanout", |job| job.mandatory(mandatory), work).await;
        assert_eq!((meter.get(count), logs.text().matches("delayed").count()), (3, warnings));
    }
}
