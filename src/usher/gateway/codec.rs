//! The encoding of a unary call: gRPC or JSON.

use http::Response;
use prost::Name;
use tonic::Status;

use super::{MAX_MESSAGE, RequestBody, unary};
use crate::{
    net::{Body, read_body},
    wire::{json, rest},
};

#[derive(Clone, Copy)]
pub enum Codec {
    Grpc,
    Json,
}

impl Codec {
    pub async fn read<M: Name + Default>(self, body: impl RequestBody) -> Result<M, Status> {
        match self {
            Self::Grpc => unary::read(body).await,
            Self::Json => Ok(json::decode(&read_body(body, MAX_MESSAGE).await?)?),
        }
    }

    pub fn reply(self, message: &impl Name) -> Response<Body> {
        match self {
            Self::Grpc => unary::reply(message),
            Self::Json => rest::reply(message),
        }
    }

    pub fn error(self, status: Status) -> Response<Body> {
        match self {
            Self::Grpc => status.into_http(),
            Self::Json => {
                let mut response = rest::error(&status);
                response.headers_mut().extend(status.metadata().clone().into_headers());
                response
            }
        }
    }
}
