//! Between the allocation service's messages and the allocator's types, in both directions.

mod envelope;
mod request;
mod response;
#[cfg(test)]
mod tests;

pub use self::{
    envelope::{Envelope, MultiClusterSetting},
    request::{map_values, read_request, write_forward, write_request},
    response::{read_response, write_response},
};
