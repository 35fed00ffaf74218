//! Stops work on SIGINT and SIGTERM.
//!
//! Work is stopped by dropping its future, which discards what it had staged. Where the program
//! does not get to that, because it is blocked on a full pipe for example, it exits anyway: at a
//! second signal, or after [`GRACE`]. That is as safe as any crash, and the next run cleans up.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Error, Result};

const GRACE: Duration = Duration::from_secs(5);

/// A request to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
}

/// The signals that have come and not yet stopped anything.
pub struct Signals {
    pending: mpsc::Receiver<Signal>,
    last: Signal,
}

impl Signals {
    /// Takes both signals over from their default action.
    pub fn listen() -> io::Result<Self> {
        let mut interrupts = signal(SignalKind::interrupt())?;
        let mut terminations = signal(SignalKind::terminate())?;
        let (sender, pending) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut last = Signal::Interrupt;
            loop {
                let is_unheeded = || sender.capacity() == 0;
                tokio::select! {
                    _ = interrupts.recv() => last = Signal::Interrupt,
                    _ = terminations.recv() => last = Signal::Terminate,
                    () = tokio::time::sleep(GRACE), if is_unheeded() => if !is_unheeded() {
                        continue;
                    },
                }
                if let Err(mpsc::error::TrySendError::Full(_)) = sender.try_send(last) {
                    std::process::exit(super::exit_code(&Error::Interrupted, last).into());
                }
            }
        });
        let last = Signal::Interrupt;
        Ok(Self { pending, last })
    }

    /// Runs `work` to its end, or fails with [`Error::Interrupted`] at a signal.
    pub async fn or_stop<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            Some(signal) = self.pending.recv() => {
                self.last = signal;
                Err(Error::Interrupted)
            }
            result = work => result,
        }
    }

    /// The signal behind the latest [`Error::Interrupted`].
    pub fn last(&self) -> Signal {
        self.last
    }
}

/// Waits for input on a thread of its own, which a program that is stopping leaves behind.
pub async fn wait_for<T: Send + 'static>(input: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || drop(sender.send(input())));
    receiver.await.map_err(|_| Error::Interrupted)
}
