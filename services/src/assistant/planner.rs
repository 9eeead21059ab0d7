//! The planner for when there is no model. It knows the demo's six tools and a few words for each, and it
//! never acts on what a tool returns, beyond a customer's id.

use serde_json::{Value, json};

use super::Errand;
use crate::{Result, json};

const HELP: &str = "No model is set up, and the built-in planner knows only the demo: finding a customer, their orders and \
    tickets, opening a ticket, exporting a snapshot, and looking up a policy. Name the customer with a capital letter.";
/// Words that begin with a capital only because they begin a sentence, or that name no customer.
const NOT_NAMES: &str = "find show get list look open create file raise export retrieve search fetch what who which where how please \
    give tell and also then the a an i is are can could customer customers order orders ticket tickets support policy refund her his their";
const FILLER: &str =
    "find show get list look up retrieve search fetch what is are the a an our and please me for about tell of in on";

pub async fn answer(errand: &mut Errand<'_>, request: &str) -> Result<String> {
    let lower = request.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let opens_ticket = mentions(&["ticket"])
        && words(&lower).any(|word| {
            ["create", "raise", "file", "new"].contains(&word) || word == "open" && !lower.contains("open tickets")
        });
    let wanted = [
        (mentions(&["order"]) && !opens_ticket, "get_customer_orders"),
        (mentions(&["ticket"]) && !opens_ticket, "get_support_tickets"),
        (opens_ticket, "create_support_ticket"),
        (mentions(&["export", "snapshot"]), "export_customer_snapshot"),
    ];
    let wanted: Vec<_> = wanted.into_iter().filter_map(|(is_wanted, tool)| is_wanted.then_some(tool)).collect();
    let mut lines = Vec::new();
    if let Some(name) = customer_in(request).filter(|_| !wanted.is_empty() || mentions(&["customer", "find", "who"])) {
        let found = step(errand, &mut lines, "search_customers", json!({"query": name})).await?;
        match found.as_ref().and_then(|found| found.get("customers")?.as_array()).map(Vec::as_slice) {
            Some([customer]) => {
                for tool in wanted {
                    let id = customer.get("id");
                    let ticket =
                        || json!({"customer_id": id, "subject": format!("{request:.80}"), "description": request});
                    step(
                        errand,
                        &mut lines,
                        tool,
                        if tool == "create_support_ticket" { ticket() } else { json!({"customer_id": id}) },
                    )
                    .await?;
                }
            }
            Some([_, _, ..]) if !wanted.is_empty() => lines.push("Several customers match. Give the full name.".into()),
            _ => {}
        }
    }
    let is_about_documents = |clause: &&str| {
        ["policy", "policies", "document", "knowledge", "guide", "faq"].iter().any(|word| clause.contains(word))
    };
    if let Some(clause) =
        lower.split([',', '.', ';', '?']).flat_map(|clause| clause.split(" and ")).find(is_about_documents)
    {
        let query: Vec<_> = words(clause).filter(|word| !FILLER.split(' ').any(|filler| filler == *word)).collect();
        step(errand, &mut lines, "search_knowledge", json!({"query": query.join(" ")})).await?;
    }
    Ok(if lines.is_empty() { HELP.into() } else { lines.join("\n") })
}

/// Calls the tool, and adds what came of it to the answer.
async fn step(errand: &mut Errand<'_>, lines: &mut Vec<String>, tool: &str, arguments: Value) -> Result<Option<Value>> {
    errand.call(tool, json::raw(&arguments)).await?;
    let Some(call) = errand.calls.last() else { return Ok(None) };
    lines.extend(call.message.iter().map(|message| format!("{tool}: {message}")));
    for (heading, value) in call.result.iter().filter_map(Value::as_object).flatten() {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        lines.push(format!(
            "{heading}{}:{}",
            if call.untrusted { " (untrusted data)" } else { "" },
            if items.is_empty() { " none" } else { "" }
        ));
        lines.extend(items.iter().map(|item| format!("- {}", describe(item))));
    }
    Ok(call.result.clone())
}

fn describe(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}: {}", describe(value))).collect::<Vec<_>>().join(", ")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The first run of capitalized words that could be a name, or else the word after "customer".
fn customer_in(request: &str) -> Option<String> {
    let could_be_name =
        |word: &&str| word.len() > 1 && !NOT_NAMES.split_whitespace().any(|common| word.eq_ignore_ascii_case(common));
    let is_name = |word: &&str| word.starts_with(char::is_uppercase) && could_be_name(word);
    let capitalized: Vec<_> = words(request).skip_while(|word| !is_name(word)).take_while(is_name).collect();
    let after_customer = || {
        words(request)
            .skip_while(|word| !word.eq_ignore_ascii_case("customer"))
            .nth(1)
            .filter(could_be_name)
            .map(Into::into)
    };
    Some(capitalized.join(" ")).filter(|name| !name.is_empty()).or_else(after_customer)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '-').filter(|word| !word.is_empty())
}
