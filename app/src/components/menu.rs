//! A drop-down list of links, for switches and filters. It needs no script and no button to apply it.

use leptos::prelude::*;

use super::{Glyph, Icon, Visible};
use crate::web::Visit;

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

/// Sets one parameter of the address. The first choice is what holds without it.
pub fn filter_menu(
    visit: &Visit,
    label: &'static str,
    name: &'static str,
    choices: impl IntoIterator<Item = (String, String)>,
) -> AnyView {
    let (wanted, choices) = (visit.query.raw(name), choices.into_iter().collect::<Vec<_>>());
    // An agent's calls outlast it.
    let chosen = choices.iter().find(|(value, _)| value == wanted).map_or("Other", |(_, text)| text).to_owned();
    let links = choices.into_iter().map(|(value, text)| {
        view! { <MenuLink href=visit.filtered(name, &value) text is_chosen=value == wanted /> }
    });
    let links = links.collect_view();
    view! { <Menu label chosen>{links}</Menu> }.into_any()
}

/// A few choices side by side. It scrolls to the element whose id is `name`, if there is one.
pub fn segments(
    visit: &Visit,
    label: &'static str,
    name: &'static str,
    choices: impl IntoIterator<Item = (String, String)>,
) -> AnyView {
    let links = choices.into_iter().map(|(value, words)| {
        let current = (visit.query.raw(name) == value).then_some("true");
        view! { <a href=visit.filtered(name, &value).at(name) aria-current=current>{words}</a> }
    });
    view! { <nav class="segments" aria-label=label>{links.collect_view()}</nav> }.into_any()
}

/// A filter that is off until one of `choices` is picked.
pub fn any_of(
    visit: &Visit,
    label: &'static str,
    name: &'static str,
    choices: impl IntoIterator<Item = (String, String)>,
) -> AnyView {
    filter_menu(visit, label, name, [(String::new(), "Any".into())].into_iter().chain(choices))
}

/// A form that puts its fields into the address, and keeps the other filters.
pub fn query_form(visit: &Visit, class: &'static str, names: &[&str], fields: Vec<AnyView>) -> AnyView {
    let dropped: Vec<_> = names.iter().chain(&["open", "new", "before", "page"]).map(|name| (*name, "")).collect();
    let address = String::from(visit.changing(&dropped));
    let (path, query) = address.split_once('?').unwrap_or((&address, ""));
    let kept = url::form_urlencoded::parse(query.as_bytes()).into_owned();
    let kept = kept.map(|(name, value)| view! { <input type="hidden" name=name value=value /> }).collect_view();
    view! { <form class=class action=path.to_owned()>{kept}{fields}</form> }.into_any()
}

pub fn search_box(visit: &Visit, label: &'static str) -> AnyView {
    let value = visit.query.text("search");
    let input = view! { <input type="search" name="search" value=value aria-label=label placeholder=label /> };
    query_form(visit, "search", &["search"], vec![input.into_any()])
}
