use super::*;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn plain(verdict: Verdict) -> Class {
    Class { verdict, failed_over: false, forwarded: false }
}

#[test]
fn a_percentile_is_within_a_tenth_of_the_true_one() {
    for micros in [300, 1_000, 7_300, 123_456, 29_000_000] {
        let mut log = RequestLog::default();
        for times in [1; 98].into_iter().chain([2; 2]) {
            log.request(plain(Verdict::Allocated), Some(Duration::from_micros(micros * times)), at(0));
        }
        let (summary, usual) = (log.last_minute(at(1)), micros as f64 / 1000.0);
        for (read, expected) in [(summary.p50_ms, usual), (summary.p99_ms, usual * 2.0)] {
            assert!((read.unwrap() / expected - 1.0).abs() < 0.1, "{read:?} for {expected}");
        }
    }
    assert_eq!(RequestLog::default().last_minute(at(1)).p50_ms, None);
}

#[test]
fn the_plot_has_quiet_steps_too_and_leaves_out_the_unfinished_one() {
    let mut log = RequestLog::default();
    for second in [0, 1, 4, 6] {
        log.request(plain(Verdict::Full), None, at(second));
    }
    let full: Vec<_> = log.plot(at(7)).iter().map(|step| step.tally.full).collect();
    assert_eq!(full, [2, 0, 1]);
    assert_eq!(log.last_minute(at(7)).tally.full, 4);
    assert_eq!(log.last_minute(at(63)).tally.full, 2);
    assert!(log.plot(at(1000)).iter().all(|step| step.tally.total() == 0));
}

#[test]
fn an_hour_of_requests_and_policies_takes_no_more_room_than_five_minutes() {
    let mut log = RequestLog::default();
    for second in 0..3600 {
        log.request(plain(Verdict::Allocated), Some(at(1)), at(second));
        log.call(&ObjectKey::new("games", &second.to_string()), Verdict::Allocated, false, at(second));
    }
    assert_eq!((log.requests.0.len(), log.routes.len()), (151, 60));
}

#[test]
fn a_flood_of_successes_does_not_hide_a_failure() {
    let mut log = RequestLog::default();
    let wanted = (0..1000).filter(|_| log.request(plain(Verdict::Allocated), None, at(0))).count();
    assert_eq!(wanted, 20);
    assert!(log.request(plain(Verdict::Failed), None, at(0)));
}

#[test]
fn a_failure_outlasts_any_number_of_requests_that_ended_otherwise() {
    let (mut log, failed) = (RequestLog::default(), plain(Verdict::Failed));
    let others = [
        Class { failed_over: true, ..plain(Verdict::Allocated) },
        Class { forwarded: true, ..failed },
        plain(Verdict::Full),
        plain(Verdict::Refused),
    ];
    for class in [failed].into_iter().chain(others.repeat(100)) {
        let entry = serde_json::json!({
            "time": Timestamp::UNIX_EPOCH, "verdict": class.verdict, "forwarded": class.forwarded,
            "durationMs": 1, "namespace": "games", "passedOver": [],
        });
        log.request(class, None, at(0));
        log.describe_request(class, serde_json::from_value(entry).unwrap());
    }
    let kept = log.entries();
    assert_eq!(kept.iter().filter(|it| it.verdict == Verdict::Failed && !it.forwarded).count(), 1);
    assert_eq!((kept.len(), log.of_callers(at(0)).failed), (201, 1));
}

#[test]
fn callers_cannot_fill_the_log_with_names_of_fleets() {
    let mut log = RequestLog::default();
    (0..1000).for_each(|number| log.refusal(None, "games", &(number % 100).to_string(), at(0)));
    assert_eq!(Vec::from_iter(log.refusals(at(59)).into_values()), [10; 16]);
    assert!(log.refusals(at(60)).is_empty());
}

#[test]
fn a_policys_failure_is_forgotten_at_its_next_answer() {
    let (mut log, policy) = (RequestLog::default(), ObjectKey::new("games", "eu"));
    assert!(log.call(&policy, Verdict::Failed, false, at(0)));
    log.describe_call(&policy, false, "forbidden".into());
    assert_eq!(log.calls(&policy, at(0)).failure.as_deref(), Some("forbidden"));

    log.call(&policy, Verdict::Full, false, at(20));
    let lately = Tally { full: 1, ..Tally::default() };
    let expected = Calls { last_minute: Tally { failed: 1, ..lately }, lately, ..Calls::default() };
    assert_eq!(log.calls(&policy, at(20)), expected);
}

#[test]
fn a_policy_is_declining_after_five_in_a_row_until_it_answers_or_is_left_alone() {
    let (mut log, policy) = (RequestLog::default(), ObjectKey::new("games", "eu"));
    for _ in 0..MANY_DECLINED * 2 {
        log.call(&policy, Verdict::Refused, false, at(0));
    }
    for _ in 0..MANY_DECLINED {
        assert_eq!(log.calls(&policy, at(0)).declining, None);
        if log.call(&policy, Verdict::Refused, true, at(0)) {
            log.describe_call(&policy, true, "forbidden".into());
        }
    }
    assert_eq!(log.calls(&policy, at(0)).declining.as_deref(), Some("forbidden"));
    assert_eq!(log.calls(&policy, at(20)).declining, None);
    log.call(&policy, Verdict::Allocated, false, at(0));
    assert_eq!(log.calls(&policy, at(0)).declining, None);
}
