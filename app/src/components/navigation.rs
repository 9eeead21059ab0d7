//! The sidebar: the place, the pages and the user.

use leptos::prelude::*;

use super::{Form, Glyph, Icon, Menu, MenuLink, Visible};
use crate::web::{Frame, Href, Place};

/// A page that the sidebar leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Calls,
    Approvals,
    Account,
}

/// In the navigation's order. The account is reached by the user's name.
const LISTED: [Destination; 2] = [Destination::Calls, Destination::Approvals];

impl Destination {
    fn describe(self) -> (&'static str, &'static str, Glyph) {
        match self {
            Self::Calls => ("/", "Calls", Glyph::Activity),
            Self::Approvals => ("/approvals", "Approvals", Glyph::Check),
            Self::Account => ("/account", "Account", Glyph::User),
        }
    }

    pub fn path(self) -> &'static str {
        self.describe().0
    }

    pub fn title(self) -> &'static str {
        self.describe().1
    }
}

#[component]
pub fn Sidebar(frame: Frame, destination: Destination) -> impl IntoView {
    let link = |to: Destination, text: String| {
        let (path, _, glyph) = to.describe();
        view! {
            <a class="item" href=String::from(frame.href(path)) aria-current=(to == destination).then_some("page")>
                <Icon glyph />
                <span class="clipped"><Visible text /></span>
            </a>
        }
    };
    let user = &frame.account.user;
    let name = format!("{} {}", user.first_name, user.last_name);
    let name = if name.trim().is_empty() { &user.email } else { name.trim() };
    let switches = match &frame.place {
        Some(place) => switches(&frame, place, destination),
        None => view! { <p class="brand">{logo()}"Gatehouse"</p> }.into_any(),
    };
    view! {
        <header class="sidebar">
            <div class="place">{switches}</div>
            <nav aria-label="Pages">{LISTED.map(|to| link(to, to.title().into()))}</nav>
            <div class="user">
                {link(Destination::Account, name.into())}
                <Form action="/sign-out" token=frame.token.clone()>
                    <button class="quiet" aria-label="Sign out" title="Sign out"><Icon glyph=Glyph::SignOut /></button>
                </Form>
            </div>
        </header>
    }
    .into_any()
}

/// A switch stays on the page and drops its filters, which belong to the old place.
fn switches(frame: &Frame, place: &Place, destination: Destination) -> AnyView {
    let within = |organization: &str| Href::to(destination.path()).with("org", organization);
    let organizations = frame.organizations.iter().map(|it| {
        view! { <MenuLink href=within(&it.name) text=it.name.clone() is_chosen=it.id == place.organization.id /> }
    });
    let organizations = organizations.collect_view();
    let environment_switch = place.environment.as_ref().map(|chosen| {
        let environments = place.environments.iter().map(|it| {
            let href = within(&place.organization.name).with("env", &it.name);
            view! { <MenuLink href text=it.name.clone() is_chosen=it.id == chosen.id /> }
        });
        let (environments, emblem) = (environments.collect_view(), view! { <Icon glyph=Glyph::Layers /> }.into_any());
        view! { <Menu label="Environment" chosen=chosen.name.clone() emblem>{environments}</Menu> }
    });
    view! {
        <Menu label="Organization" chosen=place.organization.name.clone() emblem=logo()>{organizations}</Menu>
        {environment_switch}
    }
    .into_any()
}

fn logo() -> AnyView {
    view! { <img src="/assets/icon.svg" alt="" width="20" height="20" /> }.into_any()
}
