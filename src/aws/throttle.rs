//! Keeping to one of AWS's rate limits.

use std::{cell::Cell, time::Duration};

use tokio::time::{Instant, sleep};

/// A token bucket, kept as the time at which it will be full again.
pub struct Throttle {
    interval: Duration,
    burst: u32,
    full_at: Cell<Instant>,
}

impl Throttle {
    pub fn new(burst: u32, per_second: u32) -> Self {
        Self { interval: Duration::from_secs(1) / per_second, burst, full_at: Cell::new(Instant::now()) }
    }

    pub async fn wait(&self) {
        let now = Instant::now();
        let full_at = self.full_at.get().max(now) + self.interval;
        let wait = (full_at - now).saturating_sub(self.interval * self.burst);
        self.full_at.set(full_at);
        sleep(wait).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let (throttle, began) = (Throttle::new(50, 5), Instant::now());
        for (calls, seconds) in [(50, 0), (150, 30)] {
            for _ in 0..calls {
                throttle.wait().await;
            }
            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}
