//! Who may publish on a channel now, and who is woken when there is room.
//!
//! A publish that finds room goes at once, since a strict queue would cost each message of a busy
//! channel a switch of tasks. So that nobody starves, it must leave room for all who are waiting.

use super::options::Room;
use crate::context::Context;
use crate::machine::{Machine, WireChannel};
use crate::map::Map;
use crate::waits::{WaitId, WaitQueue, Waits};

/// Publishers wait while this much is yet to be taken by the driver.
pub(super) const OUTPUT_HIGH_WATER_BYTES: usize = 256 << 10;

#[derive(Debug, Default)]
pub(super) struct Admission {
    asleep: WaitQueue<Need>,
    /// Those who have been told that there is room, each with the size of its message.
    woken: Map<WaitId, usize>,
    woken_bytes: usize,
    /// Those who wait for a binding. They stand aside, since messages by other routes can go.
    held: WaitQueue,
    /// The smallest window of those who wait, which must get its turn to empty.
    least_window: Room,
    /// The same for those who are woken, so that no later one is woken to take their room.
    woken_window: Room,
    /// How much output the driver had taken when the channel first found the rest too full.
    refused_at: Option<u64>,
    /// The same, for the latest time that the output stopped one. Its moving on is progress.
    stopped_at: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    pub(super) window: Room,
    pub(super) bytes: usize,
}

impl Admission {
    pub(super) fn stopped_at(&self) -> Option<u64> {
        self.stopped_at
    }

    #[inline]
    pub(super) fn has_sleepers(&self) -> bool {
        self.asleep.len() > 0
    }

    /// What a publish may send now, if anything. It has a `wait` if it has been refused before.
    #[inline]
    pub(super) fn admit(
        &mut self,
        wait: Option<WaitId>,
        window: Room,
        wire: WireChannel,
        machine: &Machine,
    ) -> Option<Room> {
        let (room, is_ahead) = match wait.map(|id| (id, self.woken.get(&id))) {
            Some((_, Some(own_bytes))) => {
                // A batch must not take what the others were woken for.
                let room = room_in(window, wire, machine);
                let share = room.less(self.woken.len() - 1, self.woken_bytes - own_bytes);
                (room.narrowed_to(share.at_least_one()), true)
            }
            Some((id, None)) if self.asleep.contains(id) => return None,
            _ => match self.asleep.len() + self.woken.len() {
                0 => (room_in(window, wire, machine), true),
                ahead => {
                    let window =
                        window.narrowed_to(self.least_window).less(ahead, self.woken_bytes);
                    (room_in(window, wire, machine), false)
                }
            },
        };
        let is_refused = room.is_empty()
            || machine.is_paused(wire)
            || output_is_full(machine) && !(is_ahead && self.has_missed_a_turn(machine));
        (!is_refused).then_some(room)
    }

    /// Queues a publish that was refused, and says whether the first in the queue may now be due.
    /// One that was woken in vain gets its place back.
    #[inline]
    pub(super) fn sleep(&mut self, id: WaitId, need: Need) -> bool {
        if self.asleep.len() + self.woken.len() == 0 {
            self.least_window = Room::UNLIMITED;
        }
        self.least_window = self.least_window.narrowed_to(need.window);
        let was_woken = self.forget_woken(id);
        self.held.remove(id);
        self.asleep.insert(id, need);
        was_woken || self.asleep.first().is_some_and(|(first, _)| first == id)
    }

    #[inline]
    pub(super) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(super) fn hold(&mut self, id: WaitId) {
        self.leave(id);
        self.held.insert(id, ());
    }

    #[inline]
    pub(super) fn leave(&mut self, id: WaitId) {
        if !self.forget_woken(id) {
            self.asleep.remove(id);
            self.held.remove(id);
        }
    }

    /// Wakes as many as there is room for. The answer is true if the output has stopped the next.
    pub(super) fn wake(&mut self, wire: WireChannel, cx: &mut Context) -> bool {
        let Context { machine, waits, .. } = cx;
        if self.woken.is_empty() {
            self.woken_window = Room::UNLIMITED;
        }
        let (used, is_paused) = (unconfirmed(wire, machine), machine.is_paused(wire));
        while let Some((id, &need)) = self.asleep.first() {
            let window = need.window.narrowed_to(self.woken_window).less(used.messages, used.bytes);
            if is_paused || window.less(self.woken.len(), self.woken_bytes).is_empty() {
                break;
            }
            if machine.output_len() + self.woken_bytes >= OUTPUT_HIGH_WATER_BYTES {
                self.stopped_at = Some(machine.totals().taken);
                self.refused_at = self.refused_at.or(self.stopped_at);
                return true;
            }
            self.asleep.wake_first(waits);
            self.woken.insert(id, need.bytes);
            self.woken_bytes += need.bytes;
            self.woken_window = self.woken_window.narrowed_to(need.window);
        }
        false
    }

    pub(super) fn wake_held(&mut self, waits: &mut Waits) {
        self.held.wake_all(waits);
    }

    /// For a channel that is closing, and so will refuse them all.
    pub(super) fn wake_all(&mut self, waits: &mut Waits) {
        self.asleep.wake_all(waits);
        self.held.wake_all(waits);
    }

    #[inline]
    fn forget_woken(&mut self, id: WaitId) -> bool {
        self.woken.remove(&id).inspect(|bytes| self.woken_bytes -= bytes).is_some()
    }

    /// Whether the output has been taken and filled again since the channel found it full. One
    /// message may then go in all the same, or a busy channel could keep the others out for ever.
    fn has_missed_a_turn(&mut self, machine: &Machine) -> bool {
        let taken = machine.totals().taken;
        let has_missed = self.refused_at.is_some_and(|earlier| earlier != taken);
        self.refused_at = (!has_missed).then_some(taken);
        has_missed
    }
}

/// What a window has left beside the channel's unconfirmed messages.
#[inline]
pub(super) fn room_in(window: Room, wire: WireChannel, machine: &Machine) -> Room {
    let used = unconfirmed(wire, machine);
    window.less(used.messages, used.bytes)
}

#[inline]
fn unconfirmed(wire: WireChannel, machine: &Machine) -> Room {
    let (numbers, bytes) = (machine.unconfirmed(wire), machine.unconfirmed_bytes(wire));
    let bytes = bytes.try_into().unwrap_or(usize::MAX);
    Room { messages: (numbers.end - numbers.start) as usize, bytes }
}

#[inline]
pub(super) fn output_is_full(machine: &Machine) -> bool {
    machine.output_len() >= OUTPUT_HIGH_WATER_BYTES
}
