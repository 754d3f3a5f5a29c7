//! With `WatchEvents`, a waiter rests until a minion knocks. The bell only ever says "look", so a
//! false or a missed ring costs a look or some time, and nothing else.

use std::{cell::Cell, convert::Infallible, time::Duration};

use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use crate::ports::{Master, Sound};

/// A flood ends, and a salt-api that restarts comes back.
const RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Bell {
    wanted: Notify,
    /// Set once an event has come through, such as that of saltgate's own look. Behind a proxy
    /// that buffers the stream, none does.
    works: Cell<bool>,
    rung: Notify,
}

impl Bell {
    /// Listens from the first rest on. An invocation that never waits opens no stream.
    pub async fn serve(&self, master: &impl Master, is_on: bool) -> Infallible {
        if !is_on {
            return std::future::pending().await;
        }
        self.wanted.notified().await;
        loop {
            let ended = master.listen(|sound| {
                // A key may also have come just before the stream was up.
                if !self.works.replace(true) || sound == Sound::Knock {
                    self.rung.notify_one();
                }
            });
            let cause = ended.await.map_or_else(|failure| failure.message, |()| "it ended".into());
            tracing::info!("polling {} for a while, since its event stream is of no use: {cause}", master.name());
            self.works.set(false);
            self.rung.notify_one();
            sleep(RETRY).await;
        }
    }

    /// Rests until `earliest`, and from then until a ring or `latest` if the bell works.
    pub async fn rest(&self, earliest: Instant, latest: Instant) {
        self.wanted.notify_one();
        sleep_until(earliest).await;
        if self.works.get() {
            let _ = timeout_at(latest, self.rung.notified()).await;
        }
    }
}
