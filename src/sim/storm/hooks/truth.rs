//! What was truly the case in a storm with hooks, and when.

use std::cell::RefCell;

use jiff::Timestamp;

use crate::clock::Clock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plight {
    /// From a true Spot warning until EC2 takes the instance.
    Interrupted,
    /// The instance does not run.
    Down,
    /// Some master has not accepted the key that its minion has now.
    Keyless,
    /// Its key is pending and proven, or its instance is dead and its key is still accepted.
    KeyIsDue,
    /// Something of its own may keep its hook open.
    Troubled,
    /// Its job record cannot be written.
    Unwritable,
    /// Auto Scaling hangs, or is slow. This holds for every instance.
    SlowScaling,
}

#[derive(Clone, Debug)]
pub struct Spell {
    pub id: String,
    pub plight: Plight,
    pub from: Timestamp,
    /// `Timestamp::MAX` if it never ended.
    pub until: Timestamp,
}

pub struct Truth {
    clock: Clock,
    spells: RefCell<Vec<Spell>>,
}

impl Truth {
    pub fn new(clock: Clock) -> Self {
        Self { clock, spells: RefCell::default() }
    }

    pub fn begin(&self, id: &str, plight: Plight) {
        self.spells.borrow_mut().push(Spell { id: id.into(), plight, from: self.clock.now(), until: Timestamp::MAX });
    }

    pub fn end(&self, id: &str, plight: Plight) {
        let mut spells = self.spells.borrow_mut();
        let own = spells.iter_mut().filter(|spell| spell.id == id && spell.plight == plight);
        own.for_each(|spell| spell.until = spell.until.min(self.clock.now()));
    }

    pub fn spells(&self) -> Vec<Spell> {
        self.spells.borrow().clone()
    }
}
