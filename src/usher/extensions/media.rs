//! JSON or YAML, in and out.

use std::{convert::Infallible, fmt::Display};

use axum::extract::FromRequestParts;
use http::{
    HeaderMap, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
    request::Parts,
};
use serde_json::Value;

use super::bulk;
use crate::{
    config::{decode_text, manifest_documents},
    net::{Body, respond},
    wire::status::Status,
};

const JSON: &str = "application/json";
const YAML: &str = "application/yaml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Media {
    Json,
    Yaml,
}

/// Extracts the type that the caller accepts.
impl<S: Sync> FromRequestParts<S> for Media {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::accepted(&head.headers))
    }
}

impl Media {
    fn named(header: &str) -> Option<Self> {
        match header.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            JSON | "*/*" | "application/*" => Some(Self::Json),
            YAML => Some(Self::Yaml),
            _ => None,
        }
    }

    /// As for the API server itself, a body of no stated type is JSON.
    pub fn sent(headers: &HeaderMap) -> Result<Self, Status> {
        let stated =
            headers.get(CONTENT_TYPE).map_or(Some(Self::Json), |value| Self::named(value.to_str().ok()?));
        stated
            .ok_or_else(|| Status::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("send {JSON} or {YAML}")))
    }

    /// JSON when nothing fits. Refusing would come too late: the server has been allocated by then.
    pub fn accepted(headers: &HeaderMap) -> Self {
        let weight = |offer: &str| {
            let stated = offer.split(';').find_map(|parameter| parameter.trim().strip_prefix("q="));
            stated.and_then(|weight| weight.parse().ok()).unwrap_or(1.0f32)
        };
        let offers =
            headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).flat_map(|v| v.split(','));
        let known = offers.filter_map(|offer| Some((Self::named(offer)?, weight(offer))));
        known.fold((Self::Json, 0.0), |best, offer| if offer.1 > best.1 { offer } else { best }).0
    }

    pub fn decode(self, body: &[u8]) -> Result<Value, Status> {
        let unreadable = |cause: &dyn Display| Status::bad_request(format!("cannot read the body: {cause}"));
        let text = decode_text(body).map_err(|error| unreadable(&error))?;
        if self == Self::Json {
            bulk::check(text.as_bytes())?;
            return serde_json::from_str(&text).map_err(|error| unreadable(&error));
        }
        match <[Value; 1]>::try_from(manifest_documents(&text).map_err(|error| unreadable(&error))?) {
            Ok([document]) => Ok(document),
            Err(_) => Err(unreadable(&"it must hold exactly one document")),
        }
    }

    pub fn refuse(self, status: &Status) -> Response<Body> {
        self.respond(status.code, &status.to_json())
    }

    pub fn respond(self, status: StatusCode, object: &Value) -> Response<Body> {
        match (self == Self::Yaml).then(|| serde_saphyr::to_string(object)) {
            Some(Ok(yaml)) => respond(status, YAML, yaml),
            _ => respond(status, JSON, object.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_offer_that_can_be_met_wins() {
        for (accept, expected) in [
            ("application/vnd.kubernetes.protobuf", Media::Json),
            ("application/vnd.kubernetes.protobuf, Application/YAML", Media::Yaml),
            ("application/json, application/yaml", Media::Json),
            ("*/*; q=0.5, application/yaml", Media::Yaml),
            ("application/yaml;q=0", Media::Json),
        ] {
            assert_eq!(
                Media::accepted(&[(ACCEPT, accept.parse().unwrap())].into_iter().collect()),
                expected,
                "{accept}"
            );
        }
    }
}
