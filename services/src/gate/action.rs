//! What a call asks of a server. Each passes the gate the same way.

use std::sync::Arc;

use crate::catalog::OfferKind;
use crate::upstream::Subscriber;

#[derive(Clone, Default)]
pub enum Action {
    #[default]
    CallTool,
    GetPrompt,
    ReadResource,
    /// Of a prompt's or a template's argument. The call's arguments are the request's `argument` and `context`.
    Complete(OfferKind),
    Subscribe(Arc<Subscriber>),
}

impl Action {
    pub(super) fn using(kind: OfferKind) -> Self {
        match kind {
            OfferKind::Tool => Self::CallTool,
            OfferKind::Prompt => Self::GetPrompt,
            OfferKind::Resource | OfferKind::ResourceTemplate => Self::ReadResource,
        }
    }

    pub fn kind(&self) -> OfferKind {
        match self {
            Self::CallTool => OfferKind::Tool,
            Self::GetPrompt => OfferKind::Prompt,
            Self::ReadResource | Self::Subscribe(_) => OfferKind::Resource,
            Self::Complete(kind) => *kind,
        }
    }

    pub fn method(&self) -> &'static str {
        match self {
            Self::CallTool => "tools/call",
            Self::GetPrompt => "prompts/get",
            Self::ReadResource => "resources/read",
            Self::Complete(_) => "completion/complete",
            Self::Subscribe(_) => "resources/subscribe",
        }
    }

    /// Nobody would wait for a person to approve it, so it is allowed only where the thing itself is allowed outright.
    pub(super) fn is_incidental(&self) -> bool {
        matches!(self, Self::Complete(_) | Self::Subscribe(_))
    }
}
