use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{future, io};

use leveret_broker::Broker;
use leveret_codec::Method;
use leveret_conn::{ConnectionBuilder, Credentials, Error, Event, Mechanism, Status};
use tokio::time::sleep;

use crate::support::*;

/// Gives passwords that count from 0, and fails in place of the one numbered `failing`.
fn counting(builder: ConnectionBuilder, period: Duration, failing: u32) -> ConnectionBuilder {
    let calls = AtomicU32::new(0);
    builder.heartbeat(Duration::ZERO).credentials_provider(move || {
        future::ready(match calls.fetch_add(1, Relaxed) {
            call if call == failing => Err("the vault is sealed"),
            call => Ok(Credentials::new("app", call.to_string()).refresh_after(period)),
        })
    })
}

fn passwords(heard: &[Method]) -> Vec<String> {
    let password = |method: &Method| match method {
        Method::ConnectionStartOk(login) => text(login.response.expose()).split_off(5).into(),
        Method::ConnectionUpdateSecret(update) => Some(text(update.new_secret.expose())),
        _ => None,
    };
    heard.iter().filter_map(password).collect()
}

#[tokio::test(start_paused = true)]
async fn settings_override_the_url() {
    let rig = Rig::with(Broker::builder().user("ann", "right").vhost("prod"));
    let builder = rig.builder_for("amqp://bob:wrong@broker.invalid/missing").vhost("prod");
    connect(builder.credentials(Credentials::new("ann", "right")).mechanism(Mechanism::AmqPlain))
        .await;
    assert!(rig.queue_in("prod", JOBS).is_some());

    let refused = rig.builder().mechanism(Mechanism::External).connect().await;
    assert_is!(refused, Err(Error::NoMechanism { offered, .. }) if text(offered).contains("PLAIN"));
}

#[tokio::test(start_paused = true)]
async fn credentials_are_refreshed_on_schedule_and_for_each_connection() {
    let (mut script, builder) = Script::new();
    let (connection, mut peer) = script.connect(counting(builder, seconds(60), 2)).await;
    peer.serve(sleep(seconds(150))).await;
    assert_eq!(passwords(&peer.heard), ["0", "1", "3"]);
    assert_is!(connection.status(), Status::Ready);

    drop(peer);
    let mut peer = script.accept().await;
    peer.serve(sleep(seconds(90))).await;
    assert_eq!(passwords(&peer.heard), ["4", "5"]);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_needs_no_free_channel() {
    let (mut script, builder) = Script::new();
    let builder = counting(builder.max_channels(1), seconds(60), u32::MAX);
    let (connection, mut peer) = script.connect(builder).await;
    let _only = peer.serve(connection.channel()).await.unwrap();
    peer.serve(sleep(seconds(90))).await;
    assert_eq!(passwords(&peer.heard), ["0", "1"]);
}

#[tokio::test(start_paused = true)]
async fn credentials_that_are_always_due_are_not_refreshed_in_a_tight_loop() {
    let (mut script, builder) = Script::new();
    let (_connection, mut peer) = script.connect(counting(builder, Duration::ZERO, u32::MAX)).await;
    let start = tokio::time::Instant::now();
    for _ in 0..10 {
        let (channel, update) = peer.expect("connection.update-secret").await;
        peer.agree(channel, update).await;
    }
    assert!(start.elapsed() >= seconds(1));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_or_hangs_fails_the_connect() {
    let rig = Rig::new();
    let failed = counting(rig.builder(), seconds(60), 0).connect().await;
    assert_is!(failed, Err(Error::Credentials(cause)) if cause.to_string().contains("sealed"));
    let hung = rig.builder().credentials_provider(future::pending::<io::Result<Credentials>>);
    assert_is!(hung.connect().await, Err(Error::Timeout { waiting_for: "credentials", .. }));
}

#[tokio::test(start_paused = true)]
async fn a_login_that_is_refused_in_recovery_is_retried() {
    let rig = Rig::with(Broker::builder().user("app", "0").user("app2", "2"));
    let calls = AtomicU32::new(0);
    let builder = rig.builder().credentials_provider(move || {
        let call = calls.fetch_add(1, Relaxed);
        let user = if call < 2 { "app" } else { "app2" };
        future::ready(io::Result::Ok(Credentials::new(user, call.to_string())))
    });
    let connection = connect(builder).await;
    let mut events = connection.events();
    rig.bounce(&connection).await;
    assert_is!(
        drain(&mut events).await[..],
        [
            Event::Lost { .. },
            Event::Retrying { cause: Error::LoginRefused(_), .. },
            Event::Recovered { .. }
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn no_debug_output_or_log_shows_a_password_or_another_handles_messages() {
    let logs = Logs::capture();
    let rig = Rig::with(Broker::builder().user("ann", "hunter2"));
    let builder = rig.builder_for("amqp://ann:hunter2@broker.invalid");
    let connection = connect(builder.clone()).await;
    rig.bounce(&connection).await;
    let (publisher, consumer) = (publisher(&connection).await, consumer(&connection).await);
    send(&publisher, "confidential").await.unwrap();
    quiesce().await;
    let refused = builder.clone().vhost("missing").connect().await.unwrap_err();

    let shown = format!("{builder:?} {connection:?} {consumer:?} {refused:?} {}", logs.text());
    assert!(shown.contains("has recovered"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains("confidential"), "{shown}");
}
