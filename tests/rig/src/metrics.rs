//! Reading Prometheus' text format.

/// One scrape.
#[derive(Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of the series called `name` that have all of `labels`, or `None` if there is no such series.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let wanted: Vec<_> = labels.iter().map(|(key, value)| format!(",{key}={value:?}")).collect();
        let value = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let labels =
                if series.is_empty() { String::new() } else { format!(",{}", series.strip_prefix('{')?) };
            wanted.iter().all(|label| labels.contains(label)).then(|| value.parse::<f64>().ok())?
        };
        self.text.lines().filter_map(value).reduce(|sum, value| sum + value)
    }

    /// As [`Metrics::get`], with 0 for a counter that has not been touched.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.get(name, labels).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_matched_by_whole_name_and_whole_label() {
        let text = "# HELP calls x\ncalls{a=\"1\",to=\"eu\"} 2\ncalls{to=\"us\"} 3\ncalls{auto=\"eu\"} 5\ncalls_sum 7\nup 1\n";
        let metrics = Metrics { text: text.into() };
        assert_eq!(metrics.get("calls", &[]), Some(10.0));
        assert_eq!(metrics.get("calls", &[("to", "eu")]), Some(2.0));
        assert_eq!(metrics.get("calls", &[("to", "e")]), None);
        assert_eq!(metrics.get("up", &[]), Some(1.0));
    }
}
