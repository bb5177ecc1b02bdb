//! What to send and how fast, from a file or from flags.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, io::Read, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rand::distr::{Distribution, weighted::WeightedIndex};
use rig::{Request, Value, fixtures::merged, json};
use serde::Deserialize;

use crate::{
    duration,
    load::{Load, MAX_CALLS, MAX_IN_FLIGHT, Pace, fresh_key},
    terminal::one_line,
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_RATE: f64 = 100_000.0;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The limit of a stage that only says how many calls to make.
const DEFAULT_DURATION: Duration = Duration::from_secs(60 * 60);

/// A label to put on every server that the run takes.
pub type Label<'a> = Option<(&'a str, &'a str)>;

pub struct Scenario {
    pub name: String,
    pub timeout: Duration,
    pub stages: Vec<Stage>,
    pub requests: Vec<Request>,
    keyed: Vec<bool>,
    weights: WeightedIndex<u64>,
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub name: String,
    pub load: Load,
}

impl Scenario {
    pub fn read(path: &Path, label: Label<'_>) -> Result<Self> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&read_text(path)?, &name, label).with_context(|| format!("in {}", path.display()))
    }

    fn parse(text: &str, default_name: &str, label: Label<'_>) -> Result<Self> {
        // Empty documents are skipped.
        match <[ScenarioFile; 1]>::try_from(serde_saphyr::from_multiple::<ScenarioFile>(text)?) {
            Ok([file]) => file.check(default_name, label),
            Err(files) => bail!("it must hold one scenario, and holds {}", files.len()),
        }
    }

    /// The next request to send, drawn by weight, and its place in `requests`.
    pub fn draw(&self) -> (usize, Request) {
        let index = self.weights.sample(&mut rand::rng());
        let request = &self.requests[index];
        (index, if self.keyed[index] { request.key(&fresh_key()) } else { request.clone() })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScenarioFile {
    name: Option<String>,
    #[serde(default, deserialize_with = "duration::optional")]
    timeout: Option<Duration>,
    stages: Vec<StageFile>,
    requests: Vec<RequestFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct StageFile {
    name: Option<String>,
    callers: Option<usize>,
    #[serde(default, deserialize_with = "duration::optional")]
    pause: Option<Duration>,
    rate: Option<f64>,
    ramp_to: Option<f64>,
    calls: Option<u64>,
    #[serde(default, deserialize_with = "duration::optional")]
    duration: Option<Duration>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestFile {
    weight: Option<u32>,
    #[serde(default)]
    keyed: bool,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    body: Value,
}

impl ScenarioFile {
    fn check(self, default_name: &str, label: Label<'_>) -> Result<Scenario> {
        ensure!((1..=100).contains(&self.stages.len()), "stages: give from 1 to 100");
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        ensure!(timeout >= Duration::from_millis(1), "timeout: must be at least 1ms");
        let stage =
            |(index, stage): (usize, &StageFile)| stage.check().with_context(|| format!("stages[{index}]"));
        let request = |(index, request): (usize, &RequestFile)| {
            request.check(timeout, label).with_context(|| format!("requests[{index}]"))
        };
        let weights = self.requests.iter().map(|request| u64::from(request.weight.unwrap_or(1)));
        Ok(Scenario {
            name: one_line(self.name.as_deref().unwrap_or(default_name)),
            timeout,
            stages: self.stages.iter().enumerate().map(stage).collect::<Result<_>>()?,
            requests: self.requests.iter().enumerate().map(request).collect::<Result<_>>()?,
            keyed: self.requests.iter().map(|request| request.keyed).collect(),
            weights: WeightedIndex::new(weights).ok().context("requests: give one with a weight above 0")?,
        })
    }
}

impl StageFile {
    fn check(&self) -> Result<Stage> {
        let (pace, description) = match (self.callers, self.rate) {
            (Some(count), None) => {
                ensure!((1..=MAX_IN_FLIGHT).contains(&count), "callers must be from 1 to {MAX_IN_FLIGHT}");
                ensure!(self.ramp_to.is_none(), "rampTo goes with rate, not with callers");
                let plural = if count == 1 { "" } else { "s" };
                (
                    Pace::Callers { count, pause: self.pause.unwrap_or_default() },
                    format!("{count} caller{plural}"),
                )
            }
            (None, Some(from)) => {
                let to = self.ramp_to.unwrap_or(from);
                ensure!(
                    [from, to].iter().all(|rate| *rate > 0.0 && *rate <= MAX_RATE),
                    "a rate must be above 0 and at most {MAX_RATE}"
                );
                ensure!(self.pause.is_none(), "pause goes with callers, not with rate");
                ensure!(self.ramp_to.is_none() || self.duration.is_some(), "rampTo needs a duration");
                (
                    Pace::Rate { from, to },
                    self.ramp_to.map_or(format!("{from}/s"), |to| format!("{from} to {to}/s")),
                )
            }
            _ => bail!("give either callers or rate"),
        };
        ensure!(
            self.calls.is_some() || self.duration.is_some(),
            "give calls, duration or both, so that it ends"
        );
        let (calls, duration) = (self.calls.unwrap_or(MAX_CALLS), self.duration.unwrap_or(DEFAULT_DURATION));
        ensure!((1..=MAX_CALLS).contains(&calls), "calls must be from 1 to {MAX_CALLS}");
        ensure!(!duration.is_zero(), "duration must be above 0");
        Ok(Stage {
            name: self.name.as_deref().map_or(description, one_line),
            load: Load { pace, calls, duration },
        })
    }
}

impl RequestFile {
    fn check(&self, timeout: Duration, label: Label<'_>) -> Result<Request> {
        let mut request = Request::parse(&self.body).context("body")?;
        if let Some((key, value)) = label {
            // A gateway ignores `metaPatch` once `metadata` is present, so add to the one in use.
            let uses_old_name =
                request.message().metadata.is_none() && request.message().meta_patch.is_some();
            let field = if uses_old_name { "metaPatch" } else { "metadata" };
            request = Request::parse(&merged(self.body.clone(), &json!({field: {"labels": {key: value}}})))?;
        }
        self.headers.iter().try_fold(request.timeout(timeout), |request, (name, value)| {
            request.try_header(name.trim(), value.trim()).with_context(|| format!("header {name:?}"))
        })
    }
}

#[derive(clap::Args)]
#[group(id = "inline")]
pub struct Args {
    /// Callers that each wait for an answer before they call again [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "rate")]
    callers: Option<usize>,
    /// Calls a second, sent on schedule however slow the answers are
    #[arg(long, value_name = "N")]
    rate: Option<f64>,
    /// Stop after this many calls [default: 10, unless --duration is given]
    #[arg(long, value_name = "N")]
    calls: Option<u64>,
    /// Stop after this long
    #[arg(long, value_parser = duration::parse)]
    duration: Option<Duration>,
    /// The deadline of each call [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    timeout: Option<Duration>,
    /// [default: default]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// Take only servers of this Fleet
    #[arg(long, value_name = "NAME")]
    fleet: Option<String>,
    /// Route by allocation policies
    #[arg(long)]
    multi_cluster: bool,
    /// Give each call an idempotency key of its own
    #[arg(long)]
    keyed: bool,
}

impl Args {
    pub fn scenario(&self, label: Label<'_>) -> Result<Scenario> {
        let stage = StageFile {
            name: None,
            callers: self.callers.or(self.rate.is_none().then_some(1)),
            pause: None,
            rate: self.rate,
            ramp_to: None,
            calls: self.calls.or(self.duration.is_none().then_some(10)),
            duration: self.duration,
        };
        stage.check()?;
        let selectors: Vec<_> =
            self.fleet.iter().map(|fleet| json!({"matchLabels": {"agones.dev/fleet": fleet}})).collect();
        let body = json!({
            "namespace": self.namespace.as_deref().unwrap_or("default"),
            "multiClusterSetting": {"enabled": self.multi_cluster},
            "gameServerSelectors": selectors,
        });
        let request = RequestFile { weight: None, keyed: self.keyed, headers: BTreeMap::new(), body };
        ScenarioFile { name: None, timeout: self.timeout, stages: vec![stage], requests: vec![request] }
            .check("Load test", label)
    }
}

/// A small text file: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed && !text.contains('\0'), "it is not UTF-8, or UTF-16 with a byte order mark");
    Ok(text.replace("\r\n", "\n"))
}
