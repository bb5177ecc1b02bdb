//! Logs on standard error: one JSON object a line, or text for a person.

use std::{
    convert::Infallible,
    error::Error,
    fmt::{self, Write as _},
    io::{self, IsTerminal},
};

use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer, Registry,
    field::RecordFields,
    filter::{FilterExt, Targets, filter_fn},
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{DefaultFields, Writer},
    },
    layer::SubscriberExt,
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use super::trace_id;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// What to log, and how.
#[derive(Clone, Debug, clap::Args)]
pub struct LogArgs {
    /// The least severe messages to log: error, warn, info, debug or trace
    #[arg(long, env = "LOG_LEVEL", value_name = "LEVEL", default_value = "info", value_parser = parse_level)]
    pub log_level: Level,

    /// One JSON object a line, or text for a person to read
    #[arg(long, env = "USHER_LOG_FORMAT", value_name = "FORMAT", default_value = "json", ignore_case = true)]
    pub log_format: LogFormat,
}

/// Takes Agones' names. As there, an unknown level means info: a typo here should not take a service down.
fn parse_level(name: &str) -> Result<Level, Infallible> {
    Ok(match name.trim().to_ascii_lowercase().as_str() {
        "panic" | "fatal" | "error" => Level::ERROR,
        "warn" | "warning" => Level::WARN,
        "debug" => Level::DEBUG,
        "trace" => Level::TRACE,
        _ => Level::INFO,
    })
}

impl LogArgs {
    /// Starts logging for the whole process. Later calls change nothing.
    pub fn install(&self) {
        self.install_with(None);
    }

    pub(super) fn install_with(&self, traces: Option<Box<dyn Layer<Registry> + Send + Sync>>) {
        // Libraries are chatty, so below a warning they are logged only at `trace`.
        let libraries =
            if self.log_level == Level::TRACE { Level::DEBUG } else { self.log_level.min(Level::WARN) };
        // Lines do not show spans, so unless traces are exported a span costs nothing.
        #[expect(
            clippy::redundant_closure_for_method_calls,
            reason = "the method is not general over lifetimes"
        )]
        let filter = Targets::new()
            .with_default(libraries)
            // A target matches by prefix, so this covers the `usher_*` crates too.
            .with_target("usher", self.log_level)
            // A quiet log must still say who did what.
            .with_target("usher::audit", self.log_level.max(Level::INFO))
            .and(filter_fn(|metadata| metadata.is_event()));
        // Reporting a failed write would panic when it is standard error that has closed.
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let lines = match self.log_format {
            LogFormat::Json => lines.event_format(JsonLines).boxed(),
            LogFormat::Text => {
                lines.with_ansi(io::stderr().is_terminal()).with_target(false).fmt_fields(TextFields).boxed()
            }
        };
        let layers: Vec<_> = traces.into_iter().chain([lines.with_filter(filter).boxed()]).collect();
        let _ = Registry::default().with(layers).try_init();
    }
}

/// An error and its causes on one line, leaving out each cause that its parent has already quoted.
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let mut line = without_excerpt(error);
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = without_excerpt(cause);
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line.replace('\n', " ")
}

/// The YAML parser follows its message with the lines around the fault, which in a kubeconfig hold credentials.
fn without_excerpt(error: &dyn Error) -> String {
    let message = error.to_string();
    match message.split_once('\n') {
        Some((head, rest)) if rest.trim_start().starts_with("--> ") => head.to_owned(),
        _ => message,
    }
}

/// The usual text, and the trace's id. A line break in a field is escaped, so that it cannot pass for a line.
struct TextFields;

impl<'a> FormatFields<'a> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut line: Writer<'a>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        text.chars().try_for_each(|c| {
            if c.is_control() { write!(line, "{}", c.escape_default()) } else { line.write_char(c) }
        })?;
        trace_id().map_or(Ok(()), |id| write!(line, " trace_id={id}"))
    }
}

/// `time`, `severity` and `message` are the keys that Agones writes and that Cloud Logging reads.
struct JsonLines;

impl<S, N> FormatEvent<S, N> for JsonLines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let severity = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        write!(line, r#"{{"time":"{:.6}","severity":"{severity}""#, jiff::Timestamp::now())?;
        let mut fields = JsonFields(String::new());
        event.record(&mut fields);
        line.write_str(&fields.0)?;
        trace_id().map_or(Ok(()), |id| write!(line, r#","trace_id":"{id}""#))?;
        // Every logger of usher's starts with `usher::`, whichever of its crates the code is in.
        let logger = match event.metadata().target().strip_prefix("usher_") {
            Some(rest) => format!("usher::{rest}"),
            None => event.metadata().target().to_owned(),
        };
        writeln!(line, r#","logger":{}}}"#, Value::from(logger))
    }
}

/// An event's fields as members of a JSON object, each after a comma.
struct JsonFields(String);

impl JsonFields {
    fn write(&mut self, field: &Field, value: impl Into<Value>) {
        let _ = write!(self.0, ",{}:{}", Value::from(field.name()), value.into());
    }
}

impl Visit for JsonFields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.write(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.write(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.write(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.write(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.write(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.write(field, value);
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.write(field, causes(error));
    }
}
