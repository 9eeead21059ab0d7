//! The two shapes of a page: inside the frame, or alone on a card.

use leptos::prelude::*;

use super::navigation::{Sidebar, tabs};
use super::{Destination, Glyph, Icon, Visible, link};
use crate::web::Frame;

/// A page of a signed-in user.
#[component]
pub fn Layout(
    frame: Frame,
    destination: Destination,
    /// Filters and buttons, beside the title.
    #[prop(optional_no_strip)]
    tools: Option<AnyView>,
    /// A [`super::SidePanel`].
    #[prop(optional_no_strip)]
    panel: Option<AnyView>,
    children: Children,
) -> impl IntoView {
    let (title, tabs, halt) = (destination.title(), tabs(&frame, destination), halt(&frame));
    let pulse = frame.place.as_ref().map(|_| String::from(frame.href("/pulse")));
    view! {
        <Document title>
            <div class="frame" data-pulse=pulse>
                <a class="skip button" href="#content">"Skip to content"</a>
                <Sidebar frame destination />
                <main id="content">
                    <header class="bar"><h1>{title}</h1>{tools}</header>
                    {halt}
                    {tabs}
                    {children()}
                </main>
                {panel}
            </div>
        </Document>
    }
    .into_any()
}

/// A halted organization says so on every page.
fn halt(frame: &Frame) -> Option<AnyView> {
    let organization = &frame.place.as_ref()?.organization;
    let text = format!("Halted by {}. No call runs in this organization.", organization.halted.as_ref()?.by);
    let details = link(Destination::Organizations.opening(frame, organization.id), "Details");
    let banner = view! {
        <div class="notice banner" data-tone="bad"><Icon glyph=Glyph::Ban /><p><Visible text />" "{details}</p></div>
    };
    Some(banner.into_any())
}

/// A page for someone who may not be signed in.
#[component]
pub fn Card(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <Document title>
            <main class="alone">
                <p class="brand"><img src="/assets/icon.svg" alt="" width="24" height="24" />"Gatehouse"</p>
                <div class="card"><h1>{title}</h1>{children()}</div>
            </main>
        </Document>
    }
    .into_any()
}

/// A titled part of a page or a panel.
#[component]
pub fn Section(title: &'static str, children: Children) -> impl IntoView {
    view! { <section><h2>{title}</h2>{children()}</section> }.into_any()
}

#[component]
fn Document(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <title>{format!("{title} · Gatehouse")}</title>
                <link rel="icon" href="/assets/icon.svg" />
                <link rel="stylesheet" href="/assets/gatehouse.css" />
                <script type="module" src="/assets/gatehouse.js"></script>
            </head>
            <body>{children()}</body>
        </html>
    }
    .into_any()
}
