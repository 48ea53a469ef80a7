use fastrand::Rng;

use super::script::*;

fn come_back(script: &mut Script, body: &'static str) {
    script.send_message(1, no_route(), &Message::new(body));
}

/// With a mandatory publish of each body, numbered from 1.
fn published(bodies: &[&'static str]) -> (Script, WireChannel) {
    let (mut script, id) = Script::with_confirms();
    (1..).zip(bodies).for_each(|(index, body)| script.publish(id, body, index));
    (script, id)
}

#[test]
fn a_multiple_verdict_covers_only_what_is_outstanding() {
    let (mut script, id) = published(&["a", "b", "c", "d"]);
    script.send(1, basic::Nack { delivery_tag: 2, multiple: false, requeue: false });
    script.send(1, ack(2));
    assert_eq!(script.machine.unconfirmed(id), 1..5);

    script.send(1, ack_up_to(3));
    script.send(1, ack_up_to(3));
    assert_eq!(
        script.reported(),
        ["publish 2: nacked", "publish 1: confirmed", "publish 3: confirmed"]
    );
    assert_eq!(script.machine.unconfirmed(id), 4..5);
}

#[test]
fn a_second_select_does_not_restart_the_numbers() {
    let (mut script, id) = published(&["a"]);
    script.round_trip(id, confirm::Select::default(), confirm::SelectOk);
    script.publish(id, "b", 2);
    script.send(1, ack(2));
    assert_eq!(script.reported(), ["publish 2: confirmed"]);
}

#[test]
fn a_return_finds_its_message_whatever_became_of_the_headers() {
    let (mut script, _) = published(&["routable", "unroutable"]);
    let rewritten = Properties::builder().app_id("broker").build().unwrap();
    script.send_message(1, no_route(), &Message::new("unroutable").with_properties(rewritten));
    script.send(1, ack_up_to(2));
    assert_eq!(script.reported(), ["publish 1: confirmed", "publish 2: returned"]);
}

#[test]
fn twins_are_returned_if_all_came_back_and_otherwise_in_doubt() {
    for (returns, outcome) in [(2, "returned"), (1, "in doubt, 312")] {
        let (mut script, _) = published(&["a", "a"]);
        (0..returns).for_each(|_| come_back(&mut script, "a"));
        script.send(1, ack(2));
        script.send(1, ack(1));
        assert_eq!(script.reported(), [2, 1].map(|index| format!("publish {index}: {outcome}")));
    }
}

#[test]
fn a_return_that_may_be_of_a_nacked_twin_leaves_the_acked_one_in_doubt() {
    let (mut script, _) = published(&["a", "a"]);
    script.send(1, basic::Nack { delivery_tag: 1, multiple: false, requeue: false });
    come_back(&mut script, "a");
    script.send(1, ack(2));
    assert_eq!(script.reported(), ["publish 2: in doubt, 312", "publish 1: nacked"]);
}

#[test]
fn a_twin_published_after_the_return_is_not_a_suspect() {
    let (mut script, id) = published(&["a", "b"]);
    come_back(&mut script, "a");
    script.publish(id, "a", 3);
    come_back(&mut script, "b");

    script.send(1, ack(1));
    assert_eq!(script.reported(), ["publish 1: returned"]);
    script.send(1, ack_up_to(3));
    assert_eq!(script.reported(), ["publish 2: returned", "publish 3: confirmed"]);
}

#[test]
fn a_return_that_matches_nothing_casts_doubt_on_all_that_it_could_be() {
    let (mut script, id) = published(&["a"]);
    script.machine.publish(id, &route(), &Message::new("b"), false, token(2)).unwrap();
    come_back(&mut script, "altered");
    script.publish(id, "c", 3);

    script.send(1, ack_up_to(3));
    assert_eq!(
        script.reported(),
        ["publish 1: in doubt, 312", "publish 2: confirmed", "publish 3: confirmed"]
    );
}

#[test]
fn a_return_over_the_size_limit_is_not_taken_for_success() {
    let mut script = Script::connected_with(Settings { message_max: 3, ..Settings::default() });
    let id = script.channel();
    script.round_trip(id, confirm::Select::default(), confirm::SelectOk);
    script.publish(id, "long", 1);
    come_back(&mut script, "long");
    script.send(1, ack(1));
    assert_eq!(script.reported(), ["publish 1: in doubt, 312"]);
}

#[test]
fn confirmed_publishes_leave_nothing_behind() {
    let (mut script, id) = Script::with_confirms();
    let mut sizes = Vec::new();
    for number in 1000..9999 {
        let message = Message::new(number.to_string());
        script.machine.publish(id, &route(), &message, true, None).unwrap();
        if number % 3 == 0 {
            script.send_message(1, no_route(), &message);
        }
        script.send(1, ack(number - 999));
        script.forget();
        if number % 1000 == 0 {
            sizes.push(script.footprint());
        }
    }
    assert!(sizes.iter().all(|size| *size == sizes[0]), "{sizes:?}");
}

/// One publish, as a broker that follows the protocol sees it.
struct Published {
    body: &'static str,
    mandatory: bool,
    fate: Fate,
    judged: bool,
    /// A twin came back while it awaited its verdict.
    suspected: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Enqueued,
    Refused,
    Unroutable,
    Returned,
}

fn publish_any(script: &mut Script, id: WireChannel, model: &mut Vec<Published>, rng: &mut Rng) {
    let body = ["a", "b", "c", "d", "e", "f"][rng.usize(..6).min(rng.usize(..6))];
    let mandatory = rng.u8(..4) > 0;
    let fate = match rng.u8(..5) {
        0 => Fate::Refused,
        1 if mandatory => Fate::Unroutable,
        _ => Fate::Enqueued,
    };
    script
        .machine
        .publish(id, &route(), &Message::new(body), mandatory, token(model.len()))
        .unwrap();
    model.push(Published { body, mandatory, fate, judged: false, suspected: false });
}

/// Returns come in publish order.
fn return_next(script: &mut Script, model: &mut [Published]) {
    let Some(next) = model.iter_mut().find(|one| one.fate == Fate::Unroutable) else { return };
    next.fate = Fate::Returned;
    let body = next.body;
    come_back(script, body);
    for twin in model.iter_mut().filter(|one| !one.judged && one.mandatory && one.body == body) {
        twin.suspected = true;
    }
}

/// Gives a verdict on any publish, with `multiple` wherever that is true of all that it covers.
fn judge_any(script: &mut Script, model: &mut [Published], rng: &mut Rng) {
    let is_nack = |one: &Published| one.fate == Fate::Refused;
    let ready: Vec<_> = (0..model.len())
        .filter(|&i| !model[i].judged && model[i].fate != Fate::Unroutable)
        .collect();
    let Some(index) = rng.choice(ready) else { return };
    let nack = is_nack(&model[index]);
    let agrees =
        |one: &Published| one.judged || one.fate != Fate::Unroutable && is_nack(one) == nack;
    let multiple = rng.bool() && model[..index].iter().all(agrees);
    model[if multiple { 0 } else { index }..=index].iter_mut().for_each(|one| one.judged = true);

    let delivery_tag = index as u64 + 1;
    match nack {
        true => script.send(1, basic::Nack { delivery_tag, multiple, requeue: rng.bool() }),
        false => script.send(1, basic::Ack { delivery_tag, multiple }),
    }
}

#[test]
fn verdicts_and_returns_in_any_order_resolve_each_publish_once_and_truly() {
    for seed in 0..500 {
        let (rng, mut model) = (&mut Rng::with_seed(seed), Vec::new());
        let (mut script, id) = Script::with_confirms();
        while model.len() < 30 || model.iter().any(|one: &Published| !one.judged) {
            match rng.u8(..3) {
                0 if model.len() < 30 => publish_any(&mut script, id, &mut model, rng),
                1 => return_next(&mut script, &mut model),
                _ => judge_any(&mut script, &mut model, rng),
            }
        }

        script.advance(SECOND);
        let mut resolved = Vec::new();
        for event in script.events() {
            let Event::Resolved(Token { index, .. }, outcome) = event else { continue };
            let Published { fate, suspected, body, .. } = model[index];
            // A nack waits for its return, so a refused twin is a suspect even after its verdict.
            let twin_stayed =
                model.iter().filter(|one| one.mandatory && one.body == body).any(|one| {
                    one.fate == Fate::Refused || one.suspected && one.fate == Fate::Enqueued
                });
            let is_true = match outcome {
                Ok(()) => fate == Fate::Enqueued && !suspected,
                Err(PublishError::Nacked) => fate == Fate::Refused,
                Err(PublishError::Returned { .. }) => fate == Fate::Returned,
                Err(_) => fate != Fate::Refused && suspected && twin_stayed,
            };
            assert!(is_true, "seed {seed}: publish {index} ended as {outcome:?}");
            resolved.push(index);
        }
        resolved.sort();
        assert!(resolved.into_iter().eq(0..30), "seed {seed}");
        assert!(script.machine.unconfirmed(id).is_empty(), "seed {seed}");
    }
}
