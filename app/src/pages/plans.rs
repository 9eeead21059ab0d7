//! Plans: their versions, what changed between them, and starting a run.

use gatehouse_services::Error;
use gatehouse_services::access::Right;
use gatehouse_services::json::read_data;
use gatehouse_services::plan::Problem;
use gatehouse_services::plans::{Checked, Hook, PlanRunInput, PlanSource, PlanVersion};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Done, Next, Result, Visit};

const COLUMNS: &[Column] = &[
    Column("Plan", "lead"),
    Column("Version", "short"),
    Column("Steps", ""),
    Column("Owner", "optional narrow"),
    Column("Published", "time"),
];
const TEMPLATE: &str = include_str!("first.agents.md");

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    match visit.verb() {
        "plan.publish" => publish(&visit).await,
        "plan.run" => {
            let (plan, input) =
                (visit.query.text("open"), read_data(&visit.sent.given("input").unwrap_or("{}".into())));
            let input = input.map_err(|cause| Error::invalid("input", format!("this is not JSON: {cause}")))?;
            let run = house.start_plan(caller, organization, PlanRunInput { plan, environment: None, input }).await?;
            Ok(Next::Go(Destination::Runs.opening(&visit, run.id)))
        }
        "plan.hooks" => Next::instead(match house.renew_hook_secrets(caller, organization, visit.open_id()?).await? {
            renewed if renewed.is_empty() => aside("This plan has no webhook trigger."),
            renewed => hooks(renewed),
        }),
        _ => Next::unknown(),
    }
}

async fn publish(visit: &Visit) -> Acted {
    let (house, caller, organization, environment) =
        (&visit.house, &visit.caller, visit.organization()?, visit.environment()?);
    let source = || PlanSource { source: visit.sent.document("source"), environment: Some(environment.id.to_string()) };
    let Checked { errors, advice } = house.check_plan(caller, organization, source()).await?;
    if !errors.is_empty() {
        return Err(Error::invalid("source", errors.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n")));
    }
    let advice = advice.iter().map(|advice| notice(Tone::Warning, advice.to_string())).collect_view().into_any();
    if visit.button() == "check" {
        return Next::below((notice(Tone::Good, "It can be published."), advice).into_any());
    }
    let published = house.publish_plan(caller, organization, source()).await?;
    let page = visit.plain().with("open", published.plan.id);
    if published.advice.is_empty() && published.hooks.iter().all(|hook| hook.secret.is_none()) {
        return Ok(Next::Go(page.with("done", Done::Published)));
    }
    let words = format!("Published {} {}.", published.plan.name, published.plan.version);
    Next::instead(
        (notice(Tone::Good, words), advice, hooks(published.hooks), button_link(page, "Open the plan")).into_any(),
    )
}

fn hooks(hooks: Vec<Hook>) -> AnyView {
    let hook = |Hook { source, url, secret }| {
        section(
            format!("Webhook {source}"),
            views![copyable(url, "URL"), secret.map(|secret| shown_once(&secret.into(), "signing secret"))],
        )
    };
    hooks.into_iter().map(hook).collect_view().into_any()
}

pub async fn show(visit: Visit) -> Result {
    let (versions, may_edit) = (visit.in_environment::<PlanVersion>().await?, visit.may(Right::ChangeConfiguration));
    let open = visit.open::<PlanVersion>().await?;
    let panel = match &open {
        _ if may_edit && visit.query.has("new") => Some(editor(&visit, open.as_ref())),
        open => open.as_ref().map(|plan| panel(&visit, plan, &versions)),
    };
    let mut latest: Vec<_> = versions.iter().filter(|plan| plan.is_latest).collect();
    latest.sort_by_key(|plan| &plan.name);
    let rows = latest.into_iter().map(|plan| {
        let cells = views![
            text(&plan.name),
            text(&plan.version),
            text(plan.steps.join(" → ")),
            text(&plan.owner),
            moment(plan.created_at)
        ];
        Row::opening(&visit, plan.id, cells)
    });
    let new = || may_edit.then(|| new_link(visit.creating("plan"), "New plan"));
    let content = match versions.is_empty() {
        true => empty(
            Glyph::Route,
            "No plans yet",
            "A plan is a versioned `agents.md` file: steps, each with its own narrow agent.",
            new(),
        ),
        false => table("Plans", COLUMNS, rows),
    };
    visit.page(Destination::Plans).tool(new()).panel(panel).show(content)
}

fn editor(visit: &Visit, earlier: Option<&PlanVersion>) -> AnyView {
    let form = visit
        .form("plan.publish")
        .editor("agents.md", "source", earlier.map_or(TEMPLATE, |plan| &plan.source), 28)
        .hint("A published version never changes, so a change needs a new `version`.")
        .required()
        .also("Check", "check");
    let title = earlier.map_or("New plan".into(), |plan| format!("New version of {}", plan.name));
    visit.panel(title, views![group("stack wide", views![form.submit("Publish")])])
}

/// `versions` are newest first.
fn panel(visit: &Visit, plan: &PlanVersion, versions: &[PlanVersion]) -> AnyView {
    let siblings: Vec<_> = versions.iter().filter(|other| other.name == plan.name).collect();
    let links = siblings.iter().map(|other| {
        let (href, current) = (String::from(visit.opening(other.id)), (other.id == plan.id).then_some("true"));
        view! { <a href=href aria-current=current>{text(&other.version)}</a> }
    });
    let facts = FactList::default()
        .with("Version", view! { <nav class="segments" aria-label="Versions">{links.collect_view()}</nav> }.into_any())
        .text("Steps", plan.steps.join(" → "))
        .text("Owner", plan.owner.clone())
        .text("Classification", plan.classification.to_string())
        .with("Published", (moment(plan.created_at), " by ", text(&plan.published_by)).into_any())
        .id("Digest", "digest", &plan.digest);
    let may_edit = visit.may(Right::ChangeConfiguration);
    let links = views![
        button_link(visit.href(format!("/designer/plans/{}", plan.id)), "Open in the designer"),
        button_link(Destination::Runs.href(visit).with("plan", &plan.name), "Show its runs"),
        may_edit.then(|| button_link(visit.changing(&[("new", "version")]), "New version")),
    ];
    let run = visit.may(Right::ActAsAgent).then(|| {
        section("Run it", views![visit.form("plan.run").area("Input, as JSON", "input", "{}", 3).submit("Start a run")])
    });
    let diff = siblings.iter().find(|other| other.id < plan.id).map(|earlier| {
        let text = gatehouse_services::diff::hunks(&earlier.source, &plan.source, 3);
        section(format!("Changes since {}", earlier.version), views![view! { <Diff text /> }])
    });
    let renew = may_edit.then(|| {
        visit.form("plan.hooks").confirm(
            "Renew webhook secrets",
            "Shows each webhook's URL with a new secret. The old ones stop working at once.",
        )
    });
    visit.panel(
        format!("{} {}", plan.name, plan.version),
        views![
            plan.description.clone().map(|text| view! { <Prose text /> }),
            facts.show(),
            group("actions wide", links),
            run,
            diff,
            folded("agents.md", false, views![listing(&plan.source)]),
            renew,
        ],
    )
}
