//! Keeps short jobs on one thread while the cores are too far apart for sharing to pay.
//!
//! A virtual machine's cores are moved about, and handing over a job can take five times as long
//! from one moment to the next.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Exec;

/// A step is worth sharing if it takes this many handovers, since its data must cross too.
const HANDOVERS: u32 = 13;
/// A helper that takes longer to arrive is asleep.
const PATIENCE: Duration = Duration::from_micros(5);
const TIME_EVERY: Duration = Duration::from_millis(4);

/// For a run of like steps. Dropping it brings the threads back.
pub struct Pace<'a> {
    exec: &'a Exec<'a>,
    /// The longest handover that pays.
    limit: Duration,
    next: Instant,
    missed: bool,
}

impl<'a> Pace<'a> {
    /// `step` is about how long each takes on one thread.
    pub fn new(exec: &'a Exec<'a>, step: Duration) -> Self {
        Self { exec, limit: step / HANDOVERS, next: Instant::now(), missed: false }
    }

    /// Decides anew, if it is time to.
    pub fn review(&mut self) {
        if self.exec.threads == 1 || self.limit > PATIENCE || Instant::now() < self.next {
            return;
        }
        let was_alone = self.exec.alone.swap(false, Relaxed);
        let handover = self.handover().and_then(|first| Some(self.handover()?.min(first)));
        let alone = match handover {
            Some(handover) => {
                self.next = Instant::now() + TIME_EVERY;
                handover > self.limit
            }
            // This has woken it. If it sleeps again before the next review, only work keeps it awake.
            None => was_alone && !self.missed,
        };
        self.missed = handover.is_none();
        self.exec.alone.store(alone, Relaxed);
    }

    /// How long an empty job takes, if a helper arrives for it.
    fn handover(&self) -> Option<Duration> {
        let (start, arrived) = (Instant::now(), AtomicBool::new(false));
        let workers = self.exec.map_if(true, [false, true], |is_helper, worker| {
            if is_helper {
                arrived.store(true, Relaxed);
            }
            while !arrived.load(Relaxed) && start.elapsed() < PATIENCE {
                std::hint::spin_loop();
            }
            worker
        });
        (workers[1] != 0).then(|| start.elapsed())
    }
}

impl Drop for Pace<'_> {
    fn drop(&mut self) {
        self.exec.alone.store(false, Relaxed);
    }
}
