//! Where one signal is sent and how, by the variables of OpenTelemetry's exporter specification.
//!
//! The exporter reads those for headers and compression itself.

use std::{path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context as _, anyhow, bail};
use http::{
    Uri,
    uri::{Authority, Scheme},
};

/// Shorter than the specification's, so that an export fits in the time that shutdown has.
const TIMEOUT: Duration = Duration::from_secs(4);
const GRPC_PORT: u16 = 4317;
const HTTP_PORT: u16 = 4318;

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Signal {
    Metrics,
    Traces,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Http,
}

/// A collector's address, as it was written. An empty one names none.
#[derive(Clone, Debug, Default)]
pub struct Collector(Option<Address>);

#[derive(Clone, Debug)]
struct Address {
    scheme: Option<Scheme>,
    authority: Authority,
    path: String,
}

impl FromStr for Collector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a URL such as http://collector:4317, or a host and a port";
        let text = text.trim();
        if text.is_empty() {
            return Ok(Self(None));
        }
        let text = ["dns:///", "dns:"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        let (scheme, rest) = match text.split_once("://") {
            None => (None, text),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Some(Scheme::HTTP), rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Some(Scheme::HTTPS), rest),
            Some(_) => return Err(EXPECTED),
        };
        let uri: Uri = format!("http://{rest}").parse().or(Err(EXPECTED))?;
        let authority = uri.authority().ok_or(EXPECTED)?.clone();
        if authority.as_str().contains('@') {
            return Err("credentials go in OTEL_EXPORTER_OTLP_HEADERS, and not in the URL");
        }
        let has_bad_port = authority.as_str() != authority.host() && authority.port_u16().is_none();
        if authority.host().is_empty() || has_bad_port {
            return Err(EXPECTED);
        }
        let path =
            uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
        Ok(Self(Some(Address { scheme, authority, path })))
    }
}

impl Address {
    /// gRPC takes no path, and has a port of its own.
    fn likely_protocol(&self) -> Protocol {
        match self.authority.port_u16() {
            Some(GRPC_PORT) => Protocol::Grpc,
            Some(HTTP_PORT) => Protocol::Http,
            _ if self.path == "/" => Protocol::Grpc,
            _ => Protocol::Http,
        }
    }

    fn path_of(&self, signal: Signal) -> String {
        let (base, query) = self.path.split_at(self.path.find('?').unwrap_or(self.path.len()));
        format!("{}/v1/{}{query}", base.trim_end_matches('/'), signal.to_string().to_lowercase())
    }
}

#[derive(Debug)]
pub struct Destination {
    pub protocol: Protocol,
    pub url: Uri,
    pub timeout: Duration,
    /// The CA to trust in place of the system's.
    pub ca: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Destination {
    /// None if the signal goes nowhere. `base` is the collector for every signal, and `variable` reads the environment.
    pub fn of(
        signal: Signal,
        base: Option<&Collector>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let read = |name: String| {
            let value = variable(&name)?.trim().to_owned();
            (!value.is_empty()).then_some((name, value))
        };
        let own = |setting: &str| read(format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"));
        let setting = |setting: &str| own(setting).or_else(|| read(format!("OTEL_EXPORTER_OTLP_{setting}")));
        let is = |found: Option<(_, String)>, word| {
            found.is_some_and(|(_, value)| value.eq_ignore_ascii_case(word))
        };
        let others = read(format!("OTEL_{signal}_EXPORTER"));
        if is(read("OTEL_SDK_DISABLED".into()), "true") || is(others, "none") {
            return Ok(None);
        }

        let parse = |(name, value): (String, String)| {
            value.parse::<Collector>().map_err(|why| anyhow!("{name}: {why}"))
        };
        let of_signal = own("ENDPOINT").map(parse).transpose()?;
        let Some(Collector(Some(address))) = of_signal.as_ref().or(base) else { return Ok(None) };
        let protocol = match setting("PROTOCOL") {
            None => address.likely_protocol(),
            Some((name, value)) => match value.to_ascii_lowercase().as_str() {
                "grpc" => Protocol::Grpc,
                // A collector takes both encodings at one address.
                "http/protobuf" | "http/json" | "http" => Protocol::Http,
                _ => bail!("{name}: expected grpc or http/protobuf, not {value:?}"),
            },
        };
        let path = match protocol {
            Protocol::Grpc => "/".to_owned(),
            Protocol::Http if of_signal.is_some() => address.path.clone(),
            Protocol::Http => address.path_of(signal),
        };
        let unwritten = if is(setting("INSECURE"), "true") { Scheme::HTTP } else { Scheme::HTTPS };
        let url = Uri::builder().scheme(address.scheme.clone().unwrap_or(unwritten));
        let url = url.authority(address.authority.clone()).path_and_query(path).build()?;

        let timeout = match setting("TIMEOUT") {
            None => TIMEOUT,
            Some((name, value)) => {
                match value.parse::<u32>().with_context(|| format!("{name}: expected milliseconds"))? {
                    // Zero means no limit.
                    0 => Duration::from_millis(u32::MAX.into()),
                    milliseconds => Duration::from_millis(milliseconds.into()),
                }
            }
        };
        let identity = match (setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY")) {
            (Some((_, certificate)), Some((_, key))) => Some((certificate.into(), key.into())),
            (None, None) => None,
            (Some((name, _)), None) | (None, Some((name, _))) => {
                bail!("{name}: a client certificate and its key must be given together")
            }
        };
        Ok(Some(Self {
            protocol,
            url,
            timeout,
            ca: setting("CERTIFICATE").map(|(_, file)| file.into()),
            identity,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` are `NAME=value`, with `*` for the prefix that most share.
    fn traces_go(base: &str, variables: &str) -> String {
        let variables = variables.replace('*', "OTEL_EXPORTER_OTLP_");
        let variable = |name: &str| {
            variables.split(' ').find_map(|each| Some(each.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        let base = base.parse().map_err(anyhow::Error::msg);
        match base.and_then(|base| Destination::of(Signal::Traces, Some(&base), variable)) {
            Ok(Some(Destination { protocol, url, .. })) => format!("{protocol:?} {url}"),
            Ok(None) => "nowhere".to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn an_endpoint_is_read_as_other_sdks_read_it() {
        for (base, variables, expected) in [
            ("http://c:4317", "", "Grpc http://c:4317/"),
            (" HTTPS://c/\r\n", "", "Grpc https://c/"),
            ("http://c:4317/ignored", "", "Grpc http://c:4317/"),
            ("c:4317", "", "Grpc https://c:4317/"),
            ("dns:///c:4317", "*INSECURE=True", "Grpc http://c:4317/"),
            ("[::1]:4317", "*INSECURE=true *TRACES_INSECURE=false", "Grpc https://[::1]:4317/"),
            ("https://c:4317", "*INSECURE=true", "Grpc https://c:4317/"),
            ("http://c:4318", "", "Http http://c:4318/v1/traces"),
            ("http://c:4318", "*PROTOCOL=grpc", "Grpc http://c:4318/"),
            ("https://c/otlp/?team=a", "", "Http https://c/otlp/v1/traces?team=a"),
            ("https://c", "*PROTOCOL=grpc *TRACES_PROTOCOL=http/protobuf", "Http https://c/v1/traces"),
            ("https://c", "*PROTOCOL=http/json *TRACES_PROTOCOL=", "Http https://c/v1/traces"),
            ("http://c:4317", "*TRACES_ENDPOINT=http://d:4318", "Http http://d:4318/"),
            ("", "*TRACES_ENDPOINT=https://d/v1/traces/", "Http https://d/v1/traces/"),
            ("", "*METRICS_ENDPOINT=http://d:4318 *PROTOCOL=thrift", "nowhere"),
            ("http://c:4317", "OTEL_TRACES_EXPORTER=none", "nowhere"),
            ("http://c:4317", "OTEL_METRICS_EXPORTER=none", "Grpc http://c:4317/"),
            ("http://c:4317", "OTEL_SDK_DISABLED=true", "nowhere"),
        ] {
            assert_eq!(traces_go(base, variables), expected, "{base} {variables}");
        }
    }

    #[test]
    fn what_cannot_work_is_refused_by_name() {
        for (base, variables, expected) in [
            ("unix:///run/otel.sock", "", "expected a URL"),
            ("unix:/run/otel.sock", "", "expected a URL"),
            ("http://:4317", "", "expected a URL"),
            ("c:99999", "", "expected a URL"),
            ("https://ann:secret@c", "", "credentials go in"),
            ("", "*TRACES_ENDPOINT=ftp://c", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: expected"),
            ("c", "*PROTOCOL=thrift", "OTEL_EXPORTER_OTLP_PROTOCOL: expected"),
            ("c", "*TIMEOUT=5s", "OTEL_EXPORTER_OTLP_TIMEOUT: expected"),
            ("c", "*CLIENT_KEY=tls.key", "OTEL_EXPORTER_OTLP_CLIENT_KEY: a client"),
        ] {
            let refusal = traces_go(base, variables);
            assert!(refusal.starts_with(expected), "{base} {variables}: {refusal}");
        }
    }
}
