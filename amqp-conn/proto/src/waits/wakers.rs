use std::task::Waker;

/// The wakers that the session has finished with. Waking or dropping one may run the user's code.
#[derive(Debug, Default)]
pub(crate) struct Wakers {
    pub(crate) to_wake: Vec<Waker>,
    pub(crate) to_drop: Vec<Waker>,
}

impl Wakers {
    #[inline]
    pub(crate) fn wake(&mut self, waker: Option<Waker>) {
        self.to_wake.extend(waker);
    }

    #[inline]
    pub(crate) fn discard(&mut self, waker: Option<Waker>) {
        self.to_drop.extend(waker);
    }

    /// Stores a waker in its slot, in place of any other.
    #[inline]
    pub(crate) fn register(&mut self, slot: &mut Option<Waker>, waker: &Waker) {
        if !slot.as_ref().is_some_and(|stored| stored.will_wake(waker)) {
            self.discard(slot.replace(waker.clone()));
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.to_wake.is_empty() && self.to_drop.is_empty()
    }

    #[inline]
    pub(crate) fn append(&mut self, other: &mut Self) {
        self.to_wake.append(&mut other.to_wake);
        self.to_drop.append(&mut other.to_drop);
    }
}
