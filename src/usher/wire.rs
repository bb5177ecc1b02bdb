//! Protobuf messages, their JSON form and error codes.

pub mod allocation;
pub mod failure;
pub mod headers;
pub mod json;
pub mod matchmaking;
#[cfg(test)]
mod openapi;
pub mod rest;

/// The encoded `FileDescriptorSet` of everything under `proto/`, with its imports and comments.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// What gRPC puts before each message: a flag for compression, and a length.
pub const GRPC_PREFIX: usize = 5;

/// The OpenAPI document of the gateway's REST routes.
pub const OPENAPI: &str = include_str!("../../proto/openapi.json");

/// Messages, clients and servers generated from `proto/`.
#[expect(clippy::too_many_lines, reason = "generated code")]
pub mod pb {
    pub mod allocation {
        tonic::include_proto!("allocation");
    }

    pub mod sdk {
        tonic::include_proto!("agones.dev.sdk");

        pub mod alpha {
            tonic::include_proto!("agones.dev.sdk.alpha");
        }

        pub mod beta {
            tonic::include_proto!("agones.dev.sdk.beta");
        }
    }

    pub mod usher {
        pub use self::v1::*;

        // Generated code finds other packages by its depth.
        mod v1 {
            tonic::include_proto!("usher.v1");
        }
    }
}
