//! The sidebar and the tabs: the place, the pages and the user.

use gatehouse_services::access::Right;
use leptos::prelude::*;

use super::{Form, Glyph, Icon, Menu, MenuLink, Visible};
use crate::web::{Frame, Href, Place};

/// A page that the sidebar or a tab leads to.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    Overview,
    Start,
    Approvals,
    Ask,
    Calls,
    Runs,
    Audit,
    Costs,
    Budgets,
    Prices,
    Connections,
    Tools,
    Agents,
    Policies,
    Plans,
    Providers,
    Designer,
    Organizations,
    Environments,
    Members,
    Keys,
    Safeguards,
    Configuration,
    Account,
    Linked,
}

/// A line of the sidebar. It leads to the first of its pages, and the others are tabs there.
struct Item(&'static str, Glyph, &'static [Destination]);

const SIDEBAR: [(&str, &[Item]); 4] = {
    use Destination::*;
    [
        (
            "",
            &[
                Item("Overview", Glyph::Home, &[Overview, Start]),
                Item("Approvals", Glyph::Check, &[Approvals]),
                Item("Ask", Glyph::Speech, &[Ask]),
            ],
        ),
        (
            "Observe",
            &[
                Item("Runs", Glyph::Activity, &[Calls, Runs]),
                Item("Audit log", Glyph::Ledger, &[Audit]),
                Item("Costs", Glyph::Chart, &[Costs, Budgets, Prices]),
            ],
        ),
        (
            "Configure",
            &[
                Item("Connections", Glyph::Plug, &[Connections]),
                Item("Tools", Glyph::Wrench, &[Tools]),
                Item("Agents", Glyph::Bot, &[Agents]),
                Item("Policies", Glyph::Shield, &[Policies]),
                Item("Plans", Glyph::Route, &[Plans, Providers]),
                Item("Designer", Glyph::Graph, &[Designer]),
            ],
        ),
        (
            "Manage",
            &[
                Item(
                    "Settings",
                    Glyph::Sliders,
                    &[Members, Keys, Environments, Organizations, Safeguards, Configuration],
                ),
                Item("Linked accounts", Glyph::User, &[Linked]),
            ],
        ),
    ]
};

impl Destination {
    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Overview => ("/", "Overview"),
            Self::Start => ("/start", "Get started"),
            Self::Approvals => ("/approvals", "Approvals"),
            Self::Ask => ("/ask", "Ask"),
            Self::Calls => ("/calls", "Calls"),
            Self::Runs => ("/runs", "Plan runs"),
            Self::Audit => ("/audit", "Audit log"),
            Self::Costs => ("/costs", "Costs"),
            Self::Budgets => ("/budgets", "Budgets"),
            Self::Prices => ("/prices", "Prices"),
            Self::Connections => ("/connections", "Connections"),
            Self::Tools => ("/tools", "Tools"),
            Self::Agents => ("/agents", "Agents"),
            Self::Policies => ("/policies", "Policies"),
            Self::Plans => ("/plans", "Plans"),
            Self::Providers => ("/providers", "Providers"),
            Self::Designer => ("/designer", "Designer"),
            Self::Organizations => ("/organizations", "Organizations"),
            Self::Environments => ("/environments", "Environments"),
            Self::Members => ("/members", "Members"),
            Self::Keys => ("/keys", "Keys"),
            Self::Safeguards => ("/safeguards", "Safeguards"),
            Self::Configuration => ("/configuration", "Configuration"),
            Self::Account => ("/account", "Account"),
            Self::Linked => ("/linked", "Linked accounts"),
        }
    }

    pub fn path(self) -> &'static str {
        self.describe().0
    }

    pub fn title(self) -> &'static str {
        self.describe().1
    }

    pub fn href(self, frame: &Frame) -> Href {
        frame.href(self.path())
    }

    /// With this object in its side panel.
    pub fn opening(self, frame: &Frame, id: impl ToString) -> Href {
        self.href(frame).with("open", id.to_string())
    }

    fn is_open_to(self, frame: &Frame) -> bool {
        match self {
            Self::Overview | Self::Organizations => true,
            Self::Start => frame.may(Right::ChangeConfiguration),
            Self::Audit => frame.may(Right::ReadAudit),
            _ => frame.may(Right::ReadConfiguration),
        }
    }
}

#[component]
pub fn Sidebar(frame: Frame, destination: Destination) -> impl IntoView {
    let link = |to: Destination, glyph: Glyph, text: String, is_current: bool| {
        let count = (to == Destination::Approvals).then(|| {
            view! { <span class="count" id="waiting" title="Waiting" hidden=frame.waiting == 0>{frame.waiting}</span> }
        });
        view! {
            <a class="item" href=String::from(to.href(&frame)) aria-current=is_current.then_some("page")>
                <Icon glyph />
                <span class="clipped"><Visible text /></span>
                {count}
            </a>
        }
        .into_any()
    };
    let groups = SIDEBAR.map(|(heading, items)| {
        let links = items.iter().filter_map(|Item(text, glyph, pages)| {
            let first = pages.iter().find(|page| page.is_open_to(&frame))?;
            Some(link(*first, *glyph, (*text).into(), pages.contains(&destination)))
        });
        let links: Vec<_> = links.collect();
        let heading = (!heading.is_empty() && !links.is_empty()).then(|| view! { <p>{heading}</p> });
        (heading, links).into_any()
    });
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
            <nav aria-label="Pages">{groups}</nav>
            <div class="user">
                {link(Destination::Account, Glyph::User, name.into(), destination == Destination::Account)}
                <Form action="/sign-out" token=frame.token.clone()>
                    <button class="quiet" aria-label="Sign out" title="Sign out"><Icon glyph=Glyph::SignOut /></button>
                </Form>
            </div>
        </header>
    }
    .into_any()
}

/// The pages that share this one's line of the sidebar.
pub fn tabs(frame: &Frame, destination: Destination) -> Option<AnyView> {
    let Item(_, _, pages) = SIDEBAR.iter().flat_map(|(_, items)| *items).find(|item| item.2.contains(&destination))?;
    let links = pages.iter().filter(|page| page.is_open_to(frame)).map(|page| {
        let (href, current) = (String::from(page.href(frame)), (*page == destination).then_some("page"));
        view! { <a href=href aria-current=current>{page.title()}</a> }
    });
    let links: Vec<_> = links.collect();
    (links.len() > 1).then(|| view! { <nav class="tabs" aria-label="Tabs">{links}</nav> }.into_any())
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
