//! Work that goes on beside the passes, and ends with the invocation.

use futures::{
    FutureExt, StreamExt,
    channel::mpsc,
    future::{LocalBoxFuture, RemoteHandle},
};

/// Unlike a task of tokio's, this work may borrow, and cannot go on into the next invocation.
#[derive(Clone)]
pub struct Background<'a>(mpsc::UnboundedSender<LocalBoxFuture<'a, ()>>);

impl<'a> Background<'a> {
    /// The future does the work, and ends once nothing is left and nothing more can come.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let (sender, work) = mpsc::unbounded();
        (Self(sender), work.for_each_concurrent(None, |work| work))
    }

    /// Dropping the handle ends the work.
    pub fn start<T: 'static>(&self, work: impl Future<Output = T> + 'a) -> RemoteHandle<T> {
        let (work, handle) = work.remote_handle();
        // The receiver outlives every sender, so this cannot fail.
        let _ = self.0.unbounded_send(work.boxed_local());
        handle
    }
}
