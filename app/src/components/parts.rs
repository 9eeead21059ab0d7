//! Small pieces of a page, as plain functions. Whatever they are given stays text.

use leptos::prelude::*;

use super::{Badge, Fact, Facts, Glyph, Icon, Moment, Notice, Status, Tone, Visible};
use crate::web::Href;

/// A list of views of any types. `None` and `()` draw nothing.
macro_rules! views {
    ($($view:expr),* $(,)?) => { vec![$(leptos::prelude::IntoAny::into_any($view)),*] };
}
pub(crate) use views;

pub const NOTHING: &str = "—";

pub fn text(text: impl Into<String>) -> AnyView {
    view! { <Visible text=text.into() /> }.into_any()
}

pub fn text_or_dash(given: Option<impl Into<String>>) -> AnyView {
    given.map(Into::into).filter(|given| !given.is_empty()).map_or_else(|| NOTHING.into_any(), text)
}

pub fn code(code: impl Into<String>) -> AnyView {
    view! { <code>{text(code)}</code> }.into_any()
}

/// A paragraph in the background.
pub fn aside(words: impl Into<String>) -> AnyView {
    view! { <p class="muted">{text(words)}</p> }.into_any()
}

pub fn link(href: impl Into<String>, words: impl Into<String>) -> AnyView {
    view! { <a href=href.into()>{text(words)}</a> }.into_any()
}

pub fn button_link(href: Href, words: &'static str) -> AnyView {
    view! { <a class="button" href=String::from(href)>{words}</a> }.into_any()
}

/// The button that begins a page's main task.
pub fn new_link(href: Href, words: &'static str) -> AnyView {
    view! { <a class="button primary" href=String::from(href)><Icon glyph=Glyph::Plus />{words}</a> }.into_any()
}

pub fn badge(status: impl Into<Status>) -> AnyView {
    view! { <Badge status=status.into() /> }.into_any()
}

pub fn moment(time: gatehouse_services::time::Time) -> AnyView {
    view! { <Moment time /> }.into_any()
}

pub fn notice(tone: Tone, message: impl Into<String>) -> AnyView {
    view! { <Notice tone message=Some(message.into()) /> }.into_any()
}

pub fn chips(words: impl IntoIterator<Item = String>) -> AnyView {
    let chips: Vec<_> = words.into_iter().map(|word| view! { <span class="chip">{text(word)}</span> }).collect();
    if chips.is_empty() { NOTHING.into_any() } else { view! { <span class="chips">{chips}</span> }.into_any() }
}

pub fn section(title: impl Into<String>, parts: Vec<AnyView>) -> AnyView {
    view! { <section><h2>{text(title)}</h2>{parts}</section> }.into_any()
}

/// A section that stays shut until it is wanted.
pub fn folded(title: impl Into<String>, is_open: bool, parts: Vec<AnyView>) -> AnyView {
    let summary = view! { <summary><Icon glyph=Glyph::ChevronDown />{text(title)}</summary> };
    view! { <details class="folded" open=is_open>{summary}{group("stack", parts)}</details> }.into_any()
}

/// `class` is one of the arrangements in `style/content.css`, such as `stack`, `actions`, `sheet` or `tiles`.
pub fn group(class: &'static str, parts: Vec<AnyView>) -> AnyView {
    view! { <div class=class>{parts}</div> }.into_any()
}

pub fn bullets(items: impl IntoIterator<Item = AnyView>) -> AnyView {
    let items: Vec<_> = items.into_iter().map(|item| view! { <li>{item}</li> }).collect();
    (!items.is_empty()).then(|| view! { <ul class="lines">{items}</ul> }).into_any()
}

/// A part that the page's script keeps up to date.
pub fn live(id: &'static str, content: impl IntoAny) -> AnyView {
    view! { <div id=id data-live="">{content.into_any()}</div> }.into_any()
}

/// A live table. While `holds_still`, its rows change where they stand, and new ones come only at its end.
pub fn live_in_place(id: &'static str, holds_still: bool, content: AnyView) -> AnyView {
    view! { <div id=id data-live=if holds_still { "in-place" } else { "" }>{content}</div> }.into_any()
}

/// Names and values, of which those that are `None` are left out.
#[derive(Default)]
pub struct FactList(Vec<AnyView>);

impl FactList {
    pub fn with(mut self, name: &'static str, value: impl Into<Option<AnyView>>) -> Self {
        self.0.extend(value.into().map(|value| view! { <Fact name>{value}</Fact> }.into_any()));
        self
    }

    pub fn text(self, name: &'static str, value: impl Into<Option<String>>) -> Self {
        self.with(name, value.into().filter(|value| !value.is_empty()).map(text))
    }

    pub fn id(self, name: &'static str, what: &'static str, id: impl ToString) -> Self {
        self.with(name, super::copyable(id.to_string(), what))
    }

    pub fn show(self) -> AnyView {
        view! { <Facts>{self.0}</Facts> }.into_any()
    }
}
