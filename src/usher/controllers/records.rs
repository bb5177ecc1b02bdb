//! What the controllers remember of each GameServer, Pod and Node: only what their decisions read, taken
//! straight from the watch's JSON.

mod node;
mod pod;
mod server;

pub use node::{Node, is_ipv6, is_superseded};
pub use pod::{Exit, Phase, Pod};
pub use server::{FAILURE, Server};
use usher_kube::FullMetadata as Metadata;
pub use usher_kube::Owner;
