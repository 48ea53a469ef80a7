use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::script::*;

fn delivered<const N: usize>() -> (Script, WireChannel, [Receipt; N]) {
    let (mut script, id) = Script::with_consumer();
    let receipts = std::array::from_fn(|index| script.deliver(id, 1, index as u64 + 1));
    (script, id, receipts)
}

#[test]
fn a_settled_prefix_takes_one_frame_and_the_rest_one_each() {
    let (mut script, _, [one, two, three, _held, five]) = delivered();
    for receipt in [three, five, one, two] {
        script.machine.settle(receipt, Disposition::Ack);
    }
    assert!(script.machine.has_output());
    assert_eq!(script.written(), ["1 basic.ack 5", "1 basic.ack ..=3"]);
    assert!(!script.machine.has_output());
}

#[test]
fn no_tag_is_settled_twice() {
    let (mut script, _, [_, two, three]) = delivered();
    assert!(script.machine.settle(three, Disposition::Ack));
    assert!(!script.machine.settle(three, Disposition::Reject));
    assert_eq!(script.written(), ["1 basic.ack 3"]);

    for commit in [three, two, three] {
        assert!(script.machine.ack_through(commit, ConsumerId(1)).is_some());
    }
    assert_eq!(script.written(), ["1 basic.ack ..=2"]);
}

#[test]
fn a_transaction_sees_earlier_acks_and_never_takes_a_rolled_back_one_along() {
    let (mut script, id, [one, two]) = delivered();
    script.round_trip(id, tx::Select, tx::SelectOk);
    script.machine.settle(one, Disposition::Ack);
    script.call(id, tx::Rollback, 1);
    script.send(1, tx::RollbackOk);
    script.machine.settle(two, Disposition::Ack);
    script.call(id, tx::Commit, 2);
    assert_eq!(
        script.written(),
        ["1 basic.ack 1", "1 tx.rollback", "1 basic.ack 2", "1 tx.commit"]
    );
}

/// The broker's view of one channel.
#[derive(Default)]
struct Ledger {
    unsettled: BTreeSet<u64>,
    settled: BTreeMap<u64, Disposition>,
}

impl Ledger {
    /// False where RabbitMQ would close the channel with 406.
    fn apply(&mut self, method: &Method) -> bool {
        let (tag, multiple, disposition) = match method {
            Method::BasicAck(ack) => (ack.delivery_tag, ack.multiple, Disposition::Ack),
            Method::BasicNack(nack) if nack.requeue => {
                (nack.delivery_tag, nack.multiple, Disposition::HandBack)
            }
            Method::BasicReject(reject) if !reject.requeue => {
                (reject.delivery_tag, false, Disposition::Reject)
            }
            Method::BasicReject(reject) => (reject.delivery_tag, false, Disposition::Requeue),
            _ => return false,
        };
        if !self.unsettled.contains(&tag) {
            return false;
        }
        let taken = self.unsettled.extract_if(..=tag, |&other| multiple || other == tag);
        self.settled.extend(taken.map(|tag| (tag, disposition)));
        true
    }
}

#[test]
fn the_broker_settles_exactly_what_the_owner_did() {
    use Disposition::{Ack, AckAlone, HandBack, Reject, Requeue};
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (mut script, id) = Script::with_consumer();
        script.subscribe(id, 2, basic::Consume::default());
        let (mut ledger, mut intended) = (Ledger::default(), BTreeMap::new());
        let (mut receipts, mut tag) = (Vec::<(Receipt, u64)>::new(), 0);

        for _ in 0..150 {
            let any = rng.choice(&receipts).copied();
            match (rng.u8(..10), any) {
                (0..3, Some((receipt, _))) => {
                    let disposition =
                        rng.choice([Ack, Ack, Ack, AckAlone, Requeue, HandBack, Reject]).unwrap();
                    let is_first = !intended.contains_key(&receipt.tag);
                    assert_eq!(
                        script.machine.settle(receipt, disposition),
                        is_first,
                        "seed {seed}"
                    );
                    let seen_as = if disposition == AckAlone { Ack } else { disposition };
                    intended.entry(receipt.tag).or_insert(seen_as);
                }
                (3..5, Some((last, consumer))) => {
                    script.machine.ack_through(last, ConsumerId(consumer));
                    for (receipt, owner) in &receipts {
                        if *owner == consumer && receipt.tag <= last.tag {
                            intended.entry(receipt.tag).or_insert(Ack);
                        }
                    }
                }
                (5, _) => {
                    for method in script.methods() {
                        assert!(ledger.apply(&method), "seed {seed}: {method:?}");
                    }
                    assert_eq!(ledger.settled, intended, "seed {seed}");
                }
                _ => {
                    // A gap is a tag that went to a no-ack consumer.
                    tag += if rng.u8(..8) == 0 { 2 } else { 1 };
                    let consumer = if rng.u8(..4) == 0 { 2 } else { 1 };
                    receipts.push((script.deliver(id, consumer, tag), consumer));
                    ledger.unsettled.insert(tag);
                }
            }
        }
    }
}
