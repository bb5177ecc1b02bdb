//! `usher dev`, the store that it runs on, and the client commands, as a user meets them.

mod store;
