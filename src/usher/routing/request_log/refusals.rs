//! How often each Fleet was asked for in vain, which tells a Fleet that is full from one that does not exist.

use usher_kube::ObjectKey;

/// Callers choose the names, so only the first few of a step are kept.
const MAX_FLEETS: usize = 16;

#[derive(Default)]
pub struct Refusals(Vec<(ObjectKey, u32)>);

impl Refusals {
    pub fn count(&mut self, namespace: &str, fleet: &str) {
        match self.0.iter().position(|(key, _)| key.name == fleet && key.namespace == namespace) {
            Some(known) => self.0[known].1 += 1,
            None if self.0.len() < MAX_FLEETS => self.0.push((ObjectKey::new(namespace, fleet), 1)),
            None => {}
        }
    }

    pub fn by_fleet(&self) -> &[(ObjectKey, u32)] {
        &self.0
    }
}
