//! What a page says when it has nothing to list: what to do next.

use leptos::prelude::*;

use super::{Glyph, Icon, Prose, button_link};
use crate::web::Visit;

pub fn empty(glyph: Glyph, title: &'static str, advice: &'static str, next: Option<AnyView>) -> AnyView {
    view! {
        <div class="empty">
            <span class="emblem"><Icon glyph /></span>
            <h2>{title}</h2>
            <div class="muted"><Prose text=advice /></div>
            {next}
        </div>
    }
    .into_any()
}

pub fn no_match(visit: &Visit, glyph: Glyph) -> AnyView {
    let clear = button_link(visit.plain(), "Clear the filters");
    empty(glyph, "Nothing matches", "Nothing here passes these filters.", Some(clear))
}
