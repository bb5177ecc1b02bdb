use super::*;

const SECOND: Duration = Duration::from_secs(1);

async fn answer_after(time: Duration) -> Outcome {
    sleep(time).await;
    Ok(Answer::default())
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_charged_to_every_call_that_was_due_during_it() {
    let stall_ends = Instant::now() + 5 * SECOND;
    let call = move |_| answer_after(stall_ends.saturating_duration_since(Instant::now()));

    let fixed_rate = Summary::of(&Load::rate(100.0, 10 * SECOND).drive(call).await);

    assert_eq!(fixed_rate.allocated, 1000);
    let p90 = fixed_rate.latency_ms.p90.expect("calls succeeded");
    assert!((3950.0..4050.0).contains(&p90), "a tenth of the calls waited 4 s or more, but p90 is {p90}");
}

#[tokio::test(start_paused = true)]
async fn callers_stop_at_whichever_limit_comes_first() {
    let call = |_| answer_after(SECOND);
    assert_eq!(Load::callers(4, 10, 60 * SECOND).drive(call).await.len(), 10);
    assert_eq!(Load::callers(4, 1000, 5 * SECOND).drive(call).await.len(), 20);
}

#[tokio::test(start_paused = true)]
async fn a_ramp_sends_the_area_under_its_rate() {
    for (from, to, in_first_half) in [(10.0, 190.0, 275), (190.0, 10.0, 725)] {
        let ramp = Load { pace: Pace::Rate { from, to }, calls: MAX_CALLS, duration: 10 * SECOND };
        let samples = ramp.drive(|_| answer_after(Duration::ZERO)).await;
        assert_eq!(samples.len(), 1000);
        assert_eq!(samples.iter().filter(|sample| sample.due < 5 * SECOND).count(), in_first_half);
    }
}

#[tokio::test(start_paused = true)]
async fn arrivals_beyond_the_bound_are_errors_rather_than_delayed() {
    let samples = Load::rate(11_000.0, SECOND).drive(|_| answer_after(60 * SECOND)).await;
    let summary = Summary::of(&samples);
    assert_eq!((summary.allocated, summary.errors["NOT_SENT"].count), (MAX_IN_FLIGHT, 1000));
}

#[tokio::test(start_paused = true)]
async fn stopping_waits_for_the_calls_in_flight() {
    let stop = CancellationToken::new();
    let load = Load::rate(10.0, 60 * SECOND).drive_until(&stop, |_| answer_after(5 * SECOND));
    let stop_soon = async {
        sleep(Duration::from_millis(950)).await;
        stop.cancel();
    };
    assert_eq!(Summary::of(&tokio::join!(load, stop_soon).0).allocated, 10);
}
