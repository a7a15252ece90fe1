//! Shares short tasks between the calling thread and helpers on a rayon pool.
//!
//! Boosting hands out work every few microseconds, less than it takes to wake a thread. So
//! helpers linger between jobs for a bounded time, and the caller works too. It waits only
//! for tasks that a helper has begun, never for a helper that has not arrived.
//!
//! A cache line can take 300 ns to pass between distant cores. So each helper has a line of its
//! own, through which it gets a job and its first task, and says that it is done.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, fence};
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

#[repr(align(128))]
struct Job<'a> {
    task: &'a Task<'a>,
    count: usize,
    workers: usize,
    /// Empty if there is only each worker's first task.
    claimed: Vec<AtomicBool>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    fn new(task: &'a Task<'a>, count: usize, workers: usize) -> Self {
        let claimed = (0..if count > workers { count } else { 0 }).map(|_| AtomicBool::new(false)).collect();
        let job = Self { task, count, workers, claimed, panic: Mutex::new(None) };
        let firsts = (0..workers).filter_map(|worker| job.claimed.get(job.first(worker)));
        firsts.for_each(|first| first.store(true, Relaxed));
        job
    }

    /// Each worker starts at its own share, so the same task meets the same warm cache.
    fn first(&self, worker: usize) -> usize {
        (worker * self.count).div_ceil(self.workers)
    }

    fn run(&self, index: usize, worker: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (self.task)(index, worker))) {
            *self.panic.lock().expect("never poisoned") = Some(panic);
        }
    }

    fn work(&self, worker: usize) {
        let (first, count) = (self.first(worker), self.claimed.len());
        self.run(first, worker);
        for index in (first..count).chain(0..first.min(count)) {
            if !self.claimed[index].load(Relaxed) && !self.claimed[index].swap(true, Relaxed) {
                self.run(index, worker);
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

/// Only the caller moves a seat on from here.
const EMPTY: u8 = 0;
/// The helper may take the job, or the caller take it back.
const OFFERED: u8 = 1;
const TAKEN: u8 = 2;
/// Taken, and the caller sleeps until it is done.
const AWAITED: u8 = 3;
const CLOSED: u8 = 4;

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    job: AtomicPtr<Job<'static>>,
}

impl Seat {
    fn moves(&self, from: u8, to: u8) -> bool {
        self.state.load(Relaxed) == from && self.state.compare_exchange(from, to, SeqCst, Relaxed).is_ok()
    }
}

/// Its lists are by worker, and the caller's entries are not used.
struct Board {
    pool: &'static Pool,
    seats: Vec<Seat>,
    awake: Vec<AtomicBool>,
    sleeping_caller: Mutex<Option<Thread>>,
}

impl Board {
    /// How many workers have a core, the caller included.
    fn workers(&self) -> usize {
        (self.seats.len() + 1).saturating_sub(self.pool.crews.load(Relaxed)).max(1)
    }

    fn help(&self, worker: usize) {
        let seat = &self.seats[worker];
        loop {
            if seat.moves(OFFERED, TAKEN) {
                // SAFETY: `Finish` keeps the job alive until the seat is empty.
                unsafe { &*seat.job.load(Relaxed) }.work(worker);
                if seat.state.swap(EMPTY, Release) == AWAITED {
                    self.sleeping_caller.lock().expect("never poisoned").iter().for_each(Thread::unpark);
                }
            }
            if !(worker < self.workers() && spin_until(|| seat.state.load(Relaxed) != EMPTY)) {
                self.awake[worker].store(false, SeqCst);
                // A job offered just now may have seen this helper awake and called no other.
                if seat.state.load(SeqCst) != OFFERED || self.awake[worker].swap(true, SeqCst) {
                    return;
                }
            } else if seat.state.load(Relaxed) == CLOSED {
                return;
            }
        }
    }
}

/// Sees every helper's first task done and every seat empty, even while a panic unwinds.
struct Finish<'a>(&'a Board, &'a Job<'a>);

impl Finish<'_> {
    fn wait(&self, waiting: &dyn Fn()) {
        let Self(board, job) = self;
        let seats = &board.seats[1..job.workers];
        for (worker, _) in (1..).zip(seats).filter(|(_, seat)| seat.moves(OFFERED, EMPTY)) {
            job.run(job.first(worker), 0);
        }
        let done = || seats.iter().all(|seat| seat.state.load(Acquire) == EMPTY);
        if !done() && !spin_until(done) {
            *board.sleeping_caller.lock().expect("never poisoned") = Some(thread::current());
            seats.iter().for_each(|seat| _ = seat.moves(TAKEN, AWAITED));
            while !done() {
                thread::park_timeout(Duration::from_millis(20));
                waiting();
            }
        }
    }
}

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.wait(&|| {});
    }
}

pub struct Crew(Arc<Board>);

impl Crew {
    /// None if the system refuses threads; the caller then works alone.
    pub fn new(workers: usize) -> Option<Self> {
        let pool = pool(workers - 1)?;
        pool.crews.fetch_add(1, Relaxed);
        let (seats, awake) = (0..workers).map(|_| <(Seat, AtomicBool)>::default()).unzip();
        Some(Self(Arc::new(Board { pool, seats, awake, sleeping_caller: Mutex::new(None) })))
    }

    /// Runs tasks `0..count`, calling `waiting` now and then while helpers finish theirs.
    pub fn run(&mut self, count: usize, task: &Task<'_>, waiting: &dyn Fn()) {
        if count == 0 {
            return;
        }
        let board = &self.0;
        let job = Job::new(task, count, board.workers().min(count));
        let finish = Finish(board, &job);
        for seat in &board.seats[1..job.workers] {
            seat.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
            seat.state.store(OFFERED, Release);
        }
        fence(SeqCst);
        for (worker, awake) in board.awake.iter().enumerate().take(job.workers).skip(1) {
            if !awake.load(SeqCst) && !awake.swap(true, SeqCst) {
                let board = board.clone();
                self.0.pool.threads.spawn(move || board.help(worker));
            }
        }
        job.work(0);
        finish.wait(waiting);
        drop(finish);
        if let Some(panic) = job.panic.into_inner().expect("never poisoned") {
            resume_unwind(panic);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.0.seats.iter().for_each(|seat| seat.state.store(CLOSED, Relaxed));
        self.0.pool.crews.fetch_sub(1, Relaxed);
    }
}
