//! Names for the objects that controllers create, and the references to their owners.
//!
//! The names look like those of `generateName`, but are chosen here: a create whose answer is lost can then be
//! looked up.

use kube::Resource;
use serde_json::{Value, json};

/// Kubernetes' own alphabet, which spells no words.
const ALPHABET: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
/// The whole name must fit a label value.
const LONGEST_PREFIX: usize = 63 - SUFFIX;

/// The name for a child of `owner`, with a suffix made from `number`.
pub fn child(owner: &str, number: u64) -> String {
    let mut name: String = owner.chars().chain(['-']).take(LONGEST_PREFIX).collect();
    let base = ALPHABET.len() as u64;
    let digits = std::iter::successors(Some(number), |rest| Some(rest / base)).take(SUFFIX);
    name.extend(digits.map(|rest| char::from(ALPHABET[(rest % base) as usize])));
    name
}

/// The `ownerReferences` entry that makes `K` an object's controller.
pub fn controlled_by<K: Resource<DynamicType = ()>>(name: &str, uid: &str) -> Value {
    json!({
        "apiVersion": K::api_version(&()),
        "kind": K::kind(&()),
        "name": name,
        "uid": uid,
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_of_the_longest_name_still_fits_a_label() {
        assert_eq!(child("arena", 28), "arena-ccbbb");
        assert_eq!(child(&"x".repeat(63), u64::MAX).len(), 63);
    }
}
