//! The shape of each message, read once from the descriptors into a table that needs no locks or lookups.
//!
//! It covers the field types that `proto/` uses. A test builds the whole table, so a new type fails there.

use std::{collections::HashMap, sync::LazyLock};

use prost::{Message as _, Name};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet, MessageOptions,
    field_descriptor_proto::{Label, Type},
};

use super::{OUR_PACKAGE, name_of, same_name};
use crate::wire::DESCRIPTORS;

/// Message, field, and other names for it. Most are the spellings of the Kubernetes resource, which people
/// mix up with this API's. Ignored as unknown, they would leave a request that matches any server.
const ALIASES: &[(&str, &str, &[&str])] = &[
    ("AllocationRequest", "gameServerSelectors", &["selectors", "selector", "gameServerSelector"]),
    ("AllocationRequest", "requiredGameServerSelector", &["required"]),
    ("AllocationRequest", "preferredGameServerSelectors", &["preferred"]),
];

/// Message, name, and advice, for spellings that would also widen a request but have no field to go to.
const REFUSALS: &[(&str, &str, &str)] = &[
    ("AllocationRequest", "spec", "this is not a Kubernetes resource: put spec's fields at the top level"),
    ("GameServerSelector", "labelSelector", "put matchLabels and matchExpressions in the selector itself"),
    ("LabelSelector", "matchExpressions", "only matchLabels is supported here"),
];

static MESSAGES: LazyLock<HashMap<String, Message>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(DESCRIPTORS).expect("build.rs wrote the descriptors").file;
    let mut types = Types::default();
    for file in &files {
        types.add(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
    }
    let ours = files.iter().filter(|file| file.package() != "google.protobuf");
    ours.flat_map(|file| file.message_type.iter().map(move |message| (file.package(), message)))
        .map(|(package, message)| {
            (format!("{package}.{}", message.name()), types.message(package, message, false))
        })
        .collect()
});

pub struct Message {
    /// In the order declared, which is the order written.
    pub fields: Vec<Field>,
    refusals: Vec<(&'static str, &'static str)>,
    /// Whether every unknown field is refused.
    pub is_strict: bool,
}

pub struct Field {
    pub name: String,
    pub number: u32,
    pub shape: Shape,
    pub kind: Kind,
    aliases: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Single,
    /// Declared `optional`: left out of the JSON when unset.
    Optional,
    List,
    /// From strings to the field's kind.
    Map,
}

pub enum Kind {
    Bool,
    Int32,
    Int64,
    Uint64,
    String,
    Enum(Vec<(String, i32)>),
    Message(Message),
    /// A `google.protobuf` wrapper: a message in protobuf, a bare value in JSON.
    Wrapper(Box<Kind>),
    /// A number that only gateways send each other, in protobuf. It has no JSON form.
    Opaque,
}

impl Message {
    pub fn of<M: Name>() -> &'static Self {
        MESSAGES.get(&M::full_name()).expect("only the top-level messages of proto/ have a JSON form")
    }

    /// The field that `key` spells, with its position.
    pub fn field(&self, key: &str) -> Option<(usize, &Field)> {
        let fields = || self.fields.iter().enumerate();
        let spells = |field: &Field| {
            same_name(&field.name, key) || field.aliases.iter().any(|alias| same_name(alias, key))
        };
        fields().find(|(_, field)| field.name == key).or_else(|| fields().find(|(_, field)| spells(field)))
    }

    /// Why `key`, which is not a field, cannot just be ignored.
    pub fn refusal(&self, key: &str) -> Option<&'static str> {
        self.refusals.iter().find(|(name, _)| same_name(name, key)).map(|&(_, advice)| advice)
    }
}

/// Every declared type, by the full name that fields refer to it by.
#[derive(Default)]
struct Types<'a> {
    messages: HashMap<String, &'a DescriptorProto>,
    enums: HashMap<String, &'a EnumDescriptorProto>,
}

impl<'a> Types<'a> {
    fn add(&mut self, scope: &str, messages: &'a [DescriptorProto], enums: &'a [EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|declared| (format!("{scope}.{}", declared.name()), declared)));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.insert(name, message);
        }
    }

    /// Nested messages are copied in, which ends because none of ours contains itself.
    fn message(&self, package: &str, message: &DescriptorProto, within_strict: bool) -> Message {
        assert!(message.field.len() <= 64, "the reader notes the fields that it has seen in a u64");
        let is_strict = within_strict || package == OUR_PACKAGE;
        let refusals = REFUSALS.iter().filter(|(owner, ..)| *owner == message.name());
        Message {
            fields: message
                .field
                .iter()
                .map(|field| self.field(package, message.name(), field, is_strict))
                .collect(),
            is_strict,
            refusals: refusals.map(|&(_, name, advice)| (name, advice)).collect(),
        }
    }

    fn field(&self, package: &str, message: &str, field: &FieldDescriptorProto, is_strict: bool) -> Field {
        let is_entry =
            |entry: &&&DescriptorProto| entry.options.as_ref().is_some_and(MessageOptions::map_entry);
        let (shape, kind) = match self.messages.get(field.type_name()).filter(is_entry) {
            Some(entry) => (Shape::Map, self.kind(&entry.field[1], is_strict)),
            None if field.label() == Label::Repeated => {
                assert!(
                    matches!(field.r#type(), Type::String | Type::Message | Type::Fixed64),
                    "packed lists are not supported"
                );
                (Shape::List, self.kind(field, is_strict))
            }
            None if field.proto3_optional() => (Shape::Optional, self.kind(field, is_strict)),
            None => (Shape::Single, self.kind(field, is_strict)),
        };
        let aliases = ALIASES.iter().find(|&&(owner, name, _)| owner == message && name == field.name());
        Field {
            name: name_of(package, field).to_owned(),
            number: field.number().cast_unsigned(),
            shape,
            kind,
            aliases: aliases.map_or(&[], |(.., aliases)| aliases),
        }
    }

    fn kind(&self, field: &FieldDescriptorProto, is_strict: bool) -> Kind {
        match (field.r#type(), field.type_name()) {
            (Type::Bool, _) => Kind::Bool,
            (Type::Int32, _) => Kind::Int32,
            (Type::Int64, _) => Kind::Int64,
            (Type::Uint64, _) => Kind::Uint64,
            (Type::String, _) => Kind::String,
            (Type::Double | Type::Fixed64 | Type::Uint32, _) => Kind::Opaque,
            (Type::Enum, name) => {
                Kind::Enum(self.enums[name].value.iter().map(|v| (v.name().to_owned(), v.number())).collect())
            }
            (Type::Message, ".google.protobuf.Int64Value") => Kind::Wrapper(Box::new(Kind::Int64)),
            (Type::Message, ".google.protobuf.StringValue") => Kind::Wrapper(Box::new(Kind::String)),
            (Type::Message, name) => {
                let scope = name.trim_start_matches('.').rsplit_once('.').unwrap_or_default().0;
                Kind::Message(self.message(scope, self.messages[name], is_strict))
            }
            (other, _) => panic!("{}: {other:?} fields have no JSON form yet", field.name()),
        }
    }
}
