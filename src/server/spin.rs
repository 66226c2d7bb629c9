//! Keeping a worker awake between requests that follow each other closely. Waking a thread takes
//! longer than answering from memory, and the client pays for a part of it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// On a crowded core a sleeping thread is served sooner than one that has yielded. So after losing
/// the core for some time, a worker does not spin for this many times as long.
const REST: u32 = 20;

pub struct Spinner {
    window: Duration,
    last_answer: Cell<Instant>,
    is_busy: Notify,
}

impl Spinner {
    /// Must be called in a `LocalSet`, and runs until that ends.
    pub fn start(window: Duration) -> Rc<Self> {
        let last_answer = Instant::now().into();
        let spinner = Rc::new(Self { window, last_answer, is_busy: Notify::new() });
        tokio::task::spawn_local(spinner.clone().run());
        spinner
    }

    /// A single answer starts no spin, so a light load costs nothing.
    pub fn note_answer(&self) {
        let now = Instant::now();
        if now - self.last_answer.replace(now) < self.window {
            self.is_busy.notify_one();
        }
    }

    async fn run(self: Rc<Self>) {
        loop {
            self.is_busy.notified().await;
            while self.last_answer.get().elapsed() < self.window {
                // Any other thread that wants this core comes first.
                let offered = Instant::now();
                std::thread::yield_now();
                let lost = offered.elapsed();
                if lost > self.window {
                    tokio::time::sleep(lost * REST).await;
                }
                tokio::task::yield_now().await;
            }
        }
    }
}
