//! The size that a policy asks for, and the Buffer policy's arithmetic.

use usher_api::{BufferPolicy, BufferSize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Minimum,
    Maximum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub replicas: i32,
    /// The bound that shaped the answer, if one did.
    pub limit: Option<Bound>,
}

impl Size {
    pub fn new(replicas: i128, limit: Option<Bound>) -> Self {
        Self { replicas: i32::try_from(replicas.max(0)).unwrap_or(i32::MAX), limit }
    }
}

/// Keeps `spare` servers beyond the `allocated` ones. Reserved and starting servers count as spare.
pub fn for_buffer(policy: &BufferPolicy, spare: BufferSize, allocated: i32) -> Size {
    let wanted = i128::from(allocated) + spare.beside(allocated.into());
    let (min, max) = (i128::from(policy.min_replicas), i128::from(policy.max_replicas));
    if wanted.max(min) > max {
        Size::new(max, Some(Bound::Maximum))
    } else if wanted < min {
        Size::new(min, Some(Bound::Minimum))
    } else {
        Size::new(wanted, None)
    }
}

#[cfg(test)]
mod tests {
    use super::{Bound::*, BufferSize::*, *};

    #[test]
    fn a_buffer_stands_beside_the_allocated_servers_within_its_bounds() {
        for (allocated, spare, min_replicas, max_replicas, replicas, limit) in [
            (8, Fixed(5), 0, 13, 13, None),
            (8, Fixed(5), 0, 10, 10, Some(Maximum)),
            (8, Percent(30), 1, 99, 12, None),
            (7, Percent(30), 1, 99, 10, None),
            (0, Percent(30), 2, 99, 2, Some(Minimum)),
            (i32::MAX, Percent(99), 1, i32::MAX, i32::MAX, Some(Maximum)),
        ] {
            let policy = BufferPolicy { min_replicas, max_replicas, ..Default::default() };
            assert_eq!(
                for_buffer(&policy, spare, allocated),
                Size { replicas, limit },
                "{allocated} {spare:?}"
            );
        }
    }
}
