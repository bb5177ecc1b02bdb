//! A hook that is told of an allocation, whether or not its caller is still there.

use std::{fmt, sync::Arc};

use super::Routed;

#[derive(Clone)]
pub struct AuditHook(Arc<dyn Fn(&Routed) + Send + Sync>);

impl AuditHook {
    pub fn new(note: impl Fn(&Routed) + Send + Sync + 'static) -> Self {
        Self(Arc::new(note))
    }

    pub fn allocated(&self, routed: &Routed) {
        self.0(routed);
    }
}

impl fmt::Debug for AuditHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AuditHook")
    }
}
