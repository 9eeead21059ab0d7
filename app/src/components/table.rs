//! A dense table whose rows open.

use gatehouse_services::paging::Page;
use leptos::prelude::*;

use super::{button_link, counted};
use crate::web::{Href, Visit};

/// A heading, and the classes that `style/table.css` knows: `lead`, `status`, `time`, `number` and `optional`.
#[derive(Clone, Copy)]
pub struct Column(pub &'static str, pub &'static str);

pub struct Row {
    cells: Vec<AnyView>,
    id: Option<String>,
    href: Option<String>,
    is_open: bool,
}

impl Row {
    pub fn plain(cells: Vec<AnyView>) -> Self {
        Self { cells, id: None, href: None, is_open: false }
    }

    pub fn to(href: Href, cells: Vec<AnyView>) -> Self {
        Self { href: Some(href.into()), ..Self::plain(cells) }
    }

    /// Opens the side panel, and scrolls back to the row after the page loads.
    pub fn opening(visit: &Visit, id: impl ToString, cells: Vec<AnyView>) -> Self {
        let id = id.to_string();
        Self { cells, href: Some(visit.opening(&id).at(&id)), is_open: visit.query.raw("open") == id, id: Some(id) }
    }
}

/// The `lead` cell holds a row's link, which covers the whole row.
pub fn table(label: &'static str, columns: &[Column], rows: impl IntoIterator<Item = Row>) -> AnyView {
    let headings = columns.iter().map(|&Column(heading, class)| view! { <th scope="col" class=class>{heading}</th> });
    let rows = rows.into_iter().map(|Row { cells, id, mut href, is_open }| {
        let cells = columns.iter().zip(cells).map(|(&Column(heading, class), cell)| {
            let cell = match href.take_if(|_| class.starts_with("lead")) {
                Some(href) => view! { <a href=href>{cell}</a> }.into_any(),
                None => cell,
            };
            view! { <td class=class data-heading=class.starts_with("number").then_some(heading)>{cell}</td> }
        });
        let cells = cells.collect_view();
        view! { <tr id=id aria-current=is_open.then_some("true")>{cells}</tr> }
    });
    let (headings, rows) = (headings.collect_view(), rows.collect_view());
    view! { <table aria-label=label><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }.into_any()
}

/// A history pages by cursor, and any other list by number.
pub fn pager<T>(visit: &Visit, page: &Page<T>, nouns: [&str; 2]) -> AnyView {
    let to = |name, value: String| visit.changing(&[(name, &value), ("open", "")]);
    let (back, onward) = match &page.cursor {
        Some(cursor) => (
            visit.query.has("before").then(|| button_link(to("before", String::new()), "Newest")),
            button_link(to("before", cursor.clone()), "Older"),
        ),
        None => {
            let number = visit.query.number::<u64>("page").ok().flatten().unwrap_or(1);
            let back = (number > 1).then(|| button_link(to("page", (number - 1).to_string()), "Previous"));
            (back, button_link(to("page", (number + 1).to_string()), "Next"))
        }
    };
    let summary = format!("{}{}", if page.count_is_exact { "" } else { "At least " }, counted(page.count, nouns));
    let onward = page.has_more.then_some(onward);
    view! { <nav class="pager" aria-label="Paging"><p class="muted">{summary}</p>{back}{onward}</nav> }.into_any()
}
