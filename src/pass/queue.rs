//! Slow work that goes on beside the looks, so that it never holds one up.

use futures::channel::mpsc;

pub struct Queue<T>(mpsc::UnboundedSender<T>);

impl<T> Queue<T> {
    /// The stream ends once the queue is dropped and empty.
    pub fn open() -> (Self, mpsc::UnboundedReceiver<T>) {
        let (sender, items) = mpsc::unbounded();
        (Self(sender), items)
    }

    pub fn backlog(&self) -> usize {
        self.0.len()
    }

    pub fn add(&self, item: T) {
        // The stream's reader outlives the queue, so this cannot fail.
        let _ = self.0.unbounded_send(item);
    }
}
