//! Input past each limit of docs/limits.md, sent to processes under a memory cap, beside ordinary callers.

mod floods;
mod inputs;
mod world;
