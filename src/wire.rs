//! Protobuf messages, their JSON form and error codes.
