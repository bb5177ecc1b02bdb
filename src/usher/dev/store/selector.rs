//! Which objects a list or a watch is about: a namespace, a label selector and a field selector.

use serde_json::Value;

use super::{Kind, Status};

/// The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    labels: Vec<Requirement>,
    fields: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` accepts any value, as long as there is one.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn in_namespace(namespace: &str) -> Self {
        Self {
            labels: Vec::new(),
            fields: vec![Requirement::one_of("metadata.namespace", [namespace], false)],
        }
    }

    /// An empty `namespace` stands for all of them.
    pub fn parse(kind: Kind, namespace: &str, labels: &str, fields: &str) -> Result<Self, Status> {
        let mut selector = if namespace.is_empty() { Self::default() } else { Self::in_namespace(namespace) };
        let unreadable = |term| Status::bad_request(format_args!("unable to parse selector {term:?}"));
        for term in terms(labels) {
            selector.labels.push(Requirement::label(term).ok_or_else(|| unreadable(term))?);
        }
        for term in terms(fields) {
            let requirement = Requirement::equality(term).ok_or_else(|| unreadable(term))?;
            let key = requirement.key.as_str();
            if !matches!(key, "metadata.name" | "metadata.namespace")
                && !kind.selectable_fields().contains(&key)
            {
                return Err(Status::bad_request(format_args!("field label not supported: {key}")));
            }
            selector.fields.push(requirement);
        }
        Ok(selector)
    }

    pub fn matches(&self, object: &Value) -> bool {
        let field =
            |path: &str| path.split('.').fold(object, |value, step| &value[step]).as_str().unwrap_or("");
        let label = |key: &str| object["metadata"]["labels"][key].as_str();
        self.fields.iter().all(|wanted| wanted.accepts(Some(field(&wanted.key))))
            && self.labels.iter().all(|wanted| wanted.accepts(label(&wanted.key)))
    }
}

/// Splits at the commas that are outside brackets.
fn terms(selector: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    let ends_term = move |character| {
        in_set = (in_set || character == '(') && character != ')';
        character == ',' && !in_set
    };
    selector.split(ends_term).map(str::trim).filter(|term| !term.is_empty())
}

impl Requirement {
    fn one_of<'a>(key: &str, values: impl IntoIterator<Item = &'a str>, negated: bool) -> Self {
        let values = values.into_iter().map(|value| value.trim().to_owned()).collect();
        Self { key: key.trim().to_owned(), values: Some(values), negated }
    }

    fn equality(term: &str) -> Option<Self> {
        ["!=", "==", "="].into_iter().find_map(|operator| {
            let (key, value) = term.split_once(operator)?;
            Some(Self::one_of(key, [value], operator == "!="))
        })
    }

    fn set(term: &str) -> Option<Self> {
        let (head, values) = term.strip_suffix(')')?.split_once('(')?;
        let (key, operator) = head.trim().rsplit_once(' ')?;
        matches!(operator, "in" | "notin").then(|| Self::one_of(key, values.split(','), operator == "notin"))
    }

    fn label(term: &str) -> Option<Self> {
        let requirement = Self::set(term).or_else(|| Self::equality(term)).unwrap_or_else(|| {
            let key = term.strip_prefix('!').unwrap_or(term).trim();
            Self { key: key.to_owned(), values: None, negated: term.starts_with('!') }
        });
        let is_word = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        let is_legible = requirement.values.iter().flatten().chain([&requirement.key]).all(is_word);
        (!requirement.key.is_empty() && is_legible).then_some(requirement)
    }

    fn accepts(&self, found: Option<&str>) -> bool {
        let is_listed = |found| self.values.as_ref().is_none_or(|values| values.iter().any(|v| v == found));
        found.is_some_and(is_listed) != self.negated
    }
}
