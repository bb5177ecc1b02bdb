//! Being told of an allocation, whether or not its caller is still there.

use std::{fmt, sync::Arc};

use super::Routed;

#[derive(Clone)]
pub struct Witness(Arc<dyn Fn(&Routed) + Send + Sync>);

impl Witness {
    pub fn new(note: impl Fn(&Routed) + Send + Sync + 'static) -> Self {
        Self(Arc::new(note))
    }

    pub fn saw(&self, routed: &Routed) {
        self.0(routed);
    }
}

impl fmt::Debug for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Witness")
    }
}
