//! A drop-down list of links, for switches and filters. It needs no script and no button to apply it.

use leptos::prelude::*;

use super::{Glyph, Icon, Visible};

#[component]
pub fn Menu(
    label: &'static str,
    #[prop(into)] chosen: String,
    /// Stands in for the label.
    #[prop(optional)]
    emblem: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    let label_class = if emblem.is_some() { "unseen" } else { "muted" };
    view! {
        <details class="menu" name="menu">
            <summary>
                {emblem}
                <span class=label_class>{format!("{label} ")}</span>
                <span class="clipped"><Visible text=chosen /></span>
                <Icon glyph=Glyph::ChevronDown />
            </summary>
            <ul aria-label=label>{children()}</ul>
        </details>
    }
    .into_any()
}

#[component]
pub fn MenuLink(#[prop(into)] href: String, #[prop(into)] text: String, is_chosen: bool) -> impl IntoView {
    view! {
        <li>
            <a href=href aria-current=is_chosen.then_some("true")>
                <span class="clipped"><Visible text /></span>
                {is_chosen.then(|| view! { <Icon glyph=Glyph::Tick /> })}
            </a>
        </li>
    }
    .into_any()
}
