//! The detail of a table's open row. On a narrow screen it takes the table's place.

use leptos::prelude::*;

use super::{Glyph, Icon, Visible};

#[component]
pub fn SidePanel(#[prop(into)] title: String, #[prop(into)] close: String, children: Children) -> impl IntoView {
    view! {
        <aside class="panel" aria-labelledby="panel-title">
            <header class="bar">
                <h2 id="panel-title"><Visible text=title /></h2>
                <a class="quiet" href=close aria-label="Close" title="Close (Esc)" data-on-escape="">
                    <Icon glyph=Glyph::Close />
                </a>
            </header>
            <div class="panel-body" tabindex="0">{children()}</div>
        </aside>
    }
    .into_any()
}

#[component]
pub fn Facts(children: Children) -> impl IntoView {
    view! { <dl class="facts">{children()}</dl> }.into_any()
}

#[component]
pub fn Fact(name: &'static str, children: Children) -> impl IntoView {
    view! { <dt>{name}</dt><dd>{children()}</dd> }.into_any()
}
