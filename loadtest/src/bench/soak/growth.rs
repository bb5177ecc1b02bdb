//! Sampling the processes that live through a soak, and judging whether they stayed flat.

use std::{fmt::Write, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, ensure};
use rig::{Process, eventually};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::{region::scrape, services::Services, world::World};
use crate::bench::{mebibytes, table::median};

const SAMPLES: u32 = 300;
const TASKS: &str = "usher_tasks";

#[derive(Clone, Copy, Debug)]
pub enum Gauge {
    /// Anonymous resident memory, in MiB.
    Memory,
    Tasks,
    Files,
}

const GAUGES: [Gauge; 3] = [Gauge::Memory, Gauge::Tasks, Gauge::Files];

impl Gauge {
    /// Flat allows a tenth, or else this much: what a few connections more or less account for.
    fn has_grown(self, (early, late): (f64, f64)) -> bool {
        let slack: f64 = match self {
            Self::Memory => 1.0,
            Self::Tasks => 10.0,
            Self::Files => 6.0,
        };
        late - early > slack.max(early / 10.0)
    }
}

/// The medians of the second fifth of `values` and of the last. The first fifth is for warming up, and a
/// median passes over what a fault piles up for a moment.
fn early_and_late(values: &[f64]) -> Option<(f64, f64)> {
    let fifth = values.len() / 5;
    Some((median(values[fifth..2 * fifth].to_vec())?, median(values[values.len() - fifth..].to_vec())?))
}

struct Watched<'a> {
    name: String,
    process: &'a Process,
    /// Only `usher serve` counts its tasks.
    admin: Option<SocketAddr>,
    /// Seconds into the run, and each of [`GAUGES`].
    samples: Vec<(f64, [Option<f64>; 3])>,
}

impl Watched<'_> {
    async fn read(&self) -> Result<[Option<f64>; 3]> {
        ensure!(self.process.exit_status().is_none(), "{} has exited", self.name);
        let (memory, files) =
            (mebibytes(self.process.anonymous_memory()?), self.process.open_files()? as f64);
        let tasks = match self.admin {
            Some(admin) => {
                let metrics =
                    eventually(&format!("{} shows its metrics", self.name), || scrape(admin)).await?;
                Some(
                    metrics
                        .get(TASKS, &[])
                        .with_context(|| format!("{} has no metric {TASKS}", self.name))?,
                )
            }
            None => None,
        };
        Ok([Some(memory), tasks, Some(files)])
    }

    fn trend(&self, gauge: Gauge) -> Option<(f64, f64)> {
        early_and_late(
            &self.samples.iter().filter_map(|(_, values)| values[gauge as usize]).collect::<Vec<_>>(),
        )
    }
}

pub struct Growth<'a>(Vec<Watched<'a>>);

impl<'a> Growth<'a> {
    pub fn of(world: &'a World, services: &'a Services) -> Self {
        let watch = |name, process: &'a Process, admin| Watched { name, process, admin, samples: Vec::new() };
        let mut watched = Vec::new();
        for region in &world.regions {
            watched.push(watch(
                format!("serve in {}", region.name),
                &region.steady.usher,
                Some(region.steady.admin),
            ));
        }
        watched.push(watch("sidecar".into(), &services.sidecar, None));
        watched.push(watch("ping".into(), &services.ping, None));
        Self(watched)
    }

    /// Samples at a pace that suits a run of `length`, until dropped or a process is lost.
    pub async fn follow(&mut self, length: Duration) -> Result<()> {
        let (start, mut ticks) =
            (Instant::now(), interval((length / SAMPLES).max(Duration::from_millis(500))));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            for watched in &mut self.0 {
                let values = watched.read().await?;
                watched.samples.push((start.elapsed().as_secs_f64(), values));
            }
        }
    }

    /// In how many processes `gauge` has grown, unless the run was too short to tell.
    pub fn grown(&self, gauge: Gauge) -> Option<usize> {
        let trends = self.0.iter().filter_map(|watched| watched.trend(gauge));
        trends.map(|trend| usize::from(gauge.has_grown(trend))).reduce(|sum, grown| sum + grown)
    }

    pub fn markdown(&self) -> String {
        let mut text = "| Process | Memory, MiB | Tasks | File descriptors |\n|---|---|---|---|".to_owned();
        for watched in &self.0 {
            let cell = |gauge: Gauge| {
                let Some((early, late)) = watched.trend(gauge) else { return "not measured".to_owned() };
                let decimals = usize::from(matches!(gauge, Gauge::Memory));
                let mark = if gauge.has_grown((early, late)) { " GREW" } else { "" };
                format!("{early:.decimals$} → {late:.decimals$}{mark}")
            };
            let _ = write!(text, "\n| {} | {} |", watched.name, GAUGES.map(cell).join(" | "));
        }
        text
    }

    pub fn csv(&self) -> String {
        let mut text = "process,seconds,memory_mib,tasks,file_descriptors\n".to_owned();
        for Watched { name, samples, .. } in &self.0 {
            for (seconds, values) in samples {
                let values = values.map(|value| value.map(|value| value.to_string()).unwrap_or_default());
                let _ = writeln!(text, "{name},{seconds:.1},{}", values.join(","));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_leak_is_growth_but_warming_up_and_spikes_are_not() {
        let grows = |value: fn(f64) -> f64| {
            let values: Vec<_> = (0..300).map(|sample| value(sample.into())).collect();
            Gauge::Tasks.has_grown(early_and_late(&values).unwrap())
        };
        assert!(grows(|sample| 50.0 + sample / 10.0));
        assert!(grows(|sample| if sample < 200.0 { 50.0 } else { 70.0 }));
        assert!(!grows(|sample| 50.0 + sample.min(60.0)));
        assert!(!grows(|sample| if sample > 280.0 { 500.0 } else { 50.0 }));
    }
}
