use std::time::Duration;

use leveret_conn::{Exchange, FieldTable, FieldValue, Message, Properties, Route};
use leveret_connector::{Count, ExchangeFederation};
use tokio::time::sleep;

use crate::rig::{A_WHILE, Running, Site, all, assert_says, eventually, pairs, sorted};

/// Outside any binding of a test's.
const PROBE: &str = "probe";

pub(crate) fn link(upstream: &Site, downstream: &Site, name: &str) -> ExchangeFederation {
    let federation = ExchangeFederation::new(downstream.broker(), name).upstream(upstream.broker());
    federation.buffer_expires(Duration::from_secs(900))
}

/// Starts the federation, and waits until each upstream's link carries messages.
pub(crate) async fn start(
    federation: ExchangeFederation,
    upstreams: &[&Site],
    name: &str,
) -> Running {
    let running = Running::start(|meter, stop| federation.meter(meter).run_until(stop));
    for (upstream, size) in upstreams.iter().zip([1, 1000, 1_000_000]) {
        let probe = [Message::new(vec![0; size])];
        eventually("a link to start", async || {
            upstream.send(&Route::new(name, PROBE).unwrap(), &probe).await;
            sleep(Duration::from_millis(100)).await;
            running.meter.get(Count::BytesIn) >= size as u64
        })
        .await;
    }
    running
}

/// Publishes at each site, and checks that each site gets each message once.
pub(crate) async fn assert_all_get_each_once(sites: &[&Site], name: &str) {
    let total = 100 * sites.len() as u32;
    for (site, first) in sites.iter().zip((0..).step_by(100)) {
        site.publish(name, "data.x", first..first + 100).await;
    }
    for site in sites {
        site.holds(name, total).await;
    }
    sleep(A_WHILE).await;
    for site in sites {
        assert_eq!(sorted(site.drain(name).await), all(0..total));
    }
}

pub(crate) async fn assert_ring_delivers_once(sites: [&Site; 3], name: &str, max_hops: u8) {
    for site in sites {
        site.topic(name, "data.*").await;
    }
    let mut links = Vec::new();
    for (from, to) in [(0, 1), (1, 2), (2, 0)] {
        links.push(
            start(link(sites[from], sites[to], name).max_hops(max_hops), &[sites[from]], name)
                .await,
        );
    }
    assert_all_get_each_once(&sites, name).await;
    for link in links {
        assert!(link.stop().await.get(Count::Filtered) >= 100);
    }
}

#[tokio::test]
async fn two_upstreams_reach_their_own_queues_and_the_downstreams() {
    for (east, hub, name) in pairs("gather").await {
        let west = Site::embedded().await;
        tokio::join!(
            east.topic(&name, "data.*"),
            west.topic(&name, "data.*"),
            hub.topic(&name, "data.*")
        );
        let federation = link(&east, &hub, &name).upstream(west.broker());
        let running = start(federation.clone(), &[&east, &west], &name).await;
        east.publish(&name, "data.e", 0..50).await;
        west.publish(&name, "data.w", 50..100).await;
        hub.holds(&name, 100).await;
        running.stop().await;

        east.publish(&name, "data.e", 100..150).await;
        let running = start(federation, &[], &name).await;
        hub.holds(&name, 150).await;
        running.stop().await;
        assert_eq!(sorted(hub.drain(&name).await), all(0..150));
        assert_eq!((east.ready(&name).await, west.ready(&name).await), (100, 50));
    }
}

#[tokio::test]
async fn a_pair_gets_each_message_once_at_any_hop_limit() {
    for max_hops in [1, 5] {
        for (left, right, name) in pairs("pair").await {
            tokio::join!(left.topic(&name, "data.*"), right.topic(&name, "data.*"));
            let there = start(link(&left, &right, &name).max_hops(max_hops), &[&left], &name).await;
            let back = start(link(&right, &left, &name).max_hops(max_hops), &[&right], &name).await;
            assert_all_get_each_once(&[&left, &right], &name).await;
            tokio::join!(there.stop(), back.stop());
        }
    }
}

#[tokio::test]
async fn a_ring_of_three_gets_each_message_once() {
    for max_hops in [2, 9] {
        let sites = [Site::embedded().await, Site::embedded().await, Site::embedded().await];
        assert_ring_delivers_once(sites.each_ref(), "ring", max_hops).await;
    }
}

#[tokio::test]
async fn a_message_goes_no_further_than_its_hops() {
    let [a, b, c] = [Site::embedded().await, Site::embedded().await, Site::embedded().await];
    tokio::join!(a.topic("x", "data.*"), b.topic("x", "data.*"), c.topic("x", "data.*"));
    let onward = start(link(&b, &c, "x"), &[&b], "x").await;
    let _first = start(link(&a, &b, "x"), &[&a], "x").await;
    a.publish("x", "data.a", 0..10).await;
    b.holds("x", 10).await;
    b.publish("x", "data.b", 10..11).await;
    c.holds("x", 1).await;
    assert!(onward.stop().await.get(Count::Filtered) >= 10);
    assert_eq!(c.drain("x").await, [10]);
}

#[tokio::test]
async fn keys_choose_what_travels_and_what_nobody_wants_is_counted() {
    for (up, down, name) in pairs("keys").await {
        tokio::join!(up.topic(&name, "none"), down.topic(&name, "data.wanted"));
        let running =
            start(link(&up, &down, &name).binding_key("data.*").binding_key(PROBE), &[&up], &name)
                .await;
        up.publish(&name, "other", 0..1000).await;
        up.publish(&name, "data.unwanted", 0..200).await;
        up.publish(&name, "data.wanted", 7..8).await;
        down.holds(&name, 1).await;
        let meter = running.stop().await;
        assert_eq!(meter.get(Count::Unroutable), meter.get(Count::RecordsIn) - 1);
        assert!((201..1000).contains(&meter.get(Count::RecordsIn)));
        assert_eq!(meter.get(Count::Committed), meter.get(Count::RecordsIn));
    }
}

#[tokio::test]
async fn the_trail_has_the_plugins_shape_and_an_odd_one_stops_nothing() {
    let odd = FieldTable::builder().entry("x-received-from", "odd").build().unwrap();
    let message =
        [Message::new("0").with_properties(Properties::builder().headers(odd).build().unwrap())];
    for (up, down, name) in pairs("trail").await {
        tokio::join!(up.topic(&name, "none"), down.topic(&name, "data.*"));
        let running = start(link(&up, &down, &name), &[&up], &name).await;
        up.send(&Route::new(&name, "data.x").unwrap(), &message).await;
        let headers = down.take(&name, 1).await[0].properties().headers().unwrap().unwrap();
        let Some(FieldValue::Array(trail)) = headers.get("x-received-from") else {
            panic!("{headers:?}")
        };
        let [FieldValue::Table(entry)] = &trail.iter().collect::<Vec<_>>()[..] else {
            panic!("{trail:?}")
        };
        let keys: Vec<_> = entry.iter().map(|(key, _)| key.to_string()).collect();
        assert_eq!(keys, ["uri", "exchange", "redelivered", "cluster-name", "vhost"]);
        assert_eq!(entry.get("uri"), Some(up.connection.peer().url().into()));
        running.stop().await;
    }
}

#[tokio::test]
async fn a_deleted_downstream_exchange_stops_it_and_the_buffer_keeps_the_messages() {
    for (up, down, name) in pairs("gone").await {
        tokio::join!(up.topic(&name, "none"), down.topic(&name, "data.*"));
        let running = start(link(&up, &down, &name), &[&up], &name).await;
        down.connection.delete_exchange(&name).await.unwrap();
        up.publish(&name, "data.x", 0..20).await;
        assert_says(&running.failure().await, "NOT_FOUND");

        down.topic(&name, "data.*").await;
        let running = start(link(&up, &down, &name), &[], &name).await;
        down.holds(&name, 20).await;
        running.stop().await;
    }
}

#[tokio::test]
async fn a_link_that_could_carry_nothing_is_refused() {
    for (up, down, name) in pairs("refused").await {
        assert_says(&link(&up, &down, &name).run().await.unwrap_err().to_string(), "NOT_FOUND");
        up.connection.declare_exchange(Exchange::direct(&name).durable(false)).await.unwrap();
        assert_says(
            &link(&up, &down, &name).run().await.unwrap_err().to_string(),
            "direct exchange",
        );
        assert_says(
            &link(&up, &up, &name).run().await.unwrap_err().to_string(),
            "it is the downstream",
        );
        up.connection.delete_exchange(&name).await.unwrap();
    }
}
