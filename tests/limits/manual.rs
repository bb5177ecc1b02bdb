//! docs/limits.md against the constants that it describes.

use std::{fs, path::Path};

/// The start of a row's name, and the file and constant that set it.
const ROWS: &[(&str, &str, &str)] = &[
    ("Connections", "server/crowd", "MAX_CONNECTIONS"),
    ("Time for a TLS handshake", "server/connection", "HANDSHAKE_LIMIT"),
    ("Bytes of all unfinished", "server/budget", "HANDSHAKE_BYTES"),
    ("Headers", "server/connection", "MAX_HEADER_BYTES"),
    ("Time for a body", "server/body", "READ_LIMIT"),
    ("An idle HTTP/1", "server/connection", "HTTP1_IDLE_LIMIT"),
    ("Calls on one", "server/connection", "MAX_STREAMS"),
    ("Calls in progress", "server/budget", "MAX_CALLS"),
    ("Bytes of all calls", "server/budget", "REQUEST_BYTES"),
    ("Bytes that are not", "server/budget", "FREE_BYTES"),
    ("Calls that are not", "server/budget", "FREE_CALLS"),
    ("Calls of a modest", "server/budget", "MODEST_CALLS"),
    ("Size of a request", "gateway", "MAX_MESSAGE"),
    ("Entries", "wire/json/census", "MAX_ENTRIES"),
    ("Selectors times", "allocation/validation", "MAX_FIT_TESTS"),
    ("Selectors in", "allocation/validation", "MAX_SELECTORS"),
    ("Priorities", "allocation/validation", "MAX_PRIORITIES"),
    ("Tests in one", "allocation/validation", "MAX_TERMS"),
    ("Values added", "allocation/validation", "MAX_ADDED_BYTES"),
    ("Annotations", "resources/syntax", "MAX_ANNOTATIONS_SIZE"),
    ("`idempotency-key`", "allocation/attempt", "LONGEST_KEY"),
    ("Players", "routing/regions", "MAX_PLAYERS"),
    ("Regions", "routing/regions", "MAX_REGIONS"),
    ("A wait", "routing/call", "LONGEST_WAIT"),
    ("An acknowledgement", "routing/call", "LONGEST_ACKNOWLEDGEMENT"),
    ("Bytes of waiting", "routing/waiting", "MAX_BYTES"),
    ("Distinct selectors", "allocation/want", "MAX_BYTES_OF_WANTS"),
    ("Selectors of a request", "routing/waiting", "LARGEST_WANT"),
    ("A health or reflection", "gateway/health", "MAX_REQUEST_BYTES"),
    ("An AdmissionReview", "extensions/webhooks", "MAX_REVIEW_BYTES"),
    ("A GameServerAllocation", "extensions/allocations", "MAX_BODY_BYTES"),
    ("Values in a JSON", "extensions/bulk", "MAX_VALUES"),
    ("Faults", "extensions/status", "MAX_CAUSES"),
    ("An SDK request", "sdk/ports", "MAX_MESSAGE"),
    ("Open WebSockets", "sdk/ports", "MAX_WEBSOCKETS"),
    ("A health ping", "sdk/streams", "MAX_UNREAD"),
    ("Its labels", "sdk/session/calls", "MAX_OTHER_TEXT"),
    ("A list's capacity", "resources/capacity", "MAX_LIST_CAPACITY"),
    ("An echoed", "ping", "MAX_ECHO"),
    ("Senders", "ping/limit", "MAX_SENDERS"),
    ("A call to a webhook", "controllers/autoscaler/remote", "DEADLINE"),
    ("Redirects", "controllers/autoscaler/remote", "MAX_REDIRECTS"),
    ("A webhook's reply", "controllers/autoscaler/policy", "MAX_REPLY_MIB"),
    ("A Wasm module", "controllers/autoscaler/wasm", "MAX_MODULE_MIB"),
    ("A call to it", "controllers/autoscaler/wasm", "TIME_LIMIT"),
    ("Its memory", "controllers/autoscaler/wasm", "MAX_MEMORY_BYTES"),
    ("Its Extism", "controllers/autoscaler/wasm/extism", "MAX_BLOCK_BYTES"),
    ("Its variables", "controllers/autoscaler/wasm/extism", "MAX_VARIABLE_BYTES"),
    ("Settings", "config/text", "MAX_MIB"),
    ("A listener's certificate", "tls/sources", "MAX_FILE_BYTES"),
    ("Clients in", "gateway/access/rules/file", "MAX_CLIENTS"),
];

/// Set by a library or derived from another, and tried by the tests of the parsers and the sidecar.
const TRIED_ELSEWHERE: [&str; 3] = ["Nesting of JSON", "Nesting of YAML", "A server's annotations"];

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).expect(path)
}

/// In bytes, seconds or things.
fn in_code(file: &str, name: &str) -> Option<u64> {
    let source = read(&format!("src/{file}.rs"));
    let value = source.split_once(&format!("const {name}: "))?.1.split(['=', ';']).nth(1)?;
    let number =
        |text: &str| text.trim_matches(|c: char| !c.is_ascii_digit()).replace('_', "").parse::<u64>().ok();
    Some(match value.split_once("<<") {
        Some((left, right)) => number(left)? << number(right)?,
        _ if value.contains('*') => value.split('*').map(number).product::<Option<_>>()?,
        _ if value.contains("from_mins") => number(value)? * 60,
        _ if name.ends_with("_MIB") => number(value)? << 20,
        _ => number(value)?,
    })
}

fn in_manual(cell: &str) -> Option<u64> {
    let mut words = cell.split_whitespace();
    let number: u64 = words.next()?.replace(',', "").parse().ok()?;
    Some(match words.next().map(|unit| unit.trim_end_matches(',')) {
        Some("KiB") => number << 10,
        Some("MiB") => number << 20,
        _ => number,
    })
}

#[test]
fn every_figure_in_the_manual_is_the_one_in_the_code() {
    let (manual, mut compared) = (read("docs/limits.md"), 0);
    for line in manual.lines() {
        let ["", row, figure, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else { continue };
        let Some(figure) = in_manual(figure).filter(|_| !TRIED_ELSEWHERE.contains(&row)) else { continue };
        let (_, file, name) = ROWS.iter().find(|(start, ..)| row.starts_with(start)).expect(row);
        assert_eq!(Some(figure), in_code(file, name), "{row}");
        compared += 1;
    }
    assert_eq!(compared, ROWS.len());
}
