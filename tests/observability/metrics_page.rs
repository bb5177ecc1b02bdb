//! docs/metrics.md, against the names in the source and against what running processes export.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use rig::{Result, ensure};

use crate::support::{project, read};

const PAGE: &str = "docs/metrics.md";
/// Log targets in the source, which look like metrics because they name usher's crates.
const LOG_TARGETS: [&str; 2] = ["usher_", "usher_allocation"];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Metric {
    pub kind: String,
    pub labels: BTreeSet<String>,
}

pub fn is_name(word: &str) -> bool {
    ["usher_", "agones_", "process_"].iter().any(|prefix| word.starts_with(prefix))
        && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')
}

/// The rows of the page's tables.
pub fn documented() -> Result<BTreeMap<String, Metric>> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(|cell| cell.trim().trim_matches('`')).collect();
        let ["", name, kind, labels, _, ""] = cells[..] else { return None };
        let labels =
            labels.split(['`', ',', ' ']).filter(|label| !label.is_empty()).map(String::from).collect();
        is_name(name).then(|| (name.to_owned(), Metric { kind: kind.to_owned(), labels }))
    };
    Ok(read(PAGE)?.lines().filter_map(row).collect())
}

/// The metric that a series belongs to.
pub fn family<'a>(series: &'a str, known: &BTreeMap<String, Metric>) -> &'a str {
    let stem = ["_bucket", "_count", "_sum"].iter().find_map(|suffix| series.strip_suffix(suffix));
    stem.filter(|stem| known.get(*stem).is_some_and(|metric| metric.kind == "histogram")).unwrap_or(series)
}

/// Fails unless the page has each of `exported` with the same type and labels.
pub fn check_against(exported: &BTreeMap<String, Metric>) -> Result {
    let documented = documented()?;
    let wrong = exported.iter().filter(|(name, metric)| documented.get(*name) != Some(metric));
    let row = |(name, Metric { kind, labels }): (&String, &Metric)| {
        let labels: Vec<_> = labels.iter().map(|label| format!("`{label}`")).collect();
        format!("| `{name}` | {kind} | {} | MEANING |\n", labels.join(", "))
    };
    let rows: String = wrong.map(row).collect();
    ensure!(rows.is_empty(), "{PAGE} differs from what usher exports. Give it these rows:\n{rows}");
    Ok(())
}

/// The string literals of each file under `path`, without its tests.
fn literals(path: &Path) -> Result<Vec<BTreeSet<String>>> {
    if path.is_dir() {
        let files = fs::read_dir(path)?.map(|entry| literals(&entry?.path()));
        return Ok(files.collect::<Result<Vec<_>>>()?.concat());
    }
    if path.extension().is_none_or(|end| end != "rs") || path.ends_with("tests.rs") {
        return Ok(Vec::new());
    }
    let text = fs::read_to_string(path)?;
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    Ok(vec![code.split('"').map(String::from).collect()])
}

#[test]
fn the_page_of_metrics_has_every_name_in_the_source_and_no_other() -> Result {
    let (files, documented) = (literals(&project("src"))?, documented()?);
    let names = files.iter().flatten().filter(|word| is_name(word) && !LOG_TARGETS.contains(&word.as_str()));
    let missing: Vec<_> = names.filter(|name| !documented.contains_key(*name)).collect();
    ensure!(
        missing.is_empty(),
        "add a row of name, type, labels and meaning to {PAGE} for each of {missing:?}"
    );

    let spells = |file: &BTreeSet<String>, name: &str| {
        let mut prefixes = file.iter().filter_map(|word| word.strip_suffix("{suffix}"));
        file.contains(name)
            || prefixes.any(|prefix| name.strip_prefix(prefix).is_some_and(|end| file.contains(end)))
    };
    let gone: Vec<_> =
        documented.keys().filter(|name| !files.iter().any(|file| spells(file, name))).collect();
    ensure!(gone.is_empty(), "{PAGE} lists metrics that the code does not have: {gone:?}");
    Ok(())
}
