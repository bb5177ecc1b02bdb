//! `usher status`: what the status page shows, in a terminal.

mod text;

use std::{env, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context as _, anyhow};
use http::Uri;
use usher_api::parse_duration;

use super::{modes::GivenFlags, output::Format};
use crate::{
    admin::status::{Severity, Status},
    dev,
    ops::status::fetch,
    routing::Search,
    runtime::single_threaded,
    terminal::print,
};

const DEFAULT_ADDRESS: &str = "localhost:8080";
const DEFAULT_PORT: u16 = 8080;
const HAS_PROBLEMS: u8 = 3;

const AFTER_HELP: &str = "\
Exit codes:
  0  all is well, or there are only notices
  1  the status could not be read
  2  the arguments are invalid
  3  it reports a problem, or --find found nothing or could not ask a cluster

Examples:
  usher status
  usher status localhost:8080 --recent 20
  usher status --find m-42
  usher status -o json | jq '.problems'";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The admin port, as HOST:PORT or a URL [default: the running `usher dev`, or else localhost:8080]
    #[arg(env = "USHER_STATUS_ADDRESS", value_parser = parse_address)]
    address: Option<Uri>,

    /// How to print it. JSON has everything that the page draws
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,

    /// How many recent requests to list as text
    #[arg(long, value_name = "N", default_value_t = 5)]
    recent: usize,

    /// Look for a match in every region instead, by a match's label, a list's value, a server's name or KEY=VALUE
    #[arg(long, value_name = "TEXT", conflicts_with = "recent")]
    find: Option<String>,

    /// How long to wait for the answer
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    timeout: Duration,
}

impl Args {
    pub fn refuse_unused(&self, given: &GivenFlags) -> anyhow::Result<()> {
        match self.output {
            Format::Json => given.refuse(&["recent"], "with --output json, which lists them all"),
            Format::Text => Ok(()),
        }
    }
}

/// The URL of the status, from that of the page or the port.
fn parse_address(text: &str) -> Result<Uri, &'static str> {
    let text = text.trim().trim_end_matches("status.json").trim_end_matches('/');
    let base = match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => format!("http://localhost:{port}"),
        Err(_) if text.contains("://") => text.to_owned(),
        Err(_) if text.contains(':') && !text.ends_with(']') => format!("http://{text}"),
        Err(_) => format!("http://{text}:{DEFAULT_PORT}"),
    };
    let is_sound = |uri: &Uri| {
        // `Uri` reads a port that is out of range as none.
        let has_port_or_none =
            uri.port().is_some() || uri.authority().map(http::uri::Authority::as_str) == uri.host();
        let has_host = uri.host().is_some_and(|host| !host.is_empty());
        matches!(uri.scheme_str(), Some("http" | "https"))
            && has_host
            && has_port_or_none
            && uri.query().is_none()
    };
    let uri = format!("{base}/status.json").parse().ok();
    uri.filter(is_sound).ok_or("expected HOST:PORT, or the status page's URL")
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let chosen = env::var_os(dev::directory::VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let usual =
        || parse_address(&dev::status_page(chosen.as_deref()).unwrap_or_else(|| DEFAULT_ADDRESS.to_owned()));
    let uri = args.address.clone().map_or_else(usual, Ok).map_err(|rule| anyhow!(rule))?;
    let uri = args.find.as_ref().map_or(Ok(uri.clone()), |text| search_at(&uri, text))?;
    let body = single_threaded(async {
        let late = |_| anyhow!("there was no answer within {:?}", args.timeout);
        tokio::time::timeout(args.timeout, fetch(&uri)).await.map_err(late)?
    });
    let body = body.with_context(|| format!("cannot read {uri}, which should be usher's admin port"))?;
    let unexpected = || format!("{uri} did not answer with usher's status");
    let (text, is_well) = if args.find.is_some() {
        let search: Search = serde_json::from_slice(&body).with_context(unexpected)?;
        (text::render_search(&search), !search.servers.is_empty() && search.unreachable.is_empty())
    } else {
        let status: Status = serde_json::from_slice(&body).with_context(unexpected)?;
        let is_well = status.problems.iter().all(|problem| problem.severity == Severity::Notice);
        (text::render(&status, uri.authority().map_or("", |at| at.as_str()), args.recent), is_well)
    };
    match args.output {
        // As it came, with whatever a newer usher has added.
        Format::Json => print(format_args!("{:#}", serde_json::from_slice::<serde_json::Value>(&body)?))?,
        Format::Text => print(text)?,
    }
    Ok(if is_well { ExitCode::SUCCESS } else { HAS_PROBLEMS.into() })
}

/// The URL of a search, from that of the status.
fn search_at(status: &Uri, text: &str) -> anyhow::Result<Uri> {
    let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", text).finish();
    let url = format!("{}search.json?{query}", status.to_string().trim_end_matches("status.json"));
    url.parse().context("--find is too long")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (text, expected) in [
            (":9090", Some("http://localhost:9090")),
            ("usher.games", Some("http://usher.games:8080")),
            ("[::1]", Some("http://[::1]:8080")),
            (" http://127.0.0.1:41000/ ", Some("http://127.0.0.1:41000")),
            ("https://ops.example/eu/status.json", Some("https://ops.example/eu")),
            ("localhost:99999", None),
            ("ftp://host", None),
            ("", None),
        ] {
            let read = parse_address(text).ok().map(|uri| uri.to_string());
            assert_eq!(read, expected.map(|base| format!("{base}/status.json")), "{text}");
        }
    }
}
