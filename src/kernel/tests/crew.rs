use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::*;
use crate::kernel::crew::Crew;

#[test]
fn every_task_runs_once_even_if_one_panics() {
    // Later crews outgrow the pool of the earlier ones.
    for workers in [2, 3, 5] {
        let mut crew = Crew::new(workers).expect("threads");
        for (count, failing) in
            [(0, None), (1, None), (2, Some(1)), (workers, None), (9, Some(0)), (9, Some(8)), (129, None)]
        {
            let runs: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            let task = |index: usize, worker: usize| {
                runs[index].fetch_add(1, Relaxed);
                assert!(worker < workers && Some(index) != failing);
            };
            assert_eq!(panics(|| crew.run(count, &task, &|| ())), failing.is_some());
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    }
}

#[test]
fn a_caller_that_has_gone_to_sleep_is_woken() {
    let (mut crew, done) = (Crew::new(3).expect("threads"), AtomicUsize::new(0));
    let task = |_, worker: usize| {
        std::thread::sleep(Duration::from_millis(1 + 3 * worker as u64));
        done.fetch_add(1, Relaxed);
    };
    for round in 1..=10 {
        crew.run(3, &task, &|| ());
        assert_eq!(done.load(Relaxed), 3 * round);
    }
}
