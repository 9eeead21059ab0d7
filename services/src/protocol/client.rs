//! What a client says of itself: which questions it takes, and which log messages it wants.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::json::Object;

pub const ELICITATION: &str = "elicitation/create";
pub const SAMPLING: &str = "sampling/createMessage";
const ROOTS: &str = "roots/list";

/// The kinds of question that a client takes, a bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Abilities(pub u8);

impl Abilities {
    pub const NONE: Self = Self(0);
    const FORMS: Self = Self(1);
    const LINKS: Self = Self(2);
    const SAMPLES: Self = Self(4);
    const SAMPLES_WITH_TOOLS: Self = Self(4 | 8);
    const ROOTS: Self = Self(16);
    /// What Gatehouse tells an older server. Callers share its session, and it would keep one's roots for all.
    pub(crate) const OF_A_SHARED_SESSION: Self = Self(1 | 2 | 4);

    pub fn declared(capabilities: Option<&RawValue>) -> Self {
        let Some(capabilities) = capabilities.and_then(|raw| Object::parse(raw.get())) else { return Self::NONE };
        let (elicitation, sampling) =
            (capabilities.read::<Object>("elicitation"), capabilities.read::<Object>("sampling"));
        let has = |object: &Option<Object>, key| object.as_ref().is_some_and(|object| object.get(key).is_some());
        let declared = [
            (Self::FORMS, has(&elicitation, "form") || (elicitation.is_some() && !has(&elicitation, "url"))),
            (Self::LINKS, has(&elicitation, "url")),
            (Self::SAMPLES, sampling.is_some()),
            (Self::SAMPLES_WITH_TOOLS, has(&sampling, "tools")),
            (Self::ROOTS, capabilities.read::<Object>("roots").is_some()),
        ];
        Self(declared.iter().filter(|(_, is_declared)| *is_declared).fold(0, |all, (one, _)| all | one.0))
    }

    /// `None` if the method is no question.
    pub fn needed_for(method: &str, params: &Object) -> Option<Self> {
        Some(match method {
            ELICITATION if params.read::<String>("mode").as_deref() == Some("url") => Self::LINKS,
            ELICITATION => Self::FORMS,
            SAMPLING if params.get("tools").is_some_and(|tools| tools.get() != "null") => Self::SAMPLES_WITH_TOOLS,
            SAMPLING => Self::SAMPLES,
            ROOTS => Self::ROOTS,
            _ => return None,
        })
    }

    pub fn include(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn to_capabilities(self) -> Value {
        let elicitation = match (self.include(Self::FORMS), self.include(Self::LINKS)) {
            (true, true) => Some(json!({"form": {}, "url": {}})),
            (false, true) => Some(json!({"url": {}})),
            (takes_forms, false) => takes_forms.then(|| json!({})),
        };
        let sampling = if self.include(Self::SAMPLES_WITH_TOOLS) { json!({"tools": {}}) } else { json!({}) };
        let members = [
            ("elicitation", elicitation),
            ("sampling", self.include(Self::SAMPLES).then_some(sampling)),
            ("roots", self.include(Self::ROOTS).then(|| json!({}))),
        ];
        members.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect::<Map<_, _>>().into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}
