//! A recorded trace: counts of arrivals, each from its time until the next.

use anyhow::{Context as _, Result, bail, ensure};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

/// In seconds.
const LONGEST: f64 = 366.0 * 86_400.0;

/// Times in seconds, each with the rate from then on.
pub struct Trace(Vec<(f64, f64)>);

impl Trace {
    /// The first line may be a heading.
    pub fn read(file: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(file);
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut rows: Vec<(f64, f64)> = Vec::new();
        for (index, record) in reader.from_reader(text.as_bytes()).into_records().enumerate() {
            let record = record?;
            let line = record.position().map_or(0, csv::Position::line);
            let count =
                record.get(1).and_then(|count| count.parse().ok()).filter(|n| (0.0..f64::MAX).contains(n));
            match record.get(0).and_then(seconds).zip(count) {
                Some((time, _)) if rows.last().is_some_and(|(last, _)| time <= *last) => {
                    bail!("line {line}: its time is not after that of the line before")
                }
                Some(row) => rows.push(row),
                None if index == 0 || record.iter().all(str::is_empty) => {}
                None => bail!("line {line}: it does not begin with a time, a comma and a count"),
            }
        }
        let (first, last) =
            rows.first().zip(rows.last()).context("it has no line with a time and a count")?;
        ensure!(
            last.0 - first.0 <= LONGEST,
            "it covers more than a year; a time that is a number is in seconds"
        );
        let rates: Vec<_> =
            rows.windows(2).map(|pair| (pair[0].0, pair[0].1 / (pair[1].0 - pair[0].0))).collect();
        ensure!(rates.iter().any(|(_, rate)| *rate > 0.0), "nothing arrives in it");
        Ok(Self(rates))
    }

    /// One for each second, interpolated, and scaled so that the highest is `peak`.
    pub fn rates(&self, peak: f64) -> Vec<f64> {
        let scale = peak / self.0.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
        let between = |pair: &[(f64, f64)]| {
            let [(start, from), (end, to)] = [pair[0], pair[1]];
            let at =
                move |second: i64| scale * (from + (to - from) * (second as f64 - start) / (end - start));
            (start.ceil() as i64..end.ceil() as i64).map(at)
        };
        self.0.windows(2).flat_map(between).collect()
    }
}

fn seconds(text: &str) -> Option<f64> {
    let civil = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let dated = || text.parse::<Timestamp>().ok().or_else(civil).map(|time| time.as_duration().as_secs_f64());
    text.parse().ok().filter(|seconds: &f64| seconds.is_finite()).or_else(dated)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_read_as_people_save_it_and_a_fault_is_named() {
        for text in [
            "time,count\n0,2\n2,6\n4,0\n",
            "\u{feff}\"1998-06-25 10:59:00\", 1, eu\r\n1998-06-25T10:59:02Z,3\r\n,\r\n1998-06-25 10:59:04,9",
        ] {
            assert_eq!(Trace::read(text.as_bytes()).unwrap().rates(3.0), [1.0, 2.0], "{text:?}");
        }
        for (text, fault) in [
            ("time,count\n", "no line"),
            ("0,1\n1,many\n", "line 2"),
            ("0,1\n1,-1\n", "line 2"),
            ("5,1\n4,1\n", "not after"),
            ("0,0\n1,0\n", "nothing arrives"),
            ("0,1\n1700000000000,1\n", "more than a year"),
        ] {
            let error = Trace::read(text.as_bytes()).err().unwrap().to_string();
            assert!(error.contains(fault), "{text:?}: {error}");
        }
    }
}
