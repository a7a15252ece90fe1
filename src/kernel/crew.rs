//! Shares short tasks between the calling thread and helpers on a rayon pool.
//!
//! Boosting hands out work every few microseconds, less than it takes to wake a thread. So
//! helpers linger between jobs for a bounded time, and the caller works too. It waits only
//! for tasks that a helper has begun, never for a helper that has not arrived.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The longest that any thread spins before it sleeps.
const LINGER: Duration = Duration::from_micros(500);

/// Called with a task's index and the worker's; worker 0 is the caller.
type Task<'a> = dyn Fn(usize, usize) + Sync + 'a;

struct Pool {
    process: u32,
    threads: ThreadPool,
    /// Crews at work in this process. Each has a thread of its own, so each displaces a helper.
    crews: AtomicUsize,
    /// A pool is never freed, as crews may still use it. This link tells leak checkers so.
    replaced: AtomicPtr<Pool>,
}

/// A forked child inherits the pool without its threads, so the pool is tied to a process
/// id. There is no lock here, because a child would inherit that too.
fn pool(helpers: usize) -> Option<&'static Pool> {
    static CURRENT: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    // SAFETY: only leaked pools are stored.
    let current = unsafe { CURRENT.load(Acquire).as_ref() };
    let fits = |pool: &&Pool| pool.process == process && pool.threads.current_num_threads() >= helpers;
    current.filter(fits).or_else(|| {
        let builder = ThreadPoolBuilder::new().num_threads(helpers.next_power_of_two());
        let threads = builder.thread_name(|index| format!("weald-{index}")).build().ok()?;
        let pool = Pool { process, threads, crews: AtomicUsize::new(0), replaced: AtomicPtr::default() };
        let pool: &Pool = Box::leak(Box::new(pool));
        pool.replaced.store(CURRENT.swap(std::ptr::from_ref(pool).cast_mut(), Release), Relaxed);
        Some(pool)
    })
}

struct Job {
    task: *const Task<'static>,
    claimed: Vec<AtomicBool>,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    caller: Thread,
}

// SAFETY: the pointer is to a `Sync` closure, and `work` says when it may be followed.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

impl Job {
    /// Each worker starts at its own share, so the same task meets the same warm cache.
    fn work(&self, worker: usize, workers: usize) {
        let count = self.claimed.len();
        let first = (worker * count).div_ceil(workers);
        for index in (first..count).chain(0..first) {
            if self.claimed[index].load(Relaxed) || self.claimed[index].swap(true, Relaxed) {
                continue;
            }
            // SAFETY: this task is unfinished, so `Crew::run` still borrows the closure.
            let task = unsafe { &*self.task };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| task(index, worker))) {
                *self.panic.lock().expect("never poisoned") = Some(panic);
            }
            if self.unfinished.fetch_sub(1, AcqRel) == 1 && worker != 0 {
                self.caller.unpark();
            }
        }
    }
}

/// Spins until `ready`, or returns false after [`LINGER`].
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        for _ in 0..512 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        thread::yield_now();
    }
    false
}

struct Board {
    pool: &'static Pool,
    /// Rises whenever `job` changes.
    edition: AtomicUsize,
    job: Mutex<Option<Arc<Job>>>,
    awake: Vec<AtomicBool>,
}

impl Board {
    fn post(&self, job: Option<Arc<Job>>) {
        *self.job.lock().expect("never poisoned") = job;
        self.edition.fetch_add(1, SeqCst);
    }

    fn has_core_for(&self, worker: usize) -> bool {
        self.pool.crews.load(Relaxed) + worker <= self.awake.len()
    }

    fn help(&self, worker: usize) {
        loop {
            let edition = self.edition.load(SeqCst);
            let Some(job) = self.job.lock().expect("never poisoned").clone() else { return };
            job.work(worker, self.awake.len());
            let posted = || self.edition.load(SeqCst) != edition;
            if !(self.has_core_for(worker) && spin_until(posted)) {
                self.awake[worker].store(false, SeqCst);
                // A job posted just now may have seen this helper awake and called no other.
                if !(posted() && self.has_core_for(worker)) || self.awake[worker].swap(true, SeqCst) {
                    return;
                }
            }
        }
    }
}

pub struct Crew(Arc<Board>);

impl Crew {
    /// None if the system refuses threads; the caller then works alone.
    pub fn new(workers: usize) -> Option<Self> {
        let pool = pool(workers - 1)?;
        pool.crews.fetch_add(1, Relaxed);
        let awake = (0..workers).map(|_| AtomicBool::new(false)).collect();
        Some(Self(Arc::new(Board { pool, edition: AtomicUsize::new(0), job: Mutex::new(None), awake })))
    }

    /// Runs tasks `0..count`, calling `waiting` now and then while helpers finish theirs.
    pub fn run(&self, count: usize, task: &Task<'_>, waiting: &dyn Fn()) {
        /// Blocks until every task is done, even while a panic unwinds.
        struct Finish<'a>(&'a Job);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.work(0, 1);
                while self.0.unfinished.load(Acquire) > 0 {
                    thread::park();
                }
            }
        }

        let board = &self.0;
        let job = Arc::new(Job {
            // SAFETY: this only erases the lifetime; `Finish` outlasts every use.
            task: unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) },
            claimed: (0..count).map(|_| AtomicBool::new(false)).collect(),
            unfinished: AtomicUsize::new(count),
            panic: Mutex::new(None),
            caller: thread::current(),
        });
        let finish = Finish(&job);
        board.post(Some(job.clone()));
        for (worker, awake) in board.awake.iter().enumerate().take(count).skip(1) {
            if !awake.load(SeqCst) && board.has_core_for(worker) && !awake.swap(true, SeqCst) {
                let board = board.clone();
                self.0.pool.threads.spawn(move || board.help(worker));
            }
        }
        job.work(0, board.awake.len());
        let done = || job.unfinished.load(Acquire) == 0;
        if !spin_until(done) {
            while !done() {
                thread::park_timeout(Duration::from_millis(20));
                waiting();
            }
        }
        drop(finish);
        let panic = job.panic.lock().expect("never poisoned").take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.0.post(None);
        self.0.pool.crews.fetch_sub(1, Relaxed);
    }
}
