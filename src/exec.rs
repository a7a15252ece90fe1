//! Threads and cancellation for one call.

mod pace;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use crate::kernel::crew::Crew;
use crate::{Error, Result};
pub(crate) use pace::Pace;

const MAX_THREADS: usize = 1024;
const POLL_EVERY_MS: u64 = 50;

/// How many threads a call may use, and when it should give up.
///
/// No result depends on the number of threads.
pub struct Exec<'a> {
    threads: usize,
    crew: OnceLock<Option<Mutex<Crew>>>,
    /// Set by a [`Pace`].
    alone: AtomicBool,
    interrupt: Option<Interrupt<'a>>,
    watched: bool,
    steps: AtomicUsize,
    loss_bits: AtomicU64,
}

/// How far a fit has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Trees or rounds done.
    pub steps: usize,
    /// The latest loss, or NaN.
    pub loss: f64,
}

struct Interrupt<'a> {
    should_stop: &'a (dyn Fn(Progress) -> bool + Sync),
    caller: ThreadId,
    start: Instant,
    next_poll_ms: AtomicU64,
    stopped: AtomicBool,
}

impl Default for Exec<'_> {
    /// Uses the cores that affinity and the cgroup quota allow.
    fn default() -> Self {
        Self::new(thread::available_parallelism().map_or(1, usize::from))
    }
}

impl<'a> Exec<'a> {
    pub fn new(threads: usize) -> Self {
        let threads = threads.clamp(1, MAX_THREADS);
        Self {
            threads,
            crew: OnceLock::new(),
            alone: AtomicBool::new(false),
            interrupt: None,
            watched: false,
            steps: AtomicUsize::new(0),
            loss_bits: AtomicU64::new(f64::NAN.to_bits()),
        }
    }

    /// Asks `should_stop` about twenty times a second, always on the current thread.
    pub fn interruptible(mut self, should_stop: &'a (dyn Fn(Progress) -> bool + Sync)) -> Self {
        self.interrupt = Some(Interrupt {
            should_stop,
            caller: thread::current().id(),
            start: Instant::now(),
            next_poll_ms: AtomicU64::new(POLL_EVERY_MS),
            stopped: AtomicBool::new(false),
        });
        self
    }

    /// Asks learners to work out their loss for [`Progress`] even where they need not.
    pub fn watched(self, watched: bool) -> Self {
        Self { watched, ..self }
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.watched
    }

    pub fn progress(&self) -> Progress {
        Progress { steps: self.steps.load(Relaxed), loss: f64::from_bits(self.loss_bits.load(Relaxed)) }
    }

    pub(crate) fn advance(&self, loss: Option<f64>) {
        self.steps.fetch_add(1, Relaxed);
        self.loss_bits.store(loss.unwrap_or(f64::NAN).to_bits(), Relaxed);
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Whether jobs now stay on the calling thread.
    pub(crate) fn is_alone(&self) -> bool {
        self.threads == 1 || self.alone.load(Relaxed)
    }

    /// Fails once the call has been interrupted. Long loops call it from any thread.
    pub(crate) fn check(&self) -> Result<()> {
        let Some(interrupt) = &self.interrupt else { return Ok(()) };
        if interrupt.stopped.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        let now = interrupt.start.elapsed().as_millis() as u64;
        if now >= interrupt.next_poll_ms.load(Relaxed) && thread::current().id() == interrupt.caller {
            interrupt.next_poll_ms.store(now + POLL_EVERY_MS, Relaxed);
            if (interrupt.should_stop)(self.progress()) {
                interrupt.stopped.store(true, Relaxed);
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Maps items in order, on all threads if `parallel`. `f` also gets its worker's index,
    /// which no two running calls share. A nested call runs on its own thread alone.
    pub(crate) fn map_if<T: Send, R: Send>(
        &self,
        parallel: bool,
        items: impl IntoIterator<Item = T>,
        f: impl Fn(T, usize) -> R + Sync,
    ) -> Vec<R> {
        /// Padding keeps workers off one another's cache lines, and is quicker to allocate than alignment.
        struct Slot<T, R>(Mutex<(Option<T>, Option<R>)>, #[expect(dead_code)] [u64; 12]);

        let items = items.into_iter();
        let worthwhile = parallel && !self.is_alone() && items.size_hint().1.is_none_or(|most| most > 1);
        let crew =
            worthwhile.then(|| self.crew.get_or_init(|| Crew::new(self.threads).map(Mutex::new)).as_ref());
        let Some(mut crew) = crew.flatten().and_then(|crew| crew.try_lock().ok()) else {
            return items.map(|item| f(item, 0)).collect();
        };
        let slots: Vec<_> = items.map(|item| Slot(Mutex::new((Some(item), None)), [0; _])).collect();
        let task = |index: usize, worker| {
            let mut slot = slots[index].0.lock().expect("each slot is locked once");
            slot.1 = slot.0.take().map(|item| f(item, worker));
        };
        crew.run(slots.len(), &task, &|| drop(self.check()));
        let result = |slot: Slot<T, R>| slot.0.into_inner().ok().and_then(|slot| slot.1);
        slots.into_iter().map(|slot| result(slot).expect("every task ran")).collect()
    }

    /// Maps items in order on all threads, and stops early at an error or when interrupted.
    pub(crate) fn try_map<T: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = T>,
        f: impl Fn(T, usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        // Earlier items still run, so the error is the first one at any thread count.
        let first_failed = AtomicUsize::new(usize::MAX);
        let checked = |(index, item), worker| {
            if index > first_failed.load(Relaxed) {
                return Err(Error::Interrupted);
            }
            self.check()
                .and_then(|()| f(item, worker))
                .inspect_err(|_| _ = first_failed.fetch_min(index, Relaxed))
        };
        self.map_if(true, items.into_iter().enumerate(), checked).into_iter().collect()
    }
}

/// Working memory for each worker, made on first use.
pub(crate) struct PerWorker<T>(Vec<Padded<T>>);

#[repr(align(128))]
struct Padded<T>(Mutex<Option<T>>);

impl<T> PerWorker<T> {
    pub fn new(exec: &Exec) -> Self {
        Self((0..exec.threads).map(|_| Padded(Mutex::new(None))).collect())
    }

    pub fn with<R>(&self, worker: usize, make: impl FnOnce() -> T, f: impl FnOnce(&mut T) -> R) -> R {
        let mut slot = self.0[worker].0.lock().expect("a worker panicked");
        f(slot.get_or_insert_with(make))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_through_many_short_jobs() {
        for threads in [1, 2, 5] {
            let exec = Exec::new(threads);
            for count in (0..2000).map(|round| round % 9) {
                let squares = exec.map_if(true, 0..count, |item, _| item * item);
                assert_eq!(squares, (0..count).map(|item| item * item).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn nested_calls_finish() {
        let exec = Exec::new(3);
        let sums = exec.map_if(true, 0..4, |outer, _| {
            exec.map_if(true, 0..3, |inner, _| outer + inner).iter().sum::<i32>()
        });
        assert_eq!(sums, [3, 6, 9, 12]);
    }

    #[test]
    #[should_panic(expected = "task 5")]
    fn a_panic_reaches_the_caller() {
        Exec::new(2).map_if(true, 0..8, |item, _| assert!(item != 5, "task {item}"));
    }

    #[test]
    fn an_interrupt_stops_every_worker() {
        let exec = Exec::new(2).interruptible(&|_| true);
        let endless = |_, _| -> Result<()> {
            loop {
                exec.check()?;
            }
        };
        assert_eq!(exec.try_map(0..4, endless), Err(Error::Interrupted));
    }
}
