//! A status as text, with what is wrong first.

use jiff::Timestamp;

use crate::{
    admin::status::{Fleet, Problem, Status},
    routing::{Absorbed, Entry, Overview, Region, Search},
    terminal::{printable, titled},
};

const NONE: &str = "-";

pub fn render(status: &Status, address: &str, recent: usize) -> String {
    let cluster = status.allocation.as_ref().map(|overview| format!("cluster {}", overview.cluster));
    let standing =
        status.controllers.as_ref().map(|part| if part == "leads" { "leading" } else { "standby" });
    let controllers = standing.map(|standing| format!("{standing} controller"));
    let title = [Some(format!("usher {} at {address}", status.version)), cluster, controllers];
    let mut sections = vec![printable(&title.into_iter().flatten().collect::<Vec<_>>().join(", "))];

    let problems: Vec<_> =
        status.problems.iter().map(|each| printable(&problem(each, status.time))).collect();
    sections.push(if problems.is_empty() { "All is well.".to_owned() } else { problems.join("\n") });
    if let Some(overview) = &status.allocation {
        let headings =
            ["REGION", "POLICY", "PRIORITY", "WEIGHT", "HEALTH", "SHARE", "ALLOCATED", "FULL", "FAILED"];
        sections.extend([traffic(overview), titled(headings, overview.regions.iter().map(region))]);
        sections.push(titled(["IF LOST", "ABSORBED", "BECAUSE"], overview.regions.iter().filter_map(loss)));
    }
    let fleets = status.fleets.iter().map(|each| fleet(each, status));
    sections
        .push(titled(["FLEET", "CLUSTER", "READY", "ALLOCATED", "DESIRED", "AUTOSCALER", "NOTE"], fleets));
    if let Some(overview) = status.allocation.as_ref().filter(|overview| !overview.unreported.is_empty()) {
        sections.push(printable(&format!("The Fleets of {} are not known.", overview.unreported.join(", "))));
    }
    let demands = status
        .autoscalers
        .iter()
        .filter_map(|each| Some([format!("{}/{}", each.namespace, each.fleet), each.demand.clone()?]));
    sections.push(titled(["SIZED BY DEMAND", "BECAUSE"], demands));
    let requests = status.allocation.iter().flat_map(|overview| &overview.recent).take(recent).map(request);
    sections.push(titled(["TIME (UTC)", "FLEET", "MATCH", "TOOK", "PATH"], requests));
    if let Some(next) = status.certificates.first() {
        let (subject, kind, name, day) = (&next.subject, &next.kind, &next.name, next.expires.strftime("%F"));
        let line = format!("The first certificate to expire is {subject}, of {kind} {name}, on {day}.");
        sections.push(printable(&line));
    }
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

pub fn render_search(Search { servers, has_more, unreachable }: &Search) -> String {
    let rows = servers.iter().map(|found| {
        [
            or_none(found.match_id.as_ref()),
            found.cluster.clone(),
            format!("{}/{}", found.namespace, found.name),
            found.state.clone(),
            found.address.clone(),
            or_none(found.allocated_at.as_ref()),
        ]
    });
    let found = match (servers.is_empty(), unreachable.is_empty()) {
        (true, true) => "No server matches.".to_owned(),
        (true, false) => "No server matches in the clusters that answered.".to_owned(),
        (false, _) => titled(["MATCH", "CLUSTER", "SERVER", "STATE", "ADDRESS", "ALLOCATED"], rows),
    };
    let more = has_more.then(|| "There are more. `usher servers` lists them all.".to_owned());
    let gaps =
        unreachable.iter().map(|it| printable(&format!("{} could not be asked: {}", it.cluster, it.reason)));
    [found].into_iter().chain(more).chain(gaps).collect::<Vec<_>>().join("\n")
}

fn or_none(value: Option<impl ToString>) -> String {
    value.map_or_else(|| NONE.to_owned(), |value| value.to_string())
}

fn milliseconds(ms: f64) -> String {
    if ms < 10.0 { format!("{ms:.1} ms") } else { format!("{ms:.0} ms") }
}

fn problem(Problem { severity, summary, reason, since }: &Problem, now: Timestamp) -> String {
    let lasted = since.map(|since| jiff::SignedDuration::from_secs(now.duration_since(since).as_secs()));
    let lasted = lasted.map(|time| format!(" (for {time:#})")).unwrap_or_default();
    let colon = if reason.is_empty() { "" } else { ": " };
    format!("{}  {summary}{lasted}{colon}{reason}", format!("{severity:?}").to_uppercase())
}

fn traffic(Overview { last_minute, in_flight, waiting, .. }: &Overview) -> String {
    let tally = last_minute.tally;
    let [p50, p99] = [last_minute.p50_ms, last_minute.p99_ms].map(|ms| or_none(ms.map(milliseconds)));
    format!(
        "Last minute: {:.1} requests/s, p50 {p50}, p99 {p99}; {} allocated, {} full, {} refused, {} failed\n\
         Now: {in_flight} in flight, {waiting} waiting for a server",
        f64::from(tally.total()) / last_minute.seconds.max(1.0),
        tally.allocated,
        tally.full,
        tally.refused,
        tally.failed,
    )
}

fn region(region: &Region) -> [String; 9] {
    [
        region.title(),
        or_none(region.policy.as_ref().map(|name| format!("{}/{name}", region.namespace))),
        or_none(region.priority),
        or_none(region.weight),
        format!("{:?}", region.state).to_lowercase(),
        or_none(region.share.map(|share| format!("{:.0}%", share * 100.0))),
        region.last_minute.allocated.to_string(),
        region.last_minute.full.to_string(),
        region.last_minute.failed.to_string(),
    ]
}

fn loss(region: &Region) -> Option<[String; 3]> {
    let loss = region.loss.as_ref()?;
    let absorbed = match loss.absorbed {
        Absorbed::AtOnce => "at once",
        Absorbed::AfterGrowing => "after growing",
        Absorbed::No => "no",
    };
    Some([region.title(), absorbed.to_owned(), loss.reason.clone()])
}

fn fleet(fleet: &Fleet, status: &Status) -> [String; 7] {
    let Fleet { namespace, name, ready, allocated, desired, .. } = fleet;
    let mut autoscalers = status.autoscalers.iter().filter(|_| !fleet.is_remote);
    let autoscaler = autoscalers.find(|each| each.namespace == *namespace && each.fleet == *name);
    let problems = fleet.problems.iter().map(|problem| problem.summary.as_str());
    let notes: Vec<_> = problems.chain(fleet.is_stale.then_some("as last reported")).collect();
    [
        format!("{namespace}/{}", if name.is_empty() { "(no Fleet)" } else { name }),
        or_none(fleet.cluster.as_ref()),
        ready.to_string(),
        allocated.to_string(),
        or_none(*desired),
        or_none(autoscaler.map(|each| format!("{} {}", each.policy, each.state).trim().to_owned())),
        notes.join(", "),
    ]
}

fn request(entry: &Entry) -> [String; 5] {
    let passed = entry.passed_over.iter().map(|passed| format!("{} ({})", passed.cluster, passed.reason));
    let served =
        entry.cluster.iter().zip(&entry.server).map(|(cluster, server)| format!("{cluster}: {server}"));
    let path: Vec<_> = passed.chain(served).chain(entry.error.clone()).collect();
    [
        entry.time.strftime("%T").to_string(),
        or_none(entry.fleet.as_ref().map(|fleet| format!("{}/{fleet}", entry.namespace))),
        or_none(entry.match_id.as_ref()),
        milliseconds(entry.duration_ms),
        path.join(" -> "),
    ]
}
