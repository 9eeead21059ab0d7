//! What a page says when it has nothing to list: what to do next.

use leptos::prelude::*;

use super::{Copyable, Glyph, Icon};

#[component]
pub fn EmptyState(glyph: Glyph, title: &'static str, children: Children) -> impl IntoView {
    view! {
        <div class="empty">
            <span class="emblem"><Icon glyph /></span>
            <h2>{title}</h2>
            {children()}
        </div>
    }
    .into_any()
}

/// A step in an `<ol class="commands">`.
#[component]
pub fn Command(purpose: &'static str, line: String) -> impl IntoView {
    view! { <li><p>{purpose}</p><Copyable text=line what="command" /></li> }.into_any()
}
