//! Checked settings: text and YAML files, and the layering of flags
//! over the environment over a settings file.

pub mod layers;
mod text;
pub mod watched;

pub use layers::flag_defaults;
pub use text::{decode, decode_text, manifest_documents, read_text, yaml_documents};
