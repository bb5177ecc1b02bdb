//! Samples boiled down to rates, percentiles and errors.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Sample;
use crate::terminal::one_line;

/// A distribution of latencies, to three significant digits.
pub struct Latencies(Histogram<u64>);

impl Latencies {
    /// Of the calls that succeeded: a quick refusal says nothing about how fast allocation is.
    pub fn of<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Self {
        let mut histogram = Histogram::new(3).expect("three digits is a valid precision");
        for sample in samples.into_iter().filter(|sample| sample.outcome.is_ok()) {
            // The histogram grows to fit, so only a value near 2^63 could be refused.
            let _ = histogram.record(sample.latency.as_micros() as u64);
        }
        Self(histogram)
    }

    /// Milliseconds at `percentile`, from 0 to 100, or `None` if no call succeeded.
    pub fn at(&self, percentile: f64) -> Option<f64> {
        (!self.0.is_empty()).then(|| self.0.value_at_percentile(percentile) as f64 / 1e3)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Percentiles {
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Errors {
    pub count: usize,
    pub example: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// From the start until the last call ended.
    pub seconds: f64,
    pub allocated: usize,
    pub failed: usize,
    pub allocated_per_second: f64,
    pub latency_ms: Percentiles,
    pub errors: BTreeMap<String, Errors>,
    pub sources: BTreeMap<String, usize>,
}

impl Summary {
    pub fn of(samples: &[Sample]) -> Self {
        let (mut errors, mut sources) = (BTreeMap::new(), BTreeMap::new());
        for sample in samples {
            match &sample.outcome {
                Ok(answer) => *sources.entry(one_line(&answer.source)).or_default() += 1,
                Err(failure) => {
                    let first = || Errors { count: 0, example: one_line(&failure.message) };
                    errors.entry(failure.code.clone()).or_insert_with(first).count += 1;
                }
            }
        }
        let end = samples.iter().map(|sample| sample.due + sample.latency).max().unwrap_or(Duration::ZERO);
        let (allocated, seconds): (usize, _) = (sources.values().sum(), end.as_secs_f64());
        let latencies = Latencies::of(samples);
        let [p50, p90, p99, p999, max] =
            [50.0, 90.0, 99.0, 99.9, 100.0].map(|percentile| latencies.at(percentile));
        Self {
            seconds,
            allocated,
            failed: samples.len() - allocated,
            allocated_per_second: if seconds > 0.0 { allocated as f64 / seconds } else { 0.0 },
            latency_ms: Percentiles { p50, p90, p99, p999, max },
            errors,
            sources,
        }
    }
}
