//! Kubernetes' rules for names, labels and annotations. An error says what the text must be.

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

/// The most that the keys and values of one object's annotations may add up to, in bytes.
pub const MAX_ANNOTATIONS_SIZE: usize = 256 * 1024;

/// A name, optionally after a DNS subdomain and a slash.
pub fn label_key(key: &str) -> Result<(), String> {
    let name = match key.split_once('/') {
        Some((prefix, name)) => {
            dns_subdomain(prefix).map_err(|rule| format!("prefix part {rule}"))?;
            name
        }
        None => key,
    };
    if name.is_empty() {
        return Err("name part must not be empty".into());
    }
    label_value(name).map_err(|rule| format!("name part {rule}"))
}

pub fn label_value(value: &str) -> Result<(), String> {
    at_most(MAX_LABEL, value)?;
    if value.is_empty() || is_word(value, |c| c.is_ascii_alphanumeric(), b"-_.") {
        return Ok(());
    }
    Err("must consist of letters, digits, '-', '_' or '.', and start and end with a letter or digit".into())
}

/// As a label key, but the prefix may have capitals.
pub fn annotation_key(key: &str) -> Result<(), String> {
    label_key(&key.to_ascii_lowercase())
}

/// The name of a namespace or container.
pub fn dns_label(name: &str) -> Result<(), String> {
    at_most(MAX_LABEL, name)?;
    if is_dns_word(name) {
        return Ok(());
    }
    Err("must consist of lower-case letters, digits or '-', and start and end with a letter or digit".into())
}

/// The name of most objects.
pub fn dns_subdomain(name: &str) -> Result<(), String> {
    at_most(MAX_SUBDOMAIN, name)?;
    if name.split('.').all(is_dns_word) {
        return Ok(());
    }
    Err("must consist of lower-case letters, digits, '-' or '.', and start and end with a letter or digit"
        .into())
}

fn at_most(limit: usize, text: &str) -> Result<(), String> {
    if text.len() > limit { Err(format!("must be no more than {limit} characters")) } else { Ok(()) }
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), b"-")
}

fn is_word(text: &str, anywhere: impl Fn(u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&c| anywhere(c))
        && bytes.last().is_some_and(|&c| anywhere(c))
        && bytes.iter().all(|&c| anywhere(c) || inside.contains(&c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_follow_kubernetes() {
        for good in ["a", "A_b.c-9", "agones.dev/fleet", &"x".repeat(63)] {
            assert_eq!(label_key(good), Ok(()), "{good}");
        }
        for bad in ["", "/a", "a/", "a/b/c", "-a", "a b", "Agones.dev/a", "a..b/c", "é", &"x".repeat(64)] {
            assert!(label_key(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_annotation_prefixes_may_have_capitals() {
        assert_eq!(annotation_key("Example.com/a"), Ok(()));
        assert!(dns_subdomain("Example.com").is_err());
    }

    #[test]
    fn a_label_value_may_be_empty_but_a_name_may_not() {
        assert_eq!(label_value(""), Ok(()));
        assert!(dns_label("").is_err());
        assert!(dns_label("a.b").is_err());
    }
}
