//! The threads that all sessions share.
//!
//! - The caller works too, and never waits for a worker that has not joined the job: it takes that
//!   worker's tasks. So a sleeping worker costs no time.
//! - Each thread starts on its own range of tasks, so that from layer to layer it meets the rows
//!   that it wrote.
//! - Each thread has scratch of its own, which stays in its cache. In the arena it would move from
//!   step to step, onto lines that another core has last written.
//! - A caller that finds the pool busy computes alone.
//! - A panic in a task, on whichever thread, reaches the caller once all threads have left the job.
//!   The pool stays usable.
//! - A forked process makes a pool of its own. The one it inherits has no workers, and may be busy
//!   for ever.

use std::any::Any;
use std::cell::UnsafeCell;
use std::hint::spin_loop;
use std::num::NonZeroUsize;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Barrier, LazyLock, Mutex, PoisonError, TryLockError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nncc_core::ALIGN;

/// How long a worker waits for the next step before it sleeps.
const PATIENCE: Duration = Duration::from_micros(300);

/// This bit of the state is set while workers may enter a job. The bits below it count the workers
/// that are inside.
const OPEN: u64 = 1 << 20;

/// The bits from this one up count jobs, so that no worker enters one twice.
const JOB: u64 = 2 * OPEN;

/// How often a worker looks for a job between two looks at the clock.
const POLLS: usize = 256;

/// How often a caller spins for the workers before it offers them its core.
const SPINS: u64 = 1024;

/// Added to a seat's tasks, these take one from the front and from the back.
const FIRST_TASK: u64 = 1;
const LAST_TASK: u64 = (1u64 << 32).wrapping_neg();

/// The size of each thread's scratch. Only what is touched takes memory.
pub(crate) const SCRATCH_BYTES: usize = 2 << 20;

/// Computes the task of this number. A caller that is alone has no [`Worker`].
type Work<'a> = dyn Fn(Option<Worker>, usize) + Sync + 'a;

/// A thread inside a job.
#[derive(Clone, Copy)]
pub(crate) struct Worker {
    pub(crate) number: usize,
    /// [`SCRATCH_BYTES`] of initialised, aligned memory that no other thread uses.
    pub(crate) scratch: *mut u8,
}

/// Null until it is first needed. No pool is ever freed.
static POOL: AtomicPtr<Pool> = AtomicPtr::new(null_mut());

fn pool() -> &'static Pool {
    // SAFETY: it is null or has been leaked.
    unsafe { POOL.load(Acquire).as_ref() }.unwrap_or_else(first_pool)
}

/// Takes no lock, since a fork could leave it held. Of two callers that race, one wastes an empty
/// pool.
#[cold]
fn first_pool() -> &'static Pool {
    #[cfg(unix)]
    {
        unsafe extern "C" {
            safe fn pthread_atfork(
                before: Hook,
                in_parent: Hook,
                in_child: Hook,
            ) -> std::ffi::c_int;
        }
        type Hook = Option<extern "C" fn()>;
        extern "C" fn forget() {
            POOL.store(null_mut(), Relaxed);
        }
        pthread_atfork(None, None, Some(forget));
    }
    let new = Box::leak(Box::new(Pool {
        state: Line(AtomicU64::new(0)),
        job: UnsafeCell::new(Job {
            work: &|_, _| (),
            threads: 0,
        }),
        seats: (0..cores().get()).map(|_| Line(Seat::default())).collect(),
        workers: Line(Mutex::new(Vec::new())),
        has_panicked: AtomicBool::new(false),
        panic: Mutex::new(None),
    }));
    let _ = POOL.compare_exchange(null_mut(), new, Release, Relaxed);
    pool()
}

pub(crate) fn cores() -> NonZeroUsize {
    static CORES: LazyLock<NonZeroUsize> =
        LazyLock::new(|| thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));
    *CORES
}

/// Calls `work` once for each task, on threads that are numbered from 0 to below `threads`.
pub(crate) fn run(threads: usize, tasks: usize, work: &Work<'_>) {
    let pool = pool();
    let mut workers = match pool.workers.0.try_lock() {
        Ok(workers) => workers,
        // The list of threads is whole, whatever its last holder was doing.
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => return (0..tasks).for_each(|task| work(None, task)),
    };
    while workers.len() + 1 < threads {
        let seat = workers.len() + 1;
        // A thread allocates as it starts, which must not fall into a later run.
        let started = Arc::new(Barrier::new(2));
        let arrival = started.clone();
        let spawned = thread::Builder::new()
            .name(format!("neurun-{seat}"))
            .spawn(move || {
                arrival.wait();
                pool.serve(seat)
            });
        let Ok(worker) = spawned else { break };
        started.wait();
        workers.push(worker.thread().clone());
    }
    for (n, seat) in pool.seats[..threads].iter().enumerate() {
        if seat.0.scratch.load(Relaxed).is_null() {
            let scratch = vec![0; SCRATCH_BYTES + ALIGN].leak().as_mut_ptr();
            seat.0.scratch.store(
                scratch.map_addr(|address| address.next_multiple_of(ALIGN)),
                Relaxed,
            );
        }
        let edge = |n: usize| (tasks * n / threads) as u64;
        seat.0.tasks.store(edge(n) | edge(n + 1) << 32, Relaxed);
    }
    // SAFETY: no job is open, so no worker reads this. `Closing` ends the job before `work` can
    // die.
    unsafe {
        *pool.job.get() = Job {
            work: std::mem::transmute::<&Work<'_>, &Work<'static>>(work),
            threads,
        }
    };
    pool.state.0.fetch_add(JOB + OPEN, SeqCst);
    let closing = Closing(&pool.state.0);
    for (worker, seat) in workers.iter().zip(&pool.seats[1..threads]) {
        if seat.0.asleep.load(SeqCst) && seat.0.asleep.swap(false, SeqCst) {
            worker.unpark();
        }
    }
    pool.work_on(0, threads, work);
    drop(closing);
    if pool.has_panicked.load(Relaxed) {
        pool.has_panicked.store(false, Relaxed);
        let payload = pool
            .panic
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        drop(workers);
        panic::resume_unwind(payload.expect("it was stored before the flag was set"));
    }
}

struct Pool {
    state: Line<AtomicU64>,
    job: UnsafeCell<Job>,
    seats: Vec<Line<Seat>>,
    /// Whoever holds the lock is the caller.
    workers: Line<Mutex<Vec<Thread>>>,
    /// Spares a job without a panic the lock below.
    has_panicked: AtomicBool,
    /// The first panic of the present job.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the job is written only by the caller while it is closed, and read only by workers inside
// it.
unsafe impl Sync for Pool {}

#[derive(Clone, Copy)]
struct Job {
    work: &'static Work<'static>,
    threads: usize,
}

#[derive(Default)]
struct Seat {
    /// The next task in the low half, and the end in the high half.
    tasks: AtomicU64,
    asleep: AtomicBool,
    /// Allocated on first use, and never freed.
    scratch: AtomicPtr<u8>,
}

/// Keeps a value on cache lines of its own.
#[repr(align(128))]
struct Line<T>(T);

impl Pool {
    fn serve(&self, seat: usize) {
        let mut last = 0;
        let mut idle_since = Instant::now();
        let is_new = |state: u64, last: u64| state & OPEN != 0 && state / JOB != last;
        loop {
            for _ in 0..POLLS {
                let enter = |state| is_new(state, last).then_some(state + 1);
                let Ok(state) = self.state.0.try_update(Acquire, Relaxed, enter) else {
                    spin_loop();
                    continue;
                };
                // SAFETY: this worker is inside the job, so the caller waits for it.
                let Job { work, threads } = unsafe { *self.job.get() };
                if seat < threads {
                    self.work_on(seat, threads, work);
                }
                self.state.0.fetch_sub(1, Release);
                last = state / JOB;
                if seat < threads {
                    idle_since = Instant::now();
                }
            }
            if idle_since.elapsed() < PATIENCE {
                thread::yield_now();
                continue;
            }
            let asleep = &self.seats[seat].0.asleep;
            asleep.store(true, SeqCst);
            if !is_new(self.state.0.load(SeqCst), last) {
                thread::park();
                idle_since = Instant::now();
            }
            asleep.store(false, Relaxed);
        }
    }

    /// Takes tasks, and keeps a panic for the caller. A worker that unwound would leave it waiting
    /// for ever.
    fn work_on(&self, seat: usize, threads: usize, work: &Work<'_>) {
        if let Err(payload) =
            panic::catch_unwind(AssertUnwindSafe(|| self.take_tasks(seat, threads, work)))
        {
            self.panic
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_or_insert(payload);
            self.has_panicked.store(true, Relaxed);
        }
    }

    /// Takes its own tasks from the front, and then the others' from the back.
    fn take_tasks(&self, seat: usize, threads: usize, work: &Work<'_>) {
        let worker = Some(Worker {
            number: seat,
            scratch: self.seats[seat].0.scratch.load(Relaxed),
        });
        let remain = |range: u64| (range as u32) < (range >> 32) as u32;
        let take = |seat: usize, change: u64| {
            let update = |range| remain(range).then(|| range.wrapping_add(change));
            self.seats[seat]
                .0
                .tasks
                .try_update(Relaxed, Relaxed, update)
        };
        while let Ok(range) = take(seat, FIRST_TASK) {
            work(worker, range as u32 as usize);
        }
        for other in (seat + 1..threads).chain(0..seat) {
            while let Ok(range) = take(other, LAST_TASK) {
                work(worker, (range >> 32) as usize - 1);
            }
        }
    }
}

/// Closes the job and waits until the workers have left it, even if the caller unwinds.
struct Closing<'a>(&'a AtomicU64);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let mut state = self.0.fetch_sub(OPEN, AcqRel);
        let mut spins = 0;
        while !state.is_multiple_of(OPEN) {
            // A worker that has lost its core may need this one.
            if spins < SPINS {
                spin_loop()
            } else {
                thread::yield_now()
            }
            state = self.0.load(Acquire);
            spins += 1u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats a job of two tasks until the pool is free and a worker joins in. Each task waits a
    /// while for the other.
    fn on_two_threads(task: impl Fn(Worker) + Sync) {
        let deadline = Instant::now() + Duration::from_secs(60);
        let has_met = AtomicBool::new(false);
        while !has_met.load(SeqCst) {
            assert!(Instant::now() < deadline, "the pool is no longer used");
            let threads = AtomicU64::new(0);
            run(2, 2, &|worker, _| {
                let Some(worker) = worker else { return };
                threads.fetch_or(1 << worker.number, SeqCst);
                let start = Instant::now();
                while threads.load(SeqCst) != 0b11 && start.elapsed() < Duration::from_millis(100) {
                    thread::yield_now();
                }
                if threads.load(SeqCst) == 0b11 {
                    has_met.store(true, SeqCst);
                    task(worker);
                }
            });
        }
    }

    #[test]
    fn a_panic_on_either_thread_reaches_the_caller_and_spares_the_pool() {
        if cores().get() < 2 {
            return eprintln!("skipped a test of the pool: there is one core");
        }
        for culprit in [0, 1] {
            let fail = |worker: Worker| assert!(worker.number != culprit, "thread {culprit}");
            let payload = panic::catch_unwind(|| on_two_threads(fail)).unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&format!("thread {culprit}")));
            on_two_threads(|_| ());
        }
    }

    #[test]
    fn every_task_runs_once_whoever_else_is_calling() {
        let call = || {
            for tasks in (0..300).map(|round| round % 23) {
                let runs: Vec<_> = (0..tasks).map(|_| AtomicU64::new(0)).collect();
                run(cores().get(), tasks, &|_, task| {
                    _ = runs[task].fetch_add(1, Relaxed)
                });
                assert!(runs.iter().all(|count| count.load(Relaxed) == 1));
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(call))));
    }
}
