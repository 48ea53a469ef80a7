//! The same requests to RabbitMQ 4.2 and to the embedded broker.

use std::thread::sleep;
use std::time::{Duration, Instant};

use leveret_broker::{Broker, Like};
use leveret_conn::{Connection, Queue};
use leveret_tests::Node;
use serde_json::Value;

use crate::client::{Answer, Api, start};

/// RabbitMQ's statistics lag, by five seconds unless told otherwise.
const PROMPT_STATISTICS: &str = "collect_statistics_interval = 100\n\
    management.sample_retention_policies.global.minute = 1\n\
    management.sample_retention_policies.basic.minute = 1\n\
    management.sample_retention_policies.detailed.10 = 1";
const LONGEST_LAG: Duration = Duration::from_secs(20);

/// Fields whose values belong to one broker, so that only their types are compared.
const OWN_VALUES: &str = "cluster_name exchange_types explanation global_parameters listeners \
    node original_cluster_name password_hash peer_port port ports protocols";

/// RabbitMQ's fields that the embedded broker has nothing true to put in.
const LEFT_OUT: &str = "acks_uncommitted cached_segments churn_rates cluster_state cluster_tags \
    connected_at consumer_capacity consumer_timeout consumer_utilisation contexts \
    crypto_lib_version deliveries delivery_limit disable_stats enable_queue_totals \
    erlang_full_version erlang_version exclusive_consumer_tag garbage_collection \
    head_message_timestamp idle_since incoming internal_owner is_op_policy_updating_enabled \
    leader members memory message_bytes message_bytes_dlx message_bytes_paged_out \
    message_bytes_persistent message_bytes_ram message_bytes_ready message_bytes_unacknowledged \
    message_stats messages_details messages_dlx messages_paged_out messages_persistent \
    messages_ram messages_ready_details messages_ready_high messages_ready_normal \
    messages_ready_ram messages_ready_returned messages_unacknowledged_details \
    messages_unacknowledged_ram messages_uncommitted messages_unconfirmed node_tags online \
    open_files outgoing peer_cert_issuer peer_cert_subject peer_cert_validity \
    pending_raft_commands publishers rates_mode readers recv_cnt recv_oct recv_oct_details \
    reductions reductions_details sample_retention_policies segments send_cnt send_oct \
    send_oct_details send_pend single_active_consumer_tag ssl_cipher ssl_hash ssl_key_exchange \
    ssl_protocol statistics_db_event_queue storage_version user_who_performed_action";

/// RabbitMQ leaves these out at times, where ours are 0 or null.
const ALWAYS_GIVEN: &str = "messages messages_ready messages_unacknowledged operator_policy policy";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn replies_have_the_statuses_and_the_shapes_of_rabbitmq() {
    let node = Node::builder("4.2").plugin("rabbitmq_management").config(PROMPT_STATISTICS);
    let Some(node) = node.start() else { return };
    let (broker, ours) = start(Broker::builder().like(Like::RabbitMq4_2)).await;
    let pair = Pair { theirs: node.api(), ours };

    let mut differences = pair.play(include_str!("requests.txt"));
    let _clients = (consume(node.url()).await, consume(&broker.url()).await);
    differences.extend(pair.play(include_str!("requests-with-a-client.txt")));
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

async fn consume(url: &str) -> impl Sized + use<> {
    let connection = Connection::builder(url).recovery(None).connect().await.unwrap();
    let channel = connection.channel().await.unwrap();
    channel.declare_queue(Queue::new("busy")).await.unwrap();
    (channel.consumer("busy").tag("c").prefetch(3).priority(1).open().await.unwrap(), connection)
}

struct Pair {
    theirs: Api,
    ours: Api,
}

impl Pair {
    fn play(&self, script: &str) -> Vec<String> {
        let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let differences =
            |line| self.compare(line).into_iter().map(move |it| format!("{line}: {it}"));
        lines.flat_map(differences).collect()
    }

    fn compare(&self, line: &str) -> Vec<String> {
        let (request, own_words) = line.strip_prefix("~ ").map_or((line, false), |it| (it, true));
        let (login, request) = match request.split_once(' ').unwrap() {
            ("GET" | "PUT" | "POST" | "DELETE", _) => (Some("guest:guest".to_owned()), request),
            ("-", request) => (None, request),
            (login, request) if login.contains(':') => (Some(login.to_owned()), request),
            (user, request) => (Some(format!("{user}:{user}")), request),
        };
        let request = request.replacen(' ', " /api/", 1);
        let send = |api: &Api| api.with_login(login.as_deref()).send(&request);
        let is_ordered = !["definitions", "policies"].iter().any(|it| request.contains(it));
        let (ours, started) = (send(&self.ours), Instant::now());
        loop {
            let mut comparison = Comparison { own_words, is_ordered, differences: Vec::new() };
            comparison.answers(&ours, &send(&self.theirs));
            let may_lag = request.starts_with("GET") && started.elapsed() < LONGEST_LAG;
            if comparison.differences.is_empty() || !may_lag {
                return comparison.differences;
            }
            sleep(Duration::from_millis(100));
        }
    }
}

struct Comparison {
    own_words: bool,
    is_ordered: bool,
    differences: Vec<String>,
}

impl Comparison {
    fn answers(&mut self, ours: &Answer, theirs: &Answer) {
        self.values("status", &ours.status.into(), &theirs.status.into());
        // Ours explains these too.
        if theirs.status != 405 {
            self.values("body", &ours.body, &theirs.body);
        }
        for header in ["\nlocation: ", "\nwww-authenticate: Basic"] {
            self.values(
                header,
                &ours.head.contains(header).into(),
                &theirs.head.contains(header).into(),
            );
        }
    }

    fn values(&mut self, key: &str, ours: &Value, theirs: &Value) {
        let is_own = is_among(OWN_VALUES, key) || (key == "reason" && self.own_words);
        match (ours, theirs) {
            (Value::String(_), _) if key == "reason" && is_own => {}
            _ if is_own && std::mem::discriminant(ours) == std::mem::discriminant(theirs) => {}
            (Value::Object(ours), Value::Object(theirs)) => {
                for (key, value) in ours {
                    match theirs.get(key) {
                        Some(theirs) => self.values(key, value, theirs),
                        None if is_among(ALWAYS_GIVEN, key) && (value.is_null() || value == 0) => {}
                        None => self.differences.push(format!("only ours has {key}")),
                    }
                }
                let missing = theirs.keys().filter(|key| !ours.contains_key(*key));
                let missing = missing.filter(|key| !is_among(LEFT_OUT, key));
                self.differences.extend(missing.map(|key| format!("ours lacks {key}")));
            }
            (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                for (ours, theirs) in self.in_order(ours).into_iter().zip(self.in_order(theirs)) {
                    self.values(key, ours, theirs);
                }
            }
            (Value::String(ours), Value::String(theirs)) if is_alike(key, ours, theirs) => {}
            _ if ours == theirs => {}
            _ => self.differences.push(format!("{key} is {ours}, and not {theirs}")),
        }
    }

    fn in_order<'a>(&self, items: &'a [Value]) -> Vec<&'a Value> {
        let mut items: Vec<_> = items.iter().collect();
        if !self.is_ordered {
            let keys = ["vhost", "name", "user", "source", "destination", "routing_key"];
            items.sort_by_key(|item| keys.map(|key| item[key].as_str()));
        }
        items
    }
}

/// A connection is named for its ports, and a binding with arguments for a digest of them.
fn is_alike(key: &str, ours: &str, theirs: &str) -> bool {
    let stem =
        |text: &str| text.split_once('~').map(|(key, digest)| (key.to_owned(), digest.is_empty()));
    (ours.contains(" -> ") && theirs.contains(" -> "))
        || (key == "properties_key" && stem(ours).is_some() && stem(ours) == stem(theirs))
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}
