//! Prints the gateway's answer.

use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;
use tonic::{Code, Response, Status};

use crate::{
    cli::output::Format,
    terminal::{note, print, printable, table},
    wire::{json, pb::allocation::AllocationResponse, servers::host_and_port},
};

pub fn allocated(reply: &Response<AllocationResponse>, format: Format) -> anyhow::Result<()> {
    let server = reply.get_ref();
    // Agones can be set to answer "none" with an empty success.
    ensure!(!server.game_server_name.is_empty(), "the gateway answered, but named no server");
    if format == Format::Json {
        return print(String::from_utf8_lossy(&json::encode(server)));
    }
    let cluster = reply.metadata().get("usher-cluster").and_then(|name| name.to_str().ok());
    print(table(rows(server, cluster)))
}

fn rows(server: &AllocationResponse, cluster: Option<&str>) -> Vec<[String; 2]> {
    let mut rows = Vec::new();
    let mut row = |heading: &str, text: String| rows.push([heading.to_owned(), text]);
    row("server", server.game_server_name.clone());
    for port in &server.ports {
        let name = if port.name.is_empty() { String::new() } else { format!(" ({})", port.name) };
        row("address", host_and_port(&server.address, Some(port.port)) + &name);
    }
    if server.ports.is_empty() {
        row("address", server.address.clone());
    }
    row("node", server.node_name.clone());
    let source = &server.source;
    row("cluster", cluster.map_or_else(|| source.clone(), |name| format!("{name} ({source})")));
    for (name, counter) in &server.counters {
        let (count, capacity) = (counter.count.unwrap_or(0), counter.capacity.unwrap_or(0));
        row("counter", format!("{name}: {count} of {capacity}"));
    }
    for (name, list) in &server.lists {
        let (count, capacity) = (list.values.len(), list.capacity.unwrap_or(0));
        row("list", format!("{name}: {count} of {capacity} [{}]", list.values.join(", ")));
    }
    for (key, value) in server.metadata.iter().flat_map(|metadata| &metadata.labels) {
        row("label", format!("{key}={value}"));
    }
    rows
}

/// Returns the exit code that goes with it.
pub fn refused(status: &Status, format: Format) -> anyhow::Result<ExitCode> {
    match format {
        Format::Json => {
            print(json!({"code": i32::from(status.code()), "message": status.message(), "details": []}))?;
        }
        Format::Text => note(format_args!("error: {:?}: {}", status.code(), printable(status.message()))),
    }
    Ok(ExitCode::from(match status.code() {
        Code::InvalidArgument | Code::OutOfRange => 2,
        Code::ResourceExhausted => 3,
        Code::Unavailable | Code::DeadlineExceeded | Code::Aborted | Code::Cancelled => 4,
        Code::FailedPrecondition | Code::PermissionDenied | Code::Unauthenticated => 5,
        _ => 1,
    }))
}
