//! Who may press the buttons of `usher dev`.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::controls::check_sender;
use crate::fuzz::{Target, seeds};

pub const TARGETS: &[Target] = &[Target {
    name: "sender",
    run: sender,
    seeds: || seeds(["1\n[::1]:8080\nhttp://[::1]:8080", "1\nlocalhost"]),
}];

fn sender(input: &[u8]) -> bool {
    let values = input.split(|byte| *byte == b'\n').filter_map(|value| HeaderValue::from_bytes(value).ok());
    let names = ["usher-dev", "host", "origin"].map(HeaderName::from_static);
    check_sender(&names.into_iter().zip(values).collect::<HeaderMap>()).is_ok()
}
