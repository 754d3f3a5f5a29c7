//! Letting a batch fail item by item.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Display,
    time::Duration,
};

use tokio::time::Instant;

use super::Effect;
use crate::model::{Failure, some_of};

/// Finding one bad key among 250 takes 16 more writes. Past these limits, the master is at fault.
const MOST_WRITES: usize = 20;
const LONGEST: Duration = Duration::from_secs(60);

/// Salt 3008 gives up at the first key that it cannot move, and would do so in every sweep. So the items that an
/// aborted write left undone are sent again in halves, until the bad ones stand alone.
pub async fn item_by_item<T: Clone>(items: &[T], write: impl AsyncFn(&[T]) -> Vec<Effect>) -> Vec<Effect> {
    let (mut effects, mut parts, began) = (write(items).await, VecDeque::new(), Instant::now());
    let mut sent = Vec::from_iter(0..items.len());
    for _ in 0..MOST_WRITES {
        sent.retain(|n| matches!(effects[*n], Effect::Aborted(_)));
        if sent.len() > 1 {
            parts.extend(sent.chunks(sent.len().div_ceil(2)).map(<[usize]>::to_vec));
        }
        let Some(part) = parts.pop_front().filter(|_| began.elapsed() < LONGEST) else { break };
        let again = write(&Vec::from_iter(part.iter().map(|n| items[*n].clone()))).await;
        part.iter().zip(again).for_each(|(n, effect)| effects[*n] = effect);
        sent = part;
    }
    let give_up = |effect| if let Effect::Aborted(failure) = effect { Effect::Failed(failure) } else { effect };
    effects.into_iter().map(give_up).collect()
}

/// One failure for each cause, as in "`what` for a, b: the cause". It is for writes that have no decision to name them.
pub fn by_cause(what: &str, failures: Vec<(impl Display, Failure)>) -> Vec<Failure> {
    let mut causes = BTreeMap::new();
    for (name, failure) in failures {
        causes.entry(failure.message.clone()).or_insert((Vec::new(), failure)).0.push(name);
    }
    let name_them = |(names, failure): (Vec<_>, Failure)| Failure {
        message: format!("{what} for {}: {failure}", some_of(names)),
        ..failure
    };
    causes.into_values().map(name_them).collect()
}
