use super::*;

fn players(latencies: &[&[(&str, i32)]], cap: Option<i32>) -> Result<Preference, Violation> {
    let player = |measured: &&[(&str, i32)]| Player {
        id: String::new(),
        latency_ms: measured.iter().map(|(region, latency)| ((*region).to_owned(), *latency)).collect(),
    };
    Preference::players(latencies.iter().map(player).collect(), cap)
}

fn order(regions: &[&str]) -> Result<Preference, Violation> {
    Preference::order("regions", regions.iter().map(|region| (*region).to_owned()).collect())
}

/// The regions that may be tried, best first.
fn tried(preference: Result<Preference, Violation>) -> Result<String, String> {
    let ratings = preference.and_then(|preference| preference.rate(&["ap", "eu", "us", "US"].into()));
    let ratings = ratings.map_err(|violation| violation.to_string())?.into_iter();
    let ranked: BTreeSet<_> = ratings.filter_map(|(region, rank)| Some((rank.ok()?, region))).collect();
    Ok(ranked.into_iter().map(|(_, region)| region).collect::<Vec<_>>().join(" "))
}

#[test]
fn the_best_region_is_that_of_the_worst_off_player() {
    let near_eu: &[_] = &[("eu", 10), ("us", 90), ("ap", 200)];
    for (others, cap, expected) in [
        (&[("eu", 120), ("us", 80), ("ap", 20)][..], None, "us eu ap"),
        (&[("eu", 120), ("us", 80), ("ap", 20)], Some(120), "us eu"),
        (&[("eu", 120), ("us", 80), ("ap", 20)], Some(89), ""),
        (&[("eu", 90), ("us", 5), ("ap", 0)], Some(100), "us eu"),
        (&[(" EU ", 300), ("ap", 0)], None, "ap eu"),
    ] {
        assert_eq!(tried(players(&[near_eu, others], cap)).unwrap(), expected, "{others:?}");
    }
}

#[test]
fn an_order_is_kept_and_leaves_out_the_rest() {
    assert_eq!(tried(order(&["us", " Eu", "us"])).unwrap(), "us eu");
    assert_eq!(tried(order(&[])).unwrap(), "US ap eu us");
}

#[test]
fn a_bad_preference_is_refused_by_name() {
    for (preference, expected) in [
        (
            order(&["eu", "mars"]),
            r#"regions: no policy has the region "mars"; they have "US", "ap", "eu", "us""#,
        ),
        (order(&["Us"]), r#"regions: "Us" could be "US" or "us""#),
        (order(&["eu", " "]), "regions: must be names"),
        (order(&["eu"; 101]), "regions: must have no more than 100"),
        (players(&[&[("eu", 1)], &[("eu", -1)]], None), r#"players[1].latencyMs: "eu" has -1"#),
        (players(&[&[("mars", 1)]], None), "players[0].latencyMs: no policy has"),
        (players(&[&[("eu", 1), ("EU", 2)]], None), r#"players[0].latencyMs: names "eu" twice"#),
        (players(&[&[]], None), "players[0].latencyMs: must name"),
        (players(&[&[("eu", 1)]], Some(0)), "maxLatencyMs: must be at least 1"),
        (players(&[], Some(50)), "players: maxLatencyMs needs them"),
    ] {
        let refusal = tried(preference).unwrap_err();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}
