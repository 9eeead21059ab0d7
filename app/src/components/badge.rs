//! A status: always a word and an icon, never only a colour.

use leptos::prelude::*;

use super::{Glyph, Icon};

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Neutral,
    Active,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub word: &'static str,
    pub glyph: Glyph,
    pub tone: Tone,
}

impl Tone {
    pub fn name(self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Active => "active",
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }
}

#[component]
pub fn Badge(#[prop(into)] status: Status) -> impl IntoView {
    view! { <span class="badge" data-tone=status.tone.name()><Icon glyph=status.glyph />{status.word}</span> }
        .into_any()
}
