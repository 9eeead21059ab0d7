//! What a posted form does. An edit of the configuration comes twice: for its preview, and then with that one's seal.

use gatehouse_services::designer::{Draft, Edit};
use gatehouse_services::{Error, Result, json};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{PLANS, draft, plainly, review};
use crate::web::{Acted, Href, Next, Visit};

/// A draft lives in the address, and proxies commonly refuse one of more than 8 KiB.
const LONGEST_ADDRESS: usize = 7500;

pub async fn act(asked: Visit) -> Acted {
    let visit = plainly(&asked);
    let for_script = |href: Href| Next::Go(href.maybe("only", asked.query.has("only").then_some("stage")));
    match draft(&visit)? {
        None => configure(&visit).await,
        Some(draft) if visit.verb() == "publish" => {
            publish(&visit, &draft).await.map(|next| if let Next::Go(href) = next { for_script(href) } else { next })
        }
        Some(draft) => {
            let Draft { edits, .. } =
                visit.house.edit_plan(&visit.caller, visit.organization()?, &draft, read(&visit)?).await?;
            let href = visit.changing(&[("draft", &if edits.is_empty() { String::new() } else { json::text(&edits) })]);
            if String::from(href.clone()).len() > LONGEST_ADDRESS {
                let advice = "the draft would be too long for its address. Publish it first, or edit the plan's file";
                return Err(Error::invalid("edit", advice));
            }
            Ok(for_script(href))
        }
    }
}

async fn configure(visit: &Visit) -> Acted {
    let (house, caller, organization, edit) =
        (&visit.house, &visit.caller, visit.organization()?, read::<Edit>(visit)?);
    let mut problem = None;
    if let Some(seal) = visit.sent.given("seal") {
        match house.commit_edit(caller, organization, &edit, &seal).await {
            Ok(committed) => return Next::instead(review::committed(visit, committed)),
            Err(Error::Conflict(stale)) => problem = Some(stale),
            Err(error) => return Err(error),
        }
    }
    let preview = house.preview_edit(caller, organization, &edit).await?;
    Next::instead(review::of_edit(visit, &edit, preview, problem))
}

async fn publish(visit: &Visit, draft: &Draft) -> Acted {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    let mut problem = None;
    if let Some(seal) = visit.sent.given("seal") {
        let attempt = async {
            let publication =
                house.preview_publication(caller, organization, draft, Some(visit.sent.raw("version"))).await?;
            Ok((publication.replaces, house.publish_draft(caller, organization, publication, &seal).await?))
        };
        match attempt.await {
            Ok((replaced, published)) => {
                let has_new_secret = published.hooks.iter().any(|hook| hook.secret.is_some());
                let href = visit.href(format!("{PLANS}{}", published.plan.id)).with("replaced", replaced);
                return Ok(Next::Go(href.maybe("hooks", has_new_secret.then_some("new"))));
            }
            Err(Error::Conflict(message) | Error::Invalid { message, .. }) => problem = Some(message),
            Err(error) => return Err(error),
        }
    }
    let publication = house.preview_publication(caller, organization, draft, None).await?;
    Next::instead(review::of_publication(visit, publication, problem))
}

fn read<T: DeserializeOwned>(visit: &Visit) -> Result<T> {
    let fields: Value = visit.sent.0.iter().cloned().collect();
    serde_json::from_value(fields)
        .map_err(|cause| Error::invalid("edit", format!("this is no edit that the designer knows: {cause}")))
}
