//! What a change would do, before it is made; and what became of it afterwards.

use gatehouse_services::designer::{Committed, Edit, Forecast, Preview, Publication};
use gatehouse_services::ids::PlanVersionId;
use leptos::prelude::*;

use super::dialogs::{EFFECTS, dialog};
use super::{PLANS, Stage, look};
use crate::components::{Diff, Field, Form, Glyph, Prose, Tone, aside, badge, group, notice, section, text, views};
use crate::web::{Href, Visit, sentence};

const MOST_FORECASTS: usize = 100;

type Hidden = Vec<(String, String)>;

/// A form whose fields the person does not fill in.
pub fn form(visit: &Visit, action: Href, fields: Hidden, controls: AnyView) -> AnyView {
    let input = |(name, value): (String, String)| view! { <input type="hidden" name=name value=value /> }.into_any();
    let fields: Vec<_> = fields.into_iter().map(input).collect();
    view! { <Form action=String::from(action) token=visit.token.clone()>{fields}{controls}</Form> }.into_any()
}

pub fn of_edit(visit: &Visit, edit: &Edit, preview: Preview, problem: Option<String>) -> AnyView {
    let Preview { summary, diff, notes, forecasts, effect, seal } = preview;
    let effects = effect.map(|chosen| {
        let buttons = EFFECTS.map(|(effect, words)| {
            let is_chosen = (chosen.to_string() == effect).to_string();
            view! { <button name="effect" value=effect aria-pressed=is_chosen>{words}</button> }.into_any()
        });
        let others = fields_of(edit).into_iter().filter(|(name, _)| name != "effect").collect();
        form(visit, visit.here(), others, group("effects", buttons.into()))
    });
    let overruled = match forecasts.iter().filter(|forecast| forecast.is_overruled).count() {
        0 => None,
        1 => Some("A stricter rule overrules this edge.".into()),
        count => Some(format!("Stricter rules overrule this edge in {count} cases.")),
    };
    let warnings = problem.as_deref().map(sentence).into_iter().chain(overruled).map(|it| notice(Tone::Warning, it));
    let parts = views![
        effects,
        warnings.collect::<Vec<_>>(),
        remarks(notes),
        section("What the gate will decide", decisions(&forecasts)),
        section("Configuration", views![view! { <Diff text=diff /> }]),
        confirmation(visit, fields_of(edit), seal, None, "Apply"),
    ];
    dialog(visit, "review", summary, parts)
}

pub fn of_publication(
    visit: &Visit,
    Publication { preview, version, .. }: Publication,
    problem: Option<String>,
) -> AnyView {
    let version = view! { <Field label="Version" name="version" value=version required=true /> }.into_any();
    let parts = views![
        problem.map(|problem| notice(Tone::Warning, sentence(&problem))),
        remarks(preview.notes),
        view! { <Diff text=preview.diff /> },
        confirmation(visit, vec![("do".into(), "publish".into())], preview.seal, Some(version), "Publish"),
    ];
    dialog(visit, "review", preview.summary, parts)
}

pub fn committed(visit: &Visit, Committed { summary, undo }: Committed) -> AnyView {
    done(format!("Done: {summary}"), form(visit, visit.here(), fields_of(&undo), undo_button()))
}

/// A version never changes, so undoing publishes the one before it again.
pub fn published(stage: &Stage, replaced: PlanVersionId, asked: &Visit) -> Option<AnyView> {
    let (visit, (_, plan)) = (&stage.visit, stage.plan.as_ref().filter(|_| stage.may_edit)?);
    let hooks = if asked.query.has("hooks") {
        " A webhook has a new secret: rotate it on the plan's page to see one."
    } else {
        ""
    };
    let undo =
        form(visit, visit.href(format!("{PLANS}{replaced}")), vec![("do".into(), "publish".into())], undo_button());
    Some(done(format!("Published {} {}.{hooks}", plan.base.name, plan.base.version), undo))
}

pub fn refusal(why: String) -> AnyView {
    let parts = views![look::icon(Glyph::Ban.path()), view! { <Prose text=why /> }];
    view! { <div class="outcome floating" data-tone="bad" role="alert">{parts}</div> }.into_any()
}

fn done(words: String, undo: AnyView) -> AnyView {
    let parts = views![look::icon(Glyph::Check.path()), view! { <p>{text(words)}</p> }, undo];
    view! { <div class="outcome floating" data-tone="good" role="status">{parts}</div> }.into_any()
}

fn undo_button() -> AnyView {
    view! { <button data-command="undo">"Undo"</button> }.into_any()
}

fn fields_of(edit: &Edit) -> Hidden {
    let edit = serde_json::to_value(edit).unwrap_or_default();
    edit.as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
        .collect()
}

fn confirmation(
    visit: &Visit,
    mut fields: Hidden,
    seal: String,
    extra: Option<AnyView>,
    words: &'static str,
) -> AnyView {
    fields.push(("seal".into(), seal));
    let cancel = view! { <a class="button" href=String::from(visit.here()) data-dismiss="">"Cancel"</a> };
    let buttons = views![extra, cancel, view! { <button class="primary" autofocus>{words}</button> }];
    form(visit, visit.here(), fields, group("confirmation", buttons))
}

fn remarks(notes: Vec<String>) -> Vec<AnyView> {
    let remark =
        |note: String| view! { <p class="remark">{look::icon(Glyph::Alert.path())}{text(note)}</p> }.into_any();
    notes.into_iter().map(remark).collect()
}

fn decisions(forecasts: &[Forecast]) -> Vec<AnyView> {
    if forecasts.is_empty() {
        return vec![aside("No agent's decision changes.")];
    }
    let spans_environments =
        forecasts.iter().any(|it| Some(&it.environment) != forecasts.first().map(|first| &first.environment));
    let lines: Vec<_> = forecasts.iter().take(MOST_FORECASTS).map(|it| decision(it, spans_environments)).collect();
    let unseen = forecasts.get(MOST_FORECASTS..).filter(|unseen| !unseen.is_empty()).map(|unseen| {
        aside(format!(
            "And {} more, of which {} change.",
            unseen.len(),
            unseen.iter().filter(|it| it.is_change()).count()
        ))
    });
    views![view! { <ul class="forecasts" tabindex="0" aria-label="Decisions">{lines}</ul> }, unseen]
}

fn decision(forecast: &Forecast, names_environment: bool) -> AnyView {
    let Forecast { environment, agent, tool, before, after, obstacle, .. } = forecast;
    let agent = if names_environment { format!("{environment}/{agent}") } else { agent.clone() };
    let call = view! { <span class="call">{text(agent)}<span class="muted">" calls "</span>{text(tool)}</span> };
    let was = match before.as_ref().filter(|before| before.verdict != after.verdict) {
        Some(before) => views![badge(look::of_verdict(before.verdict)), view! { <span class="muted">" → "</span> }],
        None => views![before.as_ref().map(|_| view! { <span class="muted">"Still "</span> })],
    };
    let conditions = (!after.conditions.is_empty())
        .then(|| format!("Some calls are decided by \"{}\".", after.conditions.join("\", \"")));
    let obstacle = obstacle.as_ref().map(|obstacle| format!("For now no call gets through: {obstacle}"));
    let why: Vec<_> = [Some(after.reason.clone()), conditions, obstacle].into_iter().flatten().collect();
    let why = view! { <p class="footnote">{text(why.join(" "))}</p> };
    view! { <li>{views![call, group("verdicts", views![was, badge(look::of_verdict(after.verdict))]), why]}</li> }
        .into_any()
}
