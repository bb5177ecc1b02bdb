//! A collector's address.

use super::otlp::{Collector, Destination, Signal};
use crate::fuzz::{Target, as_text, seeds};

pub const TARGETS: &[Target] = &[Target {
    name: "collector",
    run: collector,
    seeds: || seeds(["http://c:4317", "dns:///[::1]:4317", "HTTPS://c/otlp/?team=a", "c:4318"]),
}];

/// The URL that is worked out for a signal must mean the same when it is given for that signal.
fn collector(input: &[u8]) -> bool {
    as_text(input, |text| {
        let Ok(base) = text.parse::<Collector>() else { return false };
        let Ok(Some(first)) = Destination::of(Signal::Traces, Some(&base), |_| None) else { return false };
        let given = |name: &str| name.ends_with("TRACES_ENDPOINT").then(|| first.url.to_string());
        let second = Destination::of(Signal::Traces, None, given).ok().flatten();
        assert_eq!(second.map(|it| (it.protocol, it.url)), Some((first.protocol, first.url.clone())));
        true
    })
}
