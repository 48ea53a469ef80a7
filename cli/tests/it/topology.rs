//! `queue` and `exchange`.

use crate::command::wait_until;
use crate::scene::Scene;

#[test]
fn a_queue_is_declared_inspected_purged_and_deleted() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q").said("Declared queue");
        scene.load("a\nb\n");
        scene.ok("queue declare $q");
        assert_eq!(scene.ok("queue info $q --report r").stdout, "messages 2\nconsumers 0\n");
        assert_eq!([&scene.json("r")["messages"], &scene.json("r")["consumers"]], [2, 0]);
        scene.ok("queue purge $q").said("Purged 2 messages");
        scene.load("c\n");
        scene.ok("queue delete $q").said("with 1 message");
        scene.ok("queue delete $q").said("There is no queue");
        for action in ["info", "purge", "bind -e amq.topic"] {
            scene.run(&format!("queue {action} $q")).exited(1).said(&scene.name("q"));
        }
    }
}

#[test]
fn a_conditional_delete_spares_what_is_in_use() {
    for scene in Scene::everywhere() {
        scene.load("a\n");
        scene.run("queue delete $q --if-empty").exited(1).said("not empty");
        let mut consumer = scene.start("consume -q $q -c 2");
        consumer.line();
        scene.run("queue delete $q --if-unused").exited(1).said("in use");
        scene.load("b\n");
        consumer.wait().exited(0);
        scene.ok("queue delete $q --if-empty --if-unused").said("Deleted");

        scene.ok("exchange declare $x");
        scene.ok("exchange bind amq.fanout -e $x");
        scene.run("exchange delete $x --if-unused").exited(1).said("in use");
        scene.ok("exchange delete $x").said("Deleted exchange");
        scene.ok("exchange delete $x").said("There is no exchange");
    }
}

/// The broker names the setting in which a second declaration differs.
#[test]
fn each_flag_of_a_declaration_reaches_the_broker() {
    let settings = [
        ("queue", "--transient", "durable"),
        ("queue", "--auto-delete", "auto_delete"),
        ("queue", "--message-ttl 1.5", "x-message-ttl"),
        ("queue", "--max-length 5", "x-max-length"),
        ("queue", "--max-length-bytes 1KiB", "x-max-length-bytes"),
        ("queue", "--overflow reject-publish-dlx", "x-overflow"),
        ("queue", "--dead-letter-exchange amq.topic", "x-dead-letter-exchange"),
        ("queue", "--max-priority 5", "x-max-priority"),
        ("queue", "--arg x-expires=600000", "x-expires"),
        ("exchange", "--type fanout", "type"),
        ("exchange", "--transient", "durable"),
        ("exchange", "--auto-delete", "auto_delete"),
        ("exchange", "--internal", "internal"),
        ("exchange", "--alternate-exchange amq.topic", "alternate-exchange"),
        ("exchange", "--arg alternate-exchange=amq.topic", "alternate-exchange"),
    ];
    for scene in Scene::everywhere() {
        scene.ok("queue declare $it");
        scene.ok("exchange declare $it");
        for (kind, flag, setting) in settings {
            let refused = scene.run(&format!("{kind} declare $it {flag}")).exited(1);
            refused.said(&format!("inequivalent arg '{setting}'")).said("hint: it exists");
        }
    }
}

#[test]
fn an_expired_message_goes_where_the_declaration_says() {
    let scene = Scene::embedded();
    scene.ok("queue declare dead");
    scene.ok("queue declare q --message-ttl 0.001 --dead-letter-exchange= --dead-letter-routing-key dead");
    scene.load("stale\n");
    wait_until("it has expired", || scene.broker().messages("dead").len() == 1);
}

#[test]
fn bindings_route_until_they_are_removed() {
    for scene in Scene::everywhere() {
        scene.ok("queue declare $q");
        scene.ok("exchange declare $outer -t topic");
        scene.ok("exchange declare $inner -t fanout");
        let publish = "publish -e $outer -r eu.sale -b routed";
        let bindings = [("queue", "$q -e $inner"), ("exchange", "$inner -e $outer -r eu.#")];
        for (kind, binding) in bindings {
            scene.ok(&format!("{kind} bind {binding}")).said("Bound");
        }
        for (kind, binding) in bindings {
            scene.ok(publish);
            scene.ok(&format!("{kind} unbind {binding}")).said("Removed");
            scene.run(publish).exited(1).said("NO_ROUTE");
            scene.ok(&format!("{kind} bind {binding}"));
        }
        scene.settles_at(2);
    }
}

#[test]
fn a_headers_binding_wants_all_of_its_headers_or_any() {
    for scene in Scene::everywhere() {
        scene.ok("exchange declare $x -t headers");
        for (queue, flag) in [("$all", ""), ("$any", "--match-any"), ("$arg", "--arg x-match=any")]
        {
            scene.ok(&format!("queue declare {queue}"));
            scene.ok(&format!("queue bind {queue} -e $x -H a=1 -H b=2 {flag}"));
        }
        scene.ok("publish -e $x -H a=1 -H b=2 -b both");
        scene.ok("publish -e $x -H a=1 -b one");
        let drained = ["$all", "$any", "$arg"].map(|queue| scene.drain(queue));
        assert_eq!(drained, ["both\n", "both\none\n", "both\none\n"]);
    }
}

#[test]
fn a_refusal_that_closes_the_connection_is_told_once() {
    let refused = Scene::embedded().run("exchange declare x --type x-local-random").exited(1);
    assert_eq!(refused.stderr.matches("540").count(), 1, "{}", refused.stderr);
}

#[test]
fn a_name_that_the_wire_cannot_carry_exits_2() {
    let scene = Scene::embedded();
    for kind in ["queue", "exchange"] {
        scene.run(&format!("{kind} declare {}", "x".repeat(256))).exited(2).said("255");
    }
}
