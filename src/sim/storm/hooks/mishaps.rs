//! What goes wrong for one instance during one wait.

use super::{Faults, Storm, truth::Plight};
use crate::{
    model::*,
    sim::{
        fixtures::*,
        jobs::{Behaviour, Records},
        world::{World, pause},
    },
};

/// The slowest states, in seconds.
const SLOWEST: u64 = 150;
const JUNK_TAGS: [(&str, &str); 3] = [
    (FINGERPRINT_TAG, "d4:1d:8c:d9:8f:00:b2:04:e9:80:09:98:ec:f8:42:7e"),
    (EXPIRES_TAG, "next Friday"),
    (RECEIPT_TAG, "v2 copied by hand"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    StatesFail,
    StatesMissed,
    ProbesLate,
    /// It hears nothing for a while, from the start of the wait or from a little later.
    Silent,
    /// It answers no probe during states that take over a minute.
    Busy,
    RecordUnreadable,
    RecordMisspelt,
    RecordUnwritable,
    ResultUnreadable,
    FactsMisspelt,
    JunkTag,
    StrangerDenied,
}

use Mishap::*;

const OF_MINIONS: [Mishap; 6] = [StatesFail, StatesMissed, ProbesLate, Silent, Silent, Busy];
const BAD_THINGS: [Mishap; 7] =
    [RecordUnreadable, RecordMisspelt, RecordUnwritable, ResultUnreadable, FactsMisspelt, JunkTag, StrangerDenied];

impl Storm<'_> {
    /// A wait has one at most. Two together can leave saltgate no way to know that a drain is running.
    pub(super) fn draw_mishap(&self, id: &str) -> Option<Mishap> {
        let bad_things = if self.faults == Faults::LostEvents { &[][..] } else { &BAD_THINGS };
        let mishap = Some(self.pick(&[&OF_MINIONS, bad_things].concat())).filter(|_| !self.one_in(4));
        let takes = match mishap {
            Some(Busy) => 80 + self.below(30),
            _ => self.below(if self.one_in(8) { SLOWEST } else { 15 }),
        };
        self.world.minions.set(id, |minion| {
            *minion = Behaviour {
                is_offline: minion.is_offline,
                takes: takes as i64,
                runs_to_fail: (mishap == Some(StatesFail)).into(),
                jobs_to_miss: (mishap == Some(StatesMissed)).into(),
                is_single_process: mishap == Some(Busy),
                answers_after: if mishap == Some(ProbesLate) { 8 } else { 0 },
                spoils_results: mishap == Some(ResultUnreadable),
            }
        });
        mishap
    }

    /// Inflicts the mishap for as long as `wait` lasts. Damaged files and denied keys stay for saltgate to deal with.
    pub(super) async fn suffer(&self, id: &str, mishap: Option<Mishap>, wait: impl Future<Output = ()>) {
        let (world, (tag, junk)) = (self.world, self.pick(&JUNK_TAGS));
        let (state, mut sound_tag) = (world.cloud.groups.state(id), None);
        // Among the masters' mishaps is an operator who rejects a key.
        if world.masters.iter().any(|master| master.store().state(id) == Some(KeyState::Rejected)) {
            self.truth.begin(id, Plight::Keyless);
        }
        let inflict = async {
            // Before its key is accepted, a junk tag or a stranger rightly keeps that key out.
            while matches!(mishap, Some(JunkTag | StrangerDenied | Silent)) && !self.has_joined(id) {
                pause(1).await;
            }
            match mishap {
                Some(Silent) => {
                    pause(if self.one_in(2) { 0 } else { self.below(20) }).await;
                    self.truth.begin(id, Plight::Troubled);
                    world.minions.set(id, |minion| minion.is_offline = true);
                    pause(self.below(150)).await;
                    self.reconnect(id);
                }
                Some(mishap @ (RecordUnreadable | RecordMisspelt)) => {
                    pause(2 + self.below(15)).await;
                    let wrong_id = (mishap == RecordMisspelt).then(|| self.pick(&[OTHER, &nth_id(0)]).parse().unwrap());
                    set_records(world, |records| records.damage(&id.parse().unwrap(), wrong_id.clone()));
                }
                Some(RecordUnwritable) => self.block_record(id),
                Some(FactsMisspelt) => world.master.edit(|store| {
                    store.facts.get_mut(id).into_iter().for_each(|facts| facts.1.instance_id = OTHER.parse().unwrap())
                }),
                Some(JunkTag) => {
                    sound_tag = Some(world.cloud.tag_of(id, tag));
                    world.cloud.tag(id, tag, Some(junk));
                }
                Some(StrangerDenied) => world.master.edit(|store| store.submit(id, key_of("stranger"))),
                Some(StatesFail | ResultUnreadable) if state == "Pending:Wait" => {
                    self.truth.begin(id, Plight::Troubled)
                }
                // A Spot warning does not stay to see whether its states arrive.
                Some(StatesMissed) if !state.ends_with(":Wait") => self.truth.begin(id, Plight::Troubled),
                _ => {}
            }
            std::future::pending::<()>().await
        };
        tokio::select! {
            biased;
            () = inflict => {}
            () = wait => {}
        }
        if let Some(sound) = sound_tag {
            world.cloud.tag(id, tag, sound.as_deref());
        }
        set_records(world, |records| records.unwritable.retain(|name| name != id));
        [Plight::Troubled, Plight::Unwritable].into_iter().for_each(|plight| self.truth.end(id, plight));
        self.reconnect(id);
    }

    pub(super) fn block_record(&self, id: &str) {
        [Plight::Troubled, Plight::Unwritable].into_iter().for_each(|plight| self.truth.begin(id, plight));
        set_records(self.world, |records| records.unwritable.push(id.into()));
    }
}

fn set_records(world: &World, change: impl Fn(&mut Records)) {
    world.masters.iter().for_each(|master| master.set_records(&change));
}
