//! Protobuf messages, their JSON form and error codes, and Kubernetes' `Status`.

pub mod allocation;
pub mod failure;
pub mod headers;
pub mod json;
pub mod matchmaking;
#[cfg(test)]
mod openapi;
pub mod report;
pub mod rest;
pub mod servers;
pub mod status;

use futures::{Stream, StreamExt as _, stream};

/// The encoded `FileDescriptorSet` of everything under `proto/`, with its imports and comments.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// What gRPC puts before each message: a flag for compression, and a length.
pub const GRPC_PREFIX: usize = 5;

/// The OpenAPI document of the gateway's REST routes.
pub const OPENAPI: &str = include_str!("../../proto/openapi.json");

/// A caller's text for an error message: escaped, and cut short because gRPC sends that in a header.
pub fn quote(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(120)])
}

/// `items` up to its first error, and that error. It then ends at once, and drops the rest.
pub fn through_first_error<T, E>(
    items: impl Stream<Item = Result<T, E>>,
) -> impl Stream<Item = Result<T, E>> {
    stream::try_unfold(Box::pin(items), |mut items| async {
        Ok(items.next().await.transpose()?.map(|item| (item, items)))
    })
}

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
