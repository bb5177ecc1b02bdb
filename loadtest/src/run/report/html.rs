//! The report as one page that needs no script and no network.

use super::{
    Report,
    chart::{Chart, Series, linear_ticks},
};

const STYLE: &str = include_str!("style.css");

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn page(report: &Report) -> String {
    let total = &report.total;
    let millis = |value: Option<f64>| value.map_or("-".to_owned(), |value| format!("{value:.1} ms"));
    let tiles = [
        ("allocated", total.allocated.to_string()),
        ("failed", total.failed.to_string()),
        ("per second", format!("{:.0}", total.allocated_per_second)),
        ("median", millis(total.latency_ms.p50)),
        ("99th percentile", millis(total.latency_ms.p99)),
    ];
    let tiles: String =
        tiles.iter().map(|(label, value)| format!("<div><b>{value}</b>{label}</div>")).collect();

    let errors = total
        .errors
        .iter()
        .map(|(code, errors)| vec![code.clone(), errors.count.to_string(), errors.example.clone()]);
    let sources = total.sources.iter().map(|(source, count)| vec![source.clone(), count.to_string()]);
    let audit: String =
        report.audit_lines().iter().map(|line| format!("<li>{}</li>", escape(line))).collect();
    let sections = [
        charts(report),
        table("Stages", "figures", report.stage_table()),
        table("Errors", "", with_heading(&["Code", "Calls", "Example"], errors)),
        table("Served by", "", with_heading(&["Source", "Calls"], sources)),
        format!(
            "<h2>Audit</h2><ul class=\"{}\">{audit}</ul>",
            if report.audit_is_clean() { "" } else { "faulty" }
        ),
    ];
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
         <title>{title}</title><style>{STYLE}</style>\n<h1>{title}</h1>\
         <p>{targets} over {protocol}, {started}, for {seconds:.decimals$} s{interrupted}</p>\
         <div class=\"tiles\">{tiles}</div>\n{sections}\n</html>\n",
        title = escape(&report.scenario),
        targets = escape(&report.targets.join(", ")),
        protocol = report.protocol.name(),
        started = report.started.strftime("%Y-%m-%d %H:%M UTC"),
        seconds = total.seconds,
        decimals = if total.seconds < 1.0 { 3 } else { 1 },
        interrupted = if report.interrupted { " (interrupted)" } else { "" },
        sections = sections.join("\n"),
    )
}

fn charts(report: &Report) -> String {
    let over_time = |name, class, value: fn(&super::Point) -> Option<f64>| Series {
        name,
        class,
        points: report.timeline.iter().map(|point| (point.second, value(point))).collect(),
    };
    let in_time = |title, series| Chart {
        title,
        x_max: report.total.seconds,
        x_ticks: linear_ticks(report.total.seconds, " s"),
        marks: report.stages.iter().map(|stage| (stage.began_at_second, stage.name.as_str())).collect(),
        series,
    };
    // Each nine of the percentile gets the same width, since the tail is what matters.
    let nines = |percentile: f64| -(1.0 - percentile / 100.0).log10();
    let points: Vec<_> =
        report.distribution.iter().map(|(percentile, ms)| (nines(*percentile), Some(*ms))).collect();
    let distribution = Chart {
        title: "Latency by percentile, ms",
        x_max: points.last().map_or(0.0, |(x, _)| *x),
        x_ticks: [0.0, 50.0, 90.0, 99.0, 99.9, 99.99]
            .map(|percentile| (nines(percentile), format!("{percentile}%")))
            .into(),
        marks: Vec::new(),
        series: vec![Series { name: "allocated calls", class: "first", points }],
    };
    let throughput = vec![
        over_time("allocated", "first", |point| Some(point.allocated_per_second)),
        over_time("failed", "bad", |point| Some(point.failed_per_second)),
    ];
    let latency = vec![
        over_time("median", "first", |point| point.p50_ms),
        over_time("99th percentile", "second", |point| point.p99_ms),
    ];
    [in_time("Calls a second", throughput), in_time("Latency, ms", latency), distribution]
        .map(|chart| chart.html())
        .join("\n")
}

fn with_heading(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    std::iter::once(heading.iter().map(ToString::to_string).collect()).chain(rows).collect()
}

/// Nothing, if there is only the heading.
fn table(title: &str, class: &str, rows: Vec<Vec<String>>) -> String {
    if rows.len() < 2 {
        return String::new();
    }
    let row = |(index, cells): (usize, Vec<String>)| {
        let tag = if index == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>",
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect::<String>()
        )
    };
    format!(
        "<h2>{title}</h2><div class=\"wide\"><table class=\"{class}\">{}</table></div>",
        rows.into_iter().enumerate().map(row).collect::<String>()
    )
}
