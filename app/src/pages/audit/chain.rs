//! The chain's state, and verifying it.

use gatehouse_services::audit::{ChainState, Verification};
use gatehouse_services::json;
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Next, Visit, sentence};

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization) = (&visit.house, &visit.caller, visit.organization()?);
    match visit.verb() {
        "chain.verify" => {
            Next::below(verdict(house.verify_chain(caller, organization, visit.sent.json("checkpoint")?).await?))
        }
        "chain.sign" => {
            let checkpoint = json::text(&house.checkpoint(caller, organization).await?);
            Next::below(group("boxed", views![copyable(checkpoint, "checkpoint")]))
        }
        _ => Next::unknown(),
    }
}

fn status(state: &ChainState) -> Status {
    match state.is_sealed {
        true => Status { word: "Sealed", glyph: Glyph::Shield, tone: Tone::Good },
        false => Status { word: "Seal broken", glyph: Glyph::Alert, tone: Tone::Bad },
    }
}

/// A good seal says nothing of the entries under it, so it earns no badge here.
pub fn summary(visit: &Visit, state: &ChainState) -> AnyView {
    if state.is_sealed {
        return button_link(visit.creating("check"), "Verify the chain");
    }
    view! { <a class="button" href=String::from(visit.creating("check"))>{badge(status(state))}</a> }.into_any()
}

pub fn panel(visit: &Visit, state: &ChainState) -> AnyView {
    let signed = state.last_checkpoint.as_ref();
    let facts = FactList::default()
        .with("Head", badge(status(state)))
        .text("Entries", thousands(state.entries))
        .with(
            "Last signed",
            signed.map_or_else(
                || text("Not yet"),
                |it| (moment(it.time), format!(", at entry {}", thousands(it.sequence))).into_any(),
            ),
        )
        .text("Unsigned", counted((state.entries - signed.map_or(0, |it| it.sequence)).max(0), ["entry", "entries"]));
    let verify = visit
        .form("chain.verify")
        .area("A checkpoint kept elsewhere", "checkpoint", "", 3)
        .hint("Optional. With one, a chain that was rolled back or rebuilt is found too.")
        .submit("Verify every entry");
    let sign = views![
        aside("Keep one where whoever runs this server cannot change it."),
        visit.form("chain.sign").button("Sign a checkpoint"),
    ];
    visit.panel(
        "The chain",
        views![
            aside(
                "Each entry's hash covers the one before it. The seal covers only the newest; verifying reads them all."
            ),
            facts.show(),
            section("Verify", views![verify]),
            section("Checkpoint", sign),
        ],
    )
}

fn verdict(Verification { valid, entries, checkpoints, flaws, .. }: Verification) -> AnyView {
    if valid {
        let (entries, checkpoints) =
            (counted(entries, ["entry", "entries"]), counted(checkpoints, ["checkpoint", "checkpoints"]));
        return notice(Tone::Good, format!("The chain is intact: {entries} and {checkpoints}."));
    }
    let flaws = flaws.into_iter().map(|flaw| text(format!("Entry {}: {}", flaw.sequence, sentence(&flaw.message))));
    (notice(Tone::Bad, "The chain has been changed."), bullets(flaws)).into_any()
}
