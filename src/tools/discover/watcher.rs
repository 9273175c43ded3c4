//! Progress reporting and cancellation for a running search.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::backend::Cycles;

/// The interval at which `stop` is polled during a proof. No result depends on it.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A search's cancellation flag and progress callback. The default reports nothing and never stops.
pub struct Watcher {
    /// When set, the search returns its best sequence so far. A running proof is abandoned, and
    /// finishes on its own thread.
    pub stop: Arc<AtomicBool>,
    /// Called between rounds.
    pub progress: Box<dyn Fn(Progress<'_>) + Sync>,
}

/// The progress of the search for one expression.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The expression and its contract.
    pub shape: &'a str,
    /// The work so far, in the budget's units.
    pub work: u64,
    /// The cycles of the best proved sequence.
    pub best: Option<Cycles>,
}

impl Default for Watcher {
    fn default() -> Watcher {
        Watcher {
            stop: Arc::default(),
            progress: Box::new(|_| {}),
        }
    }
}

impl Watcher {
    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Runs `task`, which cannot be interrupted, on a new thread and waits for its result. Returns
    /// `None` as soon as `stop` is set.
    pub(super) fn run_unless_stopped<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || drop(sender.send(task())));
        while !self.is_stopped() {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                ended => return ended.ok(),
            }
        }
        None
    }
}
