//! The operations, drawn from few names so that they meet each other.

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Channel `n` alone takes from queue `n`, because the order of two queues' deliveries on one
/// channel is a matter of chance.
pub(super) const QUEUES: usize = 3;
pub(super) const EXCHANGES: usize = 3;
/// The queue that gets the dead letters of queue 0, and nothing else.
pub(super) const DEAD_LETTERS: usize = QUEUES;

const KINDS: &[&str] = &["direct", "fanout", "topic", "headers"];
const KEYS: &[&str] = &["", "a", "a.b"];
const PATTERNS: &[&str] = &["", "a", "a.b", "*", "#", "a.#", "*.b"];
pub(super) const POLICIES: &[&str] = &["1", "2"];
const APPLY_TO: &[&str] = &["all", "queues", "quorum_queues", "classic_queues", "exchanges"];
const MATCHES: &[&str] = &["all", "any"];

/// An action, and the channel that takes it.
pub(super) type Operation = (usize, Action);

#[derive(Clone, Debug)]
pub(super) enum Action {
    DeclareQueue(QueueKind),
    DeleteQueue {
        if_unused: bool,
        if_empty: bool,
    },
    Purge,
    DeclareExchange {
        exchange: usize,
        kind: &'static str,
        auto_delete: bool,
        alternate: Option<usize>,
    },
    DeleteExchange {
        exchange: usize,
        if_unused: bool,
    },
    Bind(Binding),
    Unbind(Binding),
    Publish {
        exchange: Option<usize>,
        key: &'static str,
        headers: u8,
        priority: u8,
        mandatory: bool,
    },
    Get {
        no_ack: bool,
    },
    Consume {
        no_ack: bool,
        prefetch: u16,
    },
    Cancel,
    /// `pick` chooses among the tags that the channel holds. If it holds none, the tag is wrong.
    Settle {
        how: Settlement,
        pick: usize,
        multiple: bool,
    },
    Recover,
    Reopen,
    Confirms,
    Transactions,
    Commit,
    Rollback,
    /// Over HTTP, as are the next two.
    SetPolicy(Policy),
    ClearPolicy(&'static str),
    /// A definitions file with the channel's queue, a binding and a policy.
    Import(QueueKind, Binding, Policy),
    /// Empties a queue, to compare its contents.
    Drain(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum QueueKind {
    Plain,
    AutoDelete,
    Priorities,
    DropHead,
    RejectPublish,
    Quorum,
    QuorumDeliveryLimit,
    QuorumNoDeliveryLimit,
    QuorumDropHead,
    /// It dead-letters at least once.
    QuorumRejectPublish,
    Stream,
}

#[derive(Clone, Debug)]
pub(super) struct Policy {
    /// It also gives the priority, since RabbitMQ's choice between equals is a matter of chance.
    pub(super) name: &'static str,
    pub(super) apply_to: &'static str,
    /// Whether it matches only the channel's queue.
    pub(super) is_narrow: bool,
    pub(super) effect: Effect,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    DropHead,
    RejectPublish,
    DeliveryLimit,
    DeadLetters,
    Alternate,
}

/// To the channel's queue, unless `destination` names an exchange.
#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub(super) source: usize,
    pub(super) destination: Option<usize>,
    pub(super) key: &'static str,
    pub(super) x_match: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Settlement {
    Ack,
    Requeue,
    Discard,
}

/// Some topology, a random middle, and then a look at all that is left.
pub(super) fn sequences() -> impl Strategy<Value = Vec<Operation>> {
    let channel = || 0..QUEUES;
    let queues = vec(declare_queue(), QUEUES);
    let exchanges: Vec<_> = (0..EXCHANGES).map(|n| declare_exchange(Just(n))).collect();
    let bindings = vec((channel(), binding().prop_map(Action::Bind)), 0..10);
    let modes = vec((channel(), select(&[Action::Confirms, Action::Transactions][..])), 0..3);
    let middle = vec((channel(), action()), 0..80);
    (queues, exchanges, bindings, modes, middle).prop_map(
        |(queues, exchanges, bindings, modes, middle)| {
            let start =
                queues.into_iter().enumerate().chain(exchanges.into_iter().map(|each| (0, each)));
            let release = (0..QUEUES).map(|channel| (channel, Action::Reopen));
            let drain = (0..=DEAD_LETTERS).map(|queue| (0, Action::Drain(queue)));
            start.chain(bindings).chain(modes).chain(middle).chain(release).chain(drain).collect()
        },
    )
}

fn action() -> impl Strategy<Value = Action> {
    use Action::*;
    let settlements = &[Settlement::Ack, Settlement::Requeue, Settlement::Discard][..];
    let exchange = proptest::option::of(0..EXCHANGES);
    prop_oneof![
        24 => (exchange, select(KEYS), 0..4u8, 0..8u8, any::<bool>()).prop_map(
            |(exchange, key, headers, priority, mandatory)| {
                Publish { exchange, key, headers, priority, mandatory }
            }
        ),
        9 => weighted(0.2).prop_map(|no_ack| Get { no_ack }),
        9 => (select(settlements), 0..4usize, any::<bool>())
            .prop_map(|(how, pick, multiple)| Settle { how, pick, multiple }),
        3 => (weighted(0.2), 0..3u16).prop_map(|(no_ack, prefetch)| Consume { no_ack, prefetch }),
        3 => binding().prop_map(Bind),
        2 => binding().prop_map(Unbind),
        2 => declare_queue(),
        2 => declare_exchange(0..EXCHANGES),
        1 => any::<[bool; 2]>()
            .prop_map(|[if_unused, if_empty]| DeleteQueue { if_unused, if_empty }),
        1 => (0..EXCHANGES, any::<bool>())
            .prop_map(|(exchange, if_unused)| DeleteExchange { exchange, if_unused }),
        3 => policy().prop_map(SetPolicy),
        1 => select(POLICIES).prop_map(ClearPolicy),
        1 => (queue_kind(), binding(), policy())
            .prop_map(|(kind, binding, policy)| Import(kind, binding, policy)),
        2 => Just(Commit),
        7 => select(&[Purge, Cancel, Recover, Reopen, Confirms, Transactions, Rollback][..]),
    ]
}

fn declare_queue() -> impl Strategy<Value = Action> {
    queue_kind().prop_map(Action::DeclareQueue)
}

fn policy() -> impl Strategy<Value = Policy> {
    use Effect::*;
    let effect = select(&[DropHead, RejectPublish, DeliveryLimit, DeadLetters, Alternate][..]);
    (select(POLICIES), select(APPLY_TO), any::<bool>(), effect).prop_map(
        |(name, apply_to, is_narrow, effect)| Policy { name, apply_to, is_narrow, effect },
    )
}

fn queue_kind() -> impl Strategy<Value = QueueKind> {
    use QueueKind::*;
    const CLASSIC: &[QueueKind] = &[Plain, AutoDelete, Priorities, DropHead, RejectPublish];
    const QUORUM: &[QueueKind] =
        &[Quorum, QuorumDeliveryLimit, QuorumNoDeliveryLimit, QuorumDropHead, QuorumRejectPublish];
    prop_oneof![3 => select(CLASSIC), 3 => select(QUORUM), 1 => Just(Stream)]
}

fn declare_exchange(exchange: impl Strategy<Value = usize>) -> impl Strategy<Value = Action> {
    let alternate = proptest::option::weighted(0.3, 0..EXCHANGES);
    (exchange, select(KINDS), weighted(0.2), alternate).prop_map(
        |(exchange, kind, auto_delete, alternate)| Action::DeclareExchange {
            exchange,
            kind,
            auto_delete,
            alternate,
        },
    )
}

fn binding() -> impl Strategy<Value = Binding> {
    let destination = proptest::option::weighted(0.25, 0..EXCHANGES);
    (0..EXCHANGES, destination, select(PATTERNS), select(MATCHES)).prop_map(
        |(source, destination, key, x_match)| Binding { source, destination, key, x_match },
    )
}
