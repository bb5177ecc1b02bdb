//! Checked settings: feature gates, values in Go's syntax, text and YAML files, and the layering of flags
//! over the environment over a settings file.

mod duration;
mod gates;
pub mod layers;
mod text;
pub mod watched;

pub use duration::{DurationError, parse_duration};
pub use gates::{Gate, Gates};
pub use text::{ReadError, decode_text, manifest_documents, read_text, yaml_documents};

/// Reads a boolean in any spelling that Go's programs or YAML authors use.
pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "on" => Ok(true),
        "false" | "f" | "0" | "no" | "off" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}
