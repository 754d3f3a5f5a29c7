//! The time of day, and the invocation's deadline.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

tokio::task_local! {
    static DEADLINE: Instant;
}

/// The time of day, driven by tokio's clock so that the simulation can run it fast.
#[derive(Clone, Copy)]
pub struct Clock {
    start: (Timestamp, Instant),
}

impl Clock {
    pub fn starting_at(now: Timestamp) -> Self {
        Self { start: (now, Instant::now()) }
    }

    pub fn now(&self) -> Timestamp {
        self.start.0 + self.start.1.elapsed()
    }
}

/// Runs `work` so that every call that it makes ends within `time`.
pub async fn with_deadline<T>(time: Duration, work: impl Future<Output = T>) -> T {
    DEADLINE.scope(Instant::now() + time, work).await
}

/// The time until the deadline. The command line has none.
pub fn time_left() -> Option<Duration> {
    DEADLINE.try_with(|deadline| deadline.saturating_duration_since(Instant::now())).ok()
}

/// Gives `call` until `limit` or the deadline, whichever is sooner. The error is the time it got.
pub async fn within<T>(limit: Duration, call: impl Future<Output = T>) -> Result<T, Duration> {
    let limit = time_left().map_or(limit, |left| left.min(limit));
    timeout_at(Instant::now() + limit, call).await.map_err(|_| limit)
}
