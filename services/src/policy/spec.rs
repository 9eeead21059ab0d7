//! Rules as users write them.

use std::fmt;

use indexmap::IndexMap;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};
use utoipa::ToSchema;

use super::Conditions;
use crate::catalog::ToolClass;

/// Each effect beats the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Allow,
    Approve,
    Deny,
}

/// A rule matches a call when all of its parts do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    pub effect: Effect,
    /// A glob over `connection/tool` if it holds `/` or `__`, and otherwise over the tool's own name.
    /// After `prompt:` or `resource:`, the rule is for those.
    pub tool: String,
    /// Limits the rule to tools of these classes. One class may be given without a list.
    #[serde(default, deserialize_with = "one_or_more_classes", skip_serializing_if = "Vec::is_empty")]
    pub class: Vec<ToolClass>,
    /// Bounds on arguments, by name. Unlisted arguments are free.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[schema(value_type = HashMap<String, ArgumentRule>)]
    pub args: IndexMap<String, ArgumentRule>,
    /// A CEL expression over `args`, `tool`, `caller`, `environment` and `now`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// Who may approve: roles, each with those above it, and email addresses. Admins by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Vec<String>>,
    /// The person behind the agent may not approve.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub independent: bool,
    /// How long a request for approval stands. An hour by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_seconds: Option<u32>,
}

/// Bounds on one argument, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ArgumentRule {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<ArgumentType>,
    /// In a policy, every listed argument is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<bool>,
    #[serde(rename = "enum", skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Value>>,
    #[serde(rename = "const", deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub exactly: Option<Value>,
    /// An unanchored regular expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// In code points.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_length: Option<usize>,
    /// In code points.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    pub minimum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    pub maximum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_items: Option<usize>,
    /// Regular expressions that no string in the argument may match, at any depth.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<String>,
    /// An absolute folder that holds the path, or the list of paths. Symbolic links are not seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentType {
    String,
    Number,
    Integer,
    Boolean,
    Array,
    Object,
}

impl RuleSpec {
    pub fn new(effect: Effect, pattern: impl Into<String>) -> Self {
        Self {
            effect,
            tool: pattern.into(),
            class: Vec::new(),
            args: IndexMap::new(),
            when: None,
            conditions: Conditions::default(),
            approvers: None,
            independent: false,
            expires_seconds: None,
        }
    }

    /// Whether the rule fits in a policy's `allow`, `approve` or `deny` list.
    pub fn is_plain(&self) -> bool {
        *self == Self::new(self.effect, &self.tool)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A plain `Option` would read `const: null` as no bound at all.
fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

fn one_or_more_classes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ToolClass>, D::Error> {
    struct Classes;

    impl<'de> Visitor<'de> for Classes {
        type Value = Vec<ToolClass>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("read, write, destructive, or a list of one or more of them")
        }

        fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
            ToolClass::deserialize(name.into_deserializer()).map(|class| vec![class])
        }

        fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<Self::Value, A::Error> {
            let classes = Vec::deserialize(SeqAccessDeserializer::new(names))?;
            // Its author may mean "no tool", and it would be kept as "every tool".
            if classes.is_empty() { Err(de::Error::invalid_length(0, &self)) } else { Ok(classes) }
        }
    }

    deserializer.deserialize_any(Classes)
}
