//! Puts a page together, with what became of the form that was sent.

use leptos::prelude::*;

use super::{Destination, Glyph, Icon, Layout, Notice, SidePanel, Tone};
use crate::web::{Done, Reply, Result, Visit, render};

pub struct Page<'a> {
    visit: &'a Visit,
    destination: Destination,
    tools: Vec<AnyView>,
    panel: Option<AnyView>,
}

impl Visit {
    pub fn page(&self, destination: Destination) -> Page<'_> {
        Page { visit: self, destination, tools: Vec::new(), panel: None }
    }

    /// Closing it scrolls back to its row.
    pub fn panel(&self, title: impl Into<String>, parts: Vec<AnyView>) -> AnyView {
        let (title, close) = (title.into(), self.closed().at(self.query.raw("open")));
        view! { <SidePanel title close>{parts}</SidePanel> }.into_any()
    }
}

impl Page<'_> {
    /// A filter or a button, beside the title.
    pub fn tool(mut self, tool: impl Into<Option<AnyView>>) -> Self {
        self.tools.extend(tool.into());
        self
    }

    pub fn panel(self, panel: Option<AnyView>) -> Self {
        Self { panel, ..self }
    }

    pub fn show(self, content: impl IntoAny) -> Result {
        let Self { visit, destination, tools, panel } = self;
        let (frame, content) = (visit.frame.clone(), content.into_any());
        let tools = Some(view! { <div class="filters">{tools}</div> }.into_any());
        // The form that was sent may be gone from the page, as it is for a role that may not use it.
        let unclaimed = visit.take_reply().map(|reply| {
            let reply = match reply {
                Reply::Refused => view! { <Notice tone=Tone::Bad message=visit.fault.apart_from(&[]) /> }.into_any(),
                Reply::Below(answer) | Reply::Instead(answer) => answer,
            };
            view! { <div class="sheet">{reply}</div> }
        });
        let toast = visit.query.choice::<Done>("done")?.map(|done| {
            view! { <p class="toast" role="status"><Icon glyph=Glyph::Check />{format!("{done:?}")}</p> }
        });
        let panel = Some((panel, toast).into_any());
        let page = view! { <Layout frame destination tools panel>{unclaimed}{content}</Layout> };
        Ok(visit.fault.respond(render(page)))
    }
}
