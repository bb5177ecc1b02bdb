//! Bounded reading of text and YAML.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::anyhow;
use serde_json::Value;
use serde_saphyr::{Options, options::DuplicateKeyPolicy};

const MAX_MIB: usize = 16;
const MAX_BYTES: usize = MAX_MIB << 20;

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than {MAX_MIB} MiB")]
    TooLarge,
    #[error("it is not UTF-8, or UTF-16 with a byte order mark")]
    NotText,
    #[error("it has a byte order mark in the middle, as when files are joined; remove that")]
    InnerBom,
    #[error("{0}")]
    Syntax(String),
}

/// Reads a text file of bounded size, as [`decode_text`] does.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        decode_text(&bytes).map(Cow::into_owned)
    };
    read().map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed { Err(TextError::NotText) } else { Ok(text) }
}

/// As [`decode`], for a whole document of bounded size. What a parser would misread is refused by name.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, TextError> {
    if bytes.len() > MAX_BYTES {
        return Err(TextError::TooLarge);
    }
    match decode(bytes)? {
        text if text.contains('\0') => Err(TextError::NotText),
        text if text.contains("\n\u{feff}") => Err(TextError::InnerBom),
        text => Ok(text),
    }
}

/// The documents of one of usher's own files, in YAML 1.2 or JSON.
///
/// A key given twice is refused. Only `true` and `false` are booleans, so that `cluster-name: no` stays text.
pub fn yaml_documents(text: &str) -> Result<Vec<Value>, TextError> {
    documents(text, serde_saphyr::options! { strict_booleans: true, with_snippet: false })
}

/// The documents of a Kubernetes manifest, as kubectl reads them.
///
/// That is YAML 1.1, in which `yes` is true and `0555` is octal. Of a key given twice, the last counts.
pub fn manifest_documents(text: &str) -> Result<Vec<Value>, TextError> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let mut documents = documents(text, options)?;
    documents.iter_mut().for_each(make_whole_numbers_integers);
    Ok(documents)
}

/// kubectl sends `2.0` and `1e3` as `2` and `1000`, so they fit integer fields.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < i64::MAX as f64) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Nesting and alias expansion are bounded. Empty documents are left out.
fn documents(text: &str, options: Options) -> Result<Vec<Value>, TextError> {
    if text.len() > MAX_BYTES {
        return Err(TextError::TooLarge);
    }
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| TextError::Syntax(error.to_string()))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        let units = || "\u{feff}a: é\r\nb: 1\rc: 2\n".encode_utf16();
        for bytes in [
            "a: é\nb: 1\nc: 2".as_bytes().to_vec(),
            String::from_utf16(&units().collect::<Vec<_>>()).unwrap().into_bytes(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(
                yaml_documents(&decode_text(&bytes).unwrap()).unwrap(),
                [json!({"a": "é", "b": 1, "c": 2})]
            );
        }
    }

    #[test]
    fn other_encodings_are_refused_by_name() {
        for bytes in [&b"a: \xe9"[..], b"a\0:\0", b"\0a\0:"] {
            assert!(matches!(decode_text(bytes), Err(TextError::NotText)));
        }
        assert!(matches!(decode_text("a: 1\n\u{feff}b: 2".as_bytes()), Err(TextError::InnerBom)));
    }

    #[test]
    fn an_endless_file_is_refused_by_name() {
        let error = read_text(Path::new("/dev/zero")).unwrap_err();
        assert_eq!(error.to_string(), "cannot read /dev/zero: it is larger than 16 MiB");
    }

    #[test]
    fn yaml_streams_and_json_are_both_read() {
        let stream = "---\n# nothing\n---\ncountry: no\n---\n{\n\t\"n\": 1\n}\n";
        assert_eq!(yaml_documents(stream).unwrap(), [json!({"country": "no"}), json!({"n": 1})]);
    }

    #[test]
    fn text_that_usher_writes_is_read_back_from_a_manifest_as_text() {
        let texts = json!(["yes", "n", "Off", "0555", "08", "1e3", "1_000", "0x1f", "null"]);
        assert_eq!(manifest_documents(&serde_saphyr::to_string(&texts).unwrap()).unwrap(), [texts]);
    }

    #[test]
    fn ambiguous_deep_or_explosive_yaml_is_refused() {
        let mut bomb = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
        assert!(yaml_documents(&nested(64)).is_ok());
        assert!(matches!(yaml_documents("a: 1\na: 2\n"), Err(TextError::Syntax(_))));
        for text in [&nested(65), &"[".repeat(100_000), &bomb] {
            assert!(matches!(manifest_documents(text), Err(TextError::Syntax(_))));
            assert!(matches!(yaml_documents(text), Err(TextError::Syntax(_))));
        }
    }
}
