use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::{sleep, timeout};
use usher_kube::Tasks;

use super::*;
use crate::telemetry::Metrics;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn key(name: &str) -> ObjectKey {
    ObjectKey::new("", name)
}

/// Runs reconciles of 10 ms on two workers beside `script`, and returns each one's key and starting time.
async fn reconciles(
    outcome: impl Fn(&str) -> Result<Requeue, &'static str>,
    script: impl AsyncFnOnce(&Queue),
) -> Vec<(String, u128)> {
    let queue = Queue::new("test", &Metrics::new().unwrap().meter());
    queue.add(&key("while closed"));
    let (stop, began, log) = (CancellationToken::new(), Instant::now(), Mutex::new(Vec::new()));
    let run = queue.run(2.try_into().unwrap(), &stop, Vec::new, |key| {
        log.lock().push((key.to_string(), began.elapsed().as_millis()));
        let outcome = outcome(&key.name);
        async move {
            sleep(ms(10)).await;
            outcome
        }
    });
    tokio::join!(biased; run, async {
        script(&queue).await;
        sleep(ms(1000)).await;
        stop.cancel();
    });
    log.into_inner()
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_reconcile_cost_one_more_after_it() {
    let log = reconciles(
        |_| Ok(None),
        async |queue| {
            ["a", "a", "b", "c"].iter().for_each(|name| queue.add(&key(name)));
            sleep(ms(5)).await;
            (0..100).for_each(|_| queue.add(&key("a")));
        },
    );
    assert_eq!(log.await, [("a".into(), 0), ("b".into(), 0), ("c".into(), 10), ("a".into(), 10)]);
}

#[tokio::test(start_paused = true)]
async fn the_earliest_of_several_delays_stands_and_a_reconcile_can_ask_for_the_next() {
    let log = reconciles(
        |_| Ok(Some(ms(600))),
        async |queue| [300, 100, 200].into_iter().for_each(|delay| queue.add_after(&key("a"), ms(delay))),
    );
    assert_eq!(log.await, [("a".into(), 100), ("a".into(), 710)]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_key_backs_off_and_does_not_hold_up_the_others() {
    let log = reconciles(
        |name| if name == "bad" { Err("no") } else { Ok(None) },
        async |queue| {
            queue.add(&key("bad"));
            sleep(ms(20)).await;
            queue.add(&key("good"));
        },
    )
    .await;
    assert!(log.contains(&("good".into(), 20)));
    assert!((4..=5).contains(&log.iter().filter(|(name, _)| name == "bad").count()), "{log:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn reconciles_that_never_yield_run_in_parallel() {
    let queue = Queue::new("test", &Metrics::new().unwrap().meter());
    let (stop, running) = (CancellationToken::new(), Arc::new(AtomicUsize::new(0)));
    let reconcile = |_| {
        let (stop, running) = (stop.clone(), running.clone());
        async move {
            let began = Instant::now();
            running.fetch_add(1, Ordering::SeqCst);
            while running.load(Ordering::SeqCst) < 2 {
                assert!(began.elapsed() < ms(20_000), "the other reconcile never started");
                std::thread::yield_now();
            }
            stop.cancel();
            Ok::<_, &str>(None)
        }
    };
    queue.run(2.try_into().unwrap(), &stop, || vec![key("a"), key("b")], reconcile).await;
}

#[tokio::test(start_paused = true)]
async fn the_supervisor_notices_a_reconciler_that_panics() {
    async fn reconcile(_: ObjectKey) -> Result<Requeue, &'static str> {
        panic!("on purpose")
    }
    let (queue, tasks) = (Queue::new("test", &Metrics::new().unwrap().meter()), Tasks::default());
    let _task = tasks.spawn("controllers", async move {
        queue.run(NonZeroUsize::MIN, &CancellationToken::new(), || vec![key("a")], reconcile).await;
    });
    assert_eq!(timeout(ms(1000), tasks.until_one_dies()).await, Ok("controllers"));
}
