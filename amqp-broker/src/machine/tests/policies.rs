use super::rig::*;
use crate::model::{ApplyTo, NamePattern, Policy, QueueType};

fn policy<const N: usize>(
    name: &str,
    pattern: &str,
    definition: [(&str, FieldValue); N],
) -> Policy {
    let (name, pattern) = (name.into(), NamePattern::new(pattern).unwrap());
    Policy { name, pattern, apply_to: ApplyTo::All, priority: 0, definition: table(definition) }
}

fn set(rig: &mut Rig, policy: Policy) -> Result<(), String> {
    rig.machine.operate(rig.now, |store| store.set_policy(store.find_vhost(b"/").unwrap(), policy))
}

fn clear(rig: &mut Rig, name: &str) {
    let vhost = rig.machine.store.find_vhost(b"/").unwrap();
    assert!(rig.machine.operate(rig.now, |store| store.clear_policy(vhost, name)));
}

fn length(limit: i32) -> [(&'static str, FieldValue); 1] {
    [("max-length", limit.into())]
}

#[test]
fn only_the_policy_of_highest_priority_applies_and_it_does_so_at_once() {
    let (mut rig, id) = Rig::with_queue();
    rig.publish(id, "q", "abcd");
    set(&mut rig, Policy { priority: 1, ..policy("loose", "^q$", length(3)) }).unwrap();
    set(&mut rig, policy("tight", r"^(?!amq\.)", length(1))).unwrap();
    assert_eq!(rig.ready("q"), "bcd");
    clear(&mut rig, "loose");
    assert_eq!(rig.ready("q"), "d");
    set(&mut rig, policy("tight", "^other", length(1))).unwrap();
    rig.publish(id, "q", "e");
    assert_eq!(rig.ready("q"), "de");
}

#[test]
fn a_new_limit_drops_a_classic_queue_s_excess_even_with_reject_publish() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [typed("quorum", "quorum", [])]);
    let (queues, [length]) = (["q", "quorum"], length(1));
    queues.iter().for_each(|queue| rig.publish(id, queue, "ab"));
    set(&mut rig, policy("all", "", [length, ("overflow", "reject-publish".into())])).unwrap();
    assert_eq!(queues.map(|queue| rig.ready(queue)), ["b", "ab"]);
}

#[test]
fn the_lower_of_two_limits_applies() {
    let (mut rig, id) = Rig::with_queue();
    set(&mut rig, policy("all", "", length(2))).unwrap();
    for (queue, limit, left) in [("lower", 1, "c"), ("higher", 3, "bc")] {
        rig.set_up(id, [declare_with(queue, [("x-max-length", limit.into())])]);
        rig.publish(id, queue, "abc");
        assert_eq!(rig.ready(queue), left);
    }
}

#[test]
fn a_policy_with_a_key_that_a_type_of_queue_lacks_passes_it_by() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [typed("quorum", "quorum", []), typed("stream", "stream", [])]);
    let [length] = length(1);
    set(&mut rig, policy("limits", "", [length, ("delivery-limit", 5.into())])).unwrap();
    let queues = ["q", "quorum", "stream"];
    queues.iter().for_each(|queue| rig.publish(id, queue, "ab"));
    assert_eq!(queues.map(|queue| rig.ready(queue)), ["ab", "b", "ab"]);
}

#[test]
fn a_policy_gives_an_exchange_an_alternate_and_a_queue_an_expiry() {
    let (mut rig, id) = Rig::with_queue();
    rig.set_up(id, [bind("amq.fanout", "", "q")]);
    let definition = [("alternate-exchange", "amq.fanout".into()), ("expires", 100.into())];
    let classic = ApplyTo::QueuesOfType(QueueType::Classic);
    for (apply_to, routed) in [(ApplyTo::Exchanges, "a"), (classic, "a")] {
        set(&mut rig, Policy { apply_to, ..policy("both", "", definition.clone()) }).unwrap();
        rig.post(id, via("amq.direct", "nowhere"), Message::new("a"));
        assert_eq!(rig.ready("q"), routed);
    }
    rig.pass(100);
    assert_eq!(rig.machine.queue("q"), None);
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    let (mut rig, _) = Rig::with_queue();
    let refusals = [
        (policy("p", "", []), "no policy provided"),
        (policy("p", "", length(-1)), "-1 is not a valid maximum length"),
        (policy("p", "", [("ha-mode", "all".into())]), r#"[{<<"ha-mode">>,<<"all">>}] are not"#),
        (policy("p", "", [("delayed-retry-min", 1.into())]), "[{<<\"delayed-retry-min"),
    ];
    for (policy, start) in refusals {
        let cause = set(&mut rig, policy).unwrap_err();
        assert!(cause.starts_with(start), "{cause}");
    }
}

#[test]
fn a_pattern_that_backtracks_without_end_matches_nothing() {
    let pattern = NamePattern::new(r"^((?=a)a+)+b");
    assert!(!pattern.unwrap().matches(&[b'a'; 255]));
}
