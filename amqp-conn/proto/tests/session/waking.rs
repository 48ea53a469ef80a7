//! Exactly who is woken.

use std::task::Poll;

use leveret_proto::codec::{basic, queue};
use leveret_proto::{Mode, Publisher, Wait};

use crate::rig::{Rig, declare, message, route};
use crate::task::Task;

const ANY: usize = usize::MAX;

/// Fills the window with messages of 100 bytes, and has four more wait.
fn crowded(messages: usize, bytes: usize) -> (Rig, Publisher, [Task; 4]) {
    let mut rig = Rig::new();
    let publisher = rig.publisher(messages, bytes);
    while rig.session.try_publish(&publisher, &route(), &message(100)).unwrap().is_some() {}
    let mut tasks = rig.tasks();
    for task in &mut tasks {
        assert!(rig.poll_publish(&publisher, 100, task).is_pending());
    }
    assert_eq!(rig.wakes(&tasks), [0; 4]);
    (rig, publisher, tasks)
}

#[test]
fn a_confirm_wakes_only_its_own_task() {
    let mut rig = Rig::new();
    let publisher = rig.publisher(ANY, ANY);
    let mut handles = [(); 3].map(|()| rig.publish(&publisher, 1));
    let mut tasks = rig.tasks::<3>();
    for (handle, Task { wait, waker, .. }) in handles.iter_mut().zip(&mut tasks) {
        assert!(rig.session.poll_confirm(handle, wait, waker).is_pending());
    }
    rig.ack(2);
    assert_eq!(rig.wakes(&tasks), [0, 1, 0]);
    rig.receive(1, basic::Ack { delivery_tag: 3, multiple: true });
    assert_eq!(rig.wakes(&tasks), [1, 0, 1]);
    for (handle, Task { wait, waker, .. }) in handles.iter_mut().zip(&mut tasks) {
        let outcome = rig.session.poll_confirm(handle, wait, waker);
        assert_eq!(outcome.map(|outcome| outcome.confirmed()), Poll::Ready(1));
    }
}

#[test]
fn a_flush_is_woken_by_the_last_confirm_of_what_came_before_it() {
    let mut rig = Rig::new();
    let publisher = rig.publisher(ANY, ANY);
    let mut tasks = rig.tasks::<2>();
    for Task { wait, waker, .. } in &mut tasks {
        let _handles = [(); 2].map(|()| rig.publish(&publisher, 1));
        assert!(rig.session.poll_flush(&publisher, wait, waker).is_pending());
    }
    for (tag, wakes) in [(2, [0, 0]), (1, [1, 0]), (3, [0, 0]), (4, [0, 1])] {
        rig.ack(tag);
        assert_eq!(rig.wakes(&tasks), wakes, "at confirm {tag}");
    }
}

#[test]
fn room_for_two_wakes_the_first_two() {
    // Each message has two bytes of properties too.
    for (messages, bytes) in [(4, ANY), (ANY, 400)] {
        let (mut rig, publisher, mut tasks) = crowded(messages, bytes);
        rig.written();
        rig.receive(1, basic::Ack { delivery_tag: 2, multiple: true });
        assert_eq!(rig.wakes(&tasks), [1, 1, 0, 0]);
        for task in &mut tasks[..2] {
            assert!(matches!(rig.poll_publish(&publisher, 100, task), Poll::Ready(Ok(_))));
        }
        assert_eq!(rig.wakes(&tasks), [0; 4]);
        rig.ack(3);
        assert_eq!(rig.wakes(&tasks), [0, 0, 1, 0]);
    }
}

#[test]
fn nobody_takes_the_room_that_another_was_woken_for() {
    let (mut rig, publisher, mut tasks) = crowded(2, ANY);
    rig.ack(1);
    assert!(rig.session.try_publish(&publisher, &route(), &message(1)).unwrap().is_none());
    assert!(rig.poll_publish(&publisher, 100, &mut tasks[1]).is_pending());
    assert!(matches!(rig.poll_publish(&publisher, 100, &mut tasks[0]), Poll::Ready(Ok(_))));
}

#[test]
fn a_publish_that_is_given_up_passes_its_turn_on() {
    let (mut rig, _, mut tasks) = crowded(2, ANY);
    rig.session.cancel_wait(&mut tasks[1].wait);
    rig.wakes(&tasks);
    rig.ack(1);
    assert_eq!(rig.wakes(&tasks), [1, 0, 0, 0]);
    rig.session.cancel_wait(&mut tasks[0].wait);
    assert_eq!(rig.wakes(&tasks), [0, 0, 1, 0]);
    assert_eq!(rig.written(), []);
}

#[test]
fn calls_are_sent_one_at_a_time_in_order_of_arrival() {
    let mut rig = Rig::new();
    let (channel, mut tasks) = (rig.open(Mode::Plain), rig.tasks::<3>());
    let methods = ["a", "b", "c"].map(declare);
    for (method, task) in methods.iter().zip(&mut tasks) {
        assert!(rig.poll_call(channel, method, task).is_pending());
    }
    let only = |turn: usize| [0, 1, 2].map(|index| usize::from(index == turn));
    for turn in 0..3 {
        // Those further back poll first, and must not overtake.
        for index in (turn..3).rev() {
            assert!(rig.poll_call(channel, &methods[index], &mut tasks[index]).is_pending());
        }
        assert_eq!(rig.written(), [(1, methods[turn].clone())]);
        rig.receive(1, queue::DeclareOk::default());
        assert_eq!(rig.wakes(&tasks), only(turn));
        let answer = rig.poll_call(channel, &methods[turn], &mut tasks[turn]);
        assert!(matches!(answer, Poll::Ready(Ok(_))));
        assert_eq!(rig.wakes(&tasks), only(turn + 1));
    }
}

#[test]
fn a_call_that_is_given_up_passes_its_turn_on_once_it_is_answered() {
    let mut rig = Rig::new();
    let (channel, mut tasks) = (rig.open(Mode::Plain), rig.tasks::<3>());
    for task in &mut tasks {
        assert!(rig.poll_call(channel, &declare("q"), task).is_pending());
    }
    rig.session.cancel_wait(&mut tasks[0].wait);
    assert_eq!(rig.wakes(&tasks)[1..], [0, 0]);
    rig.answer_all();
    assert_eq!(rig.wakes(&tasks), [0, 1, 0]);
    rig.session.cancel_wait(&mut tasks[1].wait);
    assert_eq!(rig.wakes(&tasks), [0, 0, 1]);
}

#[test]
fn the_driver_is_woken_once_for_new_output() {
    let mut rig = Rig::new();
    let (publisher, driver) = (rig.publisher(ANY, ANY), rig.tasks::<1>());
    rig.session.register_driver(&driver[0].waker);
    assert_eq!(rig.wakes(&driver), [0]);
    for wakes in [1, 0] {
        let _handle = rig.publish(&publisher, 1);
        assert_eq!(rig.wakes(&driver), [wakes]);
    }
}

/// `will_wake` may say no, and an executor may give a new waker at each poll.
#[test]
fn a_waker_that_is_replaced_is_not_woken() {
    let mut rig = Rig::new();
    let id = rig.open(Mode::Plain);
    let mut wait = Wait::new(rig.now);
    let tasks = rig.tasks::<5>();
    for task in &tasks {
        assert!(rig.session.poll_call(id, &declare("q"), &mut wait, &task.waker).is_pending());
    }
    assert_eq!(rig.wakes(&tasks), [0; 5]);
}
