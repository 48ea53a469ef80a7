use sha2::{Digest, Sha256};

use crate::command::run;
use crate::scene::{Scene, numbered};

#[test]
fn it_needs_no_broker_and_prints_the_digest_of_the_file() {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/orders.jsonl");
    let digest = hex::encode(Sha256::digest(std::fs::read(sample).unwrap()));
    let finished = run(&["roundtrip", sample], b"").exited(0).said("the embedded broker");
    let expected = format!("sent      {digest}  100 messages\nreceived  {digest}  100 messages\n");
    assert_eq!(finished.said("The digests are equal").stdout, expected);
}

#[test]
fn it_goes_through_the_broker_that_is_named() {
    for scene in Scene::everywhere() {
        for input in [String::new(), numbered(1..=2000)] {
            scene.feed("roundtrip --report r", &input).exited(0).never_said("embedded");
            let (report, digest) = (scene.json("r"), hex::encode(Sha256::digest(&input)));
            assert_eq!([&report["sent"], &report["received"]], [input.lines().count(); 2]);
            assert_eq!([&report["sent_sha256"], &report["received_sha256"]], [digest.as_str(); 2]);
        }
    }
}

#[test]
fn a_message_that_does_not_come_back_fails_it_and_its_queue_is_removed() {
    let scene = Scene::embedded();
    let roundtrip = scene.start("roundtrip");
    let queue = roundtrip.wait_for("Going through queue ").lines().next().unwrap().to_owned();
    let mut rival = scene.start(&format!("consume -q {queue} -c 1"));
    rival.runs_until("both wait", || scene.broker().queue(&queue).unwrap().consumers() == 2);

    let failed = roundtrip.finish(numbered(1..=4).as_bytes()).exited(1).said("the digests differ");
    assert!(failed.stdout.ends_with("  3 messages\n"), "{}", failed.stdout);
    assert!(scene.broker().queue(&queue).is_none());
}

#[test]
fn a_failure_prints_no_digests() {
    let scene = Scene::built(leveret_broker::Broker::builder().max_message_bytes(3));
    assert_eq!(scene.feed("roundtrip", "too long").exited(1).said("line 1 is bad").stdout, "");
    assert_eq!(scene.run("roundtrip missing").exited(1).said("cannot open missing").stdout, "");
}
