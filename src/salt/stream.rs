//! salt-api's event stream, as a doorbell. It carries every job's data, so each chunk is scanned
//! for one tag and dropped: nothing of it is parsed, kept or logged.

use super::SaltApi;
use crate::{
    model::*,
    ports::{Sound, Vault},
};

/// The master sends this whenever a minion asks to join. An event's data is one line of JSON, so
/// it cannot hold a line break.
const KNOCK: &[u8] = b"\ntag: salt/auth\n";
/// How much of that any event has.
const ANY_TAG: usize = b"\ntag: ".len();

/// How many bytes of `KNOCK` the stream has just shown.
#[derive(Default)]
struct Scanner(usize);

impl Scanner {
    /// The most telling sound in a chunk.
    fn scan(&mut self, chunk: &[u8]) -> Option<Sound> {
        let mut sound = None;
        for byte in chunk {
            self.0 = if KNOCK[self.0] == *byte { self.0 + 1 } else { usize::from(*byte == b'\n') };
            if self.0 == ANY_TAG {
                sound = sound.or(Some(Sound::Other));
            } else if self.0 == KNOCK.len() {
                (self.0, sound) = (1, Some(Sound::Knock));
            }
        }
        sound
    }
}

impl<V: Vault> SaltApi<V> {
    pub(super) async fn stream(&self, hear: impl Fn(Sound)) -> Fallible<()> {
        let mut response = self.session().await?.get("events").await?;
        if !response.status().is_success() {
            return Err(Fault::SaltForbidden.because(format!("/events answered {}", response.status())));
        }
        let mut scanner = Scanner::default();
        while let Ok(Some(chunk)) = response.chunk().await {
            scanner.scan(&chunk).into_iter().for_each(&hear);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_knock_is_heard_wherever_the_chunks_are_cut() {
        let stream = b"retry: 400\ntag: salt/job/1/ret\ndata: {}\n\ntag: salt/auth\ndata: {}\n\n";
        for size in 1..=stream.len() {
            let mut scanner = Scanner::default();
            let knocks = stream.chunks(size).filter(|chunk| scanner.scan(chunk) == Some(Sound::Knock));
            assert_eq!(knocks.count(), 1, "chunks of {size}");
        }
    }

    #[test]
    fn nothing_else_is_a_knock() {
        assert_eq!(Scanner::default().scan(b"retry: 400\n"), None);
        let others = b"retry: 400\ntag: salt/auth/creds\ndata: {\"text\": \"\\ntag: salt/auth\\n\"}\n\n";
        assert_eq!(Scanner::default().scan(others), Some(Sound::Other));
    }
}
