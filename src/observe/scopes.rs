//! Calling many scopes at once, so that one which hangs costs only itself.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::{StreamExt, stream};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

use crate::{clock::Clock, model::Scope};

/// The regions share these calls, each of which may hold a large reply and a connection.
const AT_ONCE: usize = 48;
/// However many regions there are, a few accounts that hang do not fill one's share.
const AT_LEAST: usize = 4;
/// A call that takes this long makes room for another, until its region has this many shares under way.
const OVERDUE: (Duration, usize) = (Duration::from_secs(2), 4);
/// How long all the calls may take together.
const LIMIT: Duration = Duration::from_secs(180);
/// How long `Timeout::Short` waits for a next answer.
const SHORT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Full,
    /// Keys are waiting, so the scopes that are left count as failed once no answer has come for a while.
    Short,
}

/// Gives an answer for each question, in order. `None` is one that was not waited for.
pub async fn ask_each<Q, T>(
    questions: &[(&Scope, Q)],
    wait: Timeout,
    clock: Clock,
    ask: impl AsyncFn(&Scope, &Q) -> T,
) -> Vec<Option<T>> {
    let mut regions = BTreeMap::<_, Vec<_>>::new();
    questions.iter().enumerate().for_each(|(n, (scope, _))| regions.entry(&scope.region).or_default().push(n));
    let share = (AT_ONCE / regions.len().max(1)).max(AT_LEAST);
    let regions = Vec::from_iter(regions.into_values().map(|ns| (ns, Semaphore::new(share))));
    let ask = async |n: usize, slots: &Semaphore| {
        let (slot, mut call) = (slots.acquire().await, pin!(ask(questions[n].0, &questions[n].1)));
        let answer = timeout(OVERDUE.0, &mut call).await;
        drop(slot);
        (n, if let Ok(answer) = answer { answer } else { call.await })
    };
    let mut arriving = stream::select_all(
        (regions.iter())
            .map(|(ns, slots)| stream::iter(ns).map(|n| ask(*n, slots)).buffer_unordered(share * OVERDUE.1)),
    );

    let mut answers = Vec::from_iter(questions.iter().map(|_| None));
    let end = Instant::now() + LIMIT.min(clock.time_left());
    let limit = || if wait == Timeout::Short { end.min(Instant::now() + SHORT) } else { end };
    for done in 0..questions.len() {
        tracing::debug!("Waiting for EC2 ({done} of {})", questions.len());
        let Ok(Some((n, answer))) = timeout_at(limit(), arriving.next()).await else { break };
        answers[n] = Some(answer);
    }
    answers
}
