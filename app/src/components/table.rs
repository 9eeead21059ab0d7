//! A dense table whose rows open.

use leptos::prelude::*;

use crate::web::Href;

/// A heading, and the classes that `style/table.css` knows: `lead`, `status`, `time`, `number` and `optional`.
#[derive(Clone, Copy)]
pub struct Column(pub &'static str, pub &'static str);

#[component]
pub fn Table(label: &'static str, columns: &'static [Column], children: Children) -> impl IntoView {
    let headings = columns.iter().map(|&Column(heading, class)| view! { <th scope="col" class=class>{heading}</th> });
    view! {
        <table aria-label=label>
            <thead><tr>{headings.collect_view()}</tr></thead>
            <tbody>{children()}</tbody>
        </table>
    }
    .into_any()
}

/// The `lead` cell holds the link, which covers the whole row. It scrolls back to the row after the page loads.
#[component]
pub fn Row(columns: &'static [Column], id: String, href: Href, is_open: bool, cells: Vec<AnyView>) -> impl IntoView {
    let href = href.at(&id);
    let cells = columns.iter().zip(cells).map(|(&Column(_, class), cell)| {
        let cell = if class == "lead" { view! { <a href=href.clone()>{cell}</a> }.into_any() } else { cell };
        view! { <td class=class>{cell}</td> }
    });
    view! { <tr id=id aria-current=is_open.then_some("true")>{cells.collect_view()}</tr> }.into_any()
}

/// Paging by cursor, through a history.
#[component]
pub fn Pager(summary: String, newest: Option<Href>, older: Option<Href>) -> impl IntoView {
    let link = |href: Href, text: &'static str| view! { <a class="button" href=String::from(href)>{text}</a> };
    view! {
        <nav class="pager" aria-label="Paging">
            <p class="muted">{summary}</p>
            {newest.map(|href| link(href, "Newest"))}
            {older.map(|href| link(href, "Older"))}
        </nav>
    }
    .into_any()
}
