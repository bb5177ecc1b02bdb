//! Prints the gateway's answer.

use std::io::{self, Write};

use anyhow::ensure;
use serde_json::json;
use tonic::{Response, Status};

use crate::{
    cli::output::Format,
    terminal::{print, printable, table},
    wire::{json, pb::allocation::AllocationResponse},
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
    let host = &server.address;
    let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
    for port in &server.ports {
        let name = if port.name.is_empty() { String::new() } else { format!(" ({})", port.name) };
        row("address", format!("{host}:{}{name}", port.port));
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

pub fn refused(status: &Status, format: Format) -> anyhow::Result<()> {
    if format == Format::Json {
        return print(json!({"code": i32::from(status.code()), "message": status.message(), "details": []}));
    }
    Ok(writeln!(io::stderr(), "error: {:?}: {}", status.code(), printable(status.message()))?)
}
