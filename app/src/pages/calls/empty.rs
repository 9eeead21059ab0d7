//! The page with no calls to show.

use gatehouse_services::access::Right;
use leptos::prelude::*;

use crate::components::{Command, EmptyState, Glyph};
use crate::web::{Frame, Href, Place};

pub fn first_steps(frame: &Frame, place: &Place) -> AnyView {
    let flags = flags_for(place);
    let commands = frame.may(Right::ChangeConfiguration).then(|| {
        view! {
            <ol class="commands">
                <Command
                    purpose="Import your servers from the MCP file of Claude, Cursor or VS Code."
                    line=format!("gatehouse import FILE{flags}")
                />
                <Command
                    purpose="Add an agent, and paste the snippet that it prints into your client."
                    line=format!("gatehouse agent add NAME{flags}")
                />
            </ol>
        }
    });
    view! {
        <EmptyState glyph=Glyph::Activity title="No calls yet">
            <p class="muted">"Each call appears here, with the rule that decided it."</p>
            {commands}
        </EmptyState>
    }
    .into_any()
}

pub fn no_match(all: Href) -> AnyView {
    view! {
        <EmptyState glyph=Glyph::Activity title="No calls match">
            <p class="muted">"Nothing in this environment passes these filters."</p>
            <a class="button" href=String::from(all)>"Show all calls"</a>
        </EmptyState>
    }
    .into_any()
}

pub fn no_organization() -> AnyView {
    view! {
        <EmptyState glyph=Glyph::User title="You belong to no organization">
            <p class="muted">"Ask an admin for an invitation, then open its link."</p>
        </EmptyState>
    }
    .into_any()
}

/// What aims a command at a place other than the one that a first start makes.
fn flags_for(place: &Place) -> String {
    let organization = Some(("--org", &place.organization.name)).filter(|(_, name)| *name != "default");
    let environment = place.environment.as_ref().map(|it| ("--env", &it.name)).filter(|(_, name)| *name != "dev");
    organization.into_iter().chain(environment).map(|(flag, name)| format!(" {flag} {}", shell_word(name))).collect()
}

fn shell_word(name: &str) -> String {
    let is_plain = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character));
    if is_plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}
