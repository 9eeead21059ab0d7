//! The Agent Designer: the organization, or one plan, on a canvas.
//!
//! All markup is made here. The page's script asks the same addresses for `only` the parts that change, and puts
//! each in the place of the element with its id.

mod act;
mod chrome;
mod dialogs;
mod inspector;
mod look;
mod review;
mod scene;

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{Html, IntoResponse};
use gatehouse_services::Error;
use gatehouse_services::access::Right;
use gatehouse_services::designer::{Draft, Graph, PlanDesign, Sieve};
use leptos::prelude::*;
use serde::Deserialize;

use crate::components::{Destination, views};
use crate::web::{Fields, Reply, Result, Visit, then};

const PLANS: &str = "/designer/plans/";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Only {
    /// Every part but the scene.
    Panels,
    Stage,
    /// The graph, as a download.
    Json,
    /// The positions that auto-arrange would give.
    Arranged,
}

/// What the parts of the page are made from.
struct Stage {
    /// Its links lead to the canvas with no dialog.
    visit: Visit,
    graph: Graph,
    plan: Option<(Draft, PlanDesign)>,
    may_edit: bool,
}

pub async fn post(visit: Visit) -> Result {
    if visit.verb() != "layout" {
        return then(act::act, show)(visit).await;
    }
    let layout = visit.sent.json("layout")?.ok_or_else(|| Error::invalid("layout", "this field is required"))?;
    let plan = draft(&visit)?.map(|draft| draft.base);
    visit.house.save_layout(&visit.caller, visit.organization()?, plan, layout).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub async fn show(asked: Visit) -> Result {
    let only = asked.query.choice::<Only>("only")?;
    let mut stage = Stage::load(&asked).await?;
    if only == Some(Only::Arranged) {
        return Ok(Json(stage.graph.arranged()).into_response());
    }
    stage.sift()?;
    if only == Some(Only::Json) {
        return Ok(
            ([(CONTENT_DISPOSITION, "attachment; filename=\"designer.json\"")], Json(stage.graph)).into_response()
        );
    }
    let reply = stage.reply(&without(&asked, &["only"]))?;
    let panels = views![chrome::heading(&stage), inspector::inspector(&stage), reply];
    if only.is_none() {
        let page = stage.visit.page(Destination::Designer).tool(chrome::search(&stage)).tool(chrome::filters(&stage));
        return page.show(chrome::canvas(&stage, scene::scene(&stage), panels));
    }
    let scene = (only == Some(Only::Stage) || asked.sent.has("seal")).then(|| scene::scene(&stage));
    // A refusal is an answer like any other here: the script shows it.
    Ok(Html(views![chrome::filters(&stage), scene, panels].to_html()).into_response())
}

impl Stage {
    async fn load(asked: &Visit) -> Result<Self> {
        let visit = plainly(asked);
        let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
        let (graph, plan) = match draft(&visit)? {
            Some(draft) => house
                .design_plan(caller, organization, &draft)
                .await
                .map(|(graph, plan)| (graph, Some((draft, plan))))?,
            None => (house.overview(caller, organization).await?, None),
        };
        Ok(Self { may_edit: visit.may(Right::ChangeConfiguration), visit, graph, plan })
    }

    fn sift(&mut self) -> Result<()> {
        let query = &self.visit.query;
        let hidden =
            Fields(query.split("hide", ',').into_iter().map(|kind| ("hide".into(), kind)).collect()).choices("hide")?;
        self.graph.sift(&Sieve { hidden, environment: query.given("within").as_deref(), text: query.raw("search") });
        Ok(())
    }

    /// The dialog or the message that the request calls for.
    fn reply(&self, asked: &Visit) -> Result<AnyView> {
        let refusal = asked.fault.apart_from(&[]);
        let reply = match refusal.is_none().then(|| asked.take_reply()).flatten() {
            Some(Reply::Instead(answer) | Reply::Below(answer)) => answer,
            _ => {
                let dialog = dialogs::asked_for(self, asked);
                let unclaimed = asked.take_reply().and(refusal).map(review::refusal);
                let published = asked.query.id("replaced")?.map(|replaced| review::published(self, replaced, asked));
                unclaimed.or(dialog).or(published.flatten()).into_any()
            }
        };
        let (address, token) = (String::from(self.visit.here()), self.visit.token.0.clone());
        Ok(view! { <div id="designer-reply" data-address=address data-token=token>{reply}</div> }.into_any())
    }
}

/// None on the overview.
fn draft(visit: &Visit) -> gatehouse_services::Result<Option<Draft>> {
    let Some(id) = visit.path().strip_prefix(PLANS) else { return Ok(None) };
    let base = id.parse().map_err(|_| Error::NotFound("there is no such plan".into()))?;
    Ok(Some(Draft { base, edits: visit.query.json("draft")?.unwrap_or_default() }))
}

/// Without the parameters that hold for one request only.
fn plainly(visit: &Visit) -> Visit {
    without(visit, &["only", "ask", "about", "replaced", "hooks"])
}

fn without(visit: &Visit, names: &[&str]) -> Visit {
    let mut visit = visit.clone();
    Arc::make_mut(&mut visit.query).0.retain(|(name, _)| !names.contains(&name.as_str()));
    visit
}
