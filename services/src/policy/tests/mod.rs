//! Cases are data: policies in YAML, and rows of calls with the effect that each must get.

mod arguments;
mod design;
mod model;
mod refusals;
mod steps;
mod when;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::Effect::{Allow, Approve, Deny};
use super::*;
use crate::access::Role;
use crate::catalog::ToolClass;
use crate::ids::{AgentId, EnvironmentId, RuleId, UserId};

/// A Wednesday.
const NOON: &str = "2026-01-07T12:00:00Z";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    env: Option<String>,
    agents: Vec<String>,
    users: Vec<String>,
    roles: Vec<Role>,
    allow: Vec<String>,
    approve: Vec<String>,
    deny: Vec<String>,
    rules: Vec<RuleSpec>,
}

fn id(name: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes())
}

fn policies(yaml: &str) -> PolicySet {
    let written: BTreeMap<String, Written> = serde_saphyr::from_str(yaml).unwrap();
    let policies = written.into_iter().map(|(name, policy)| {
        let lists = [(Allow, policy.allow), (Approve, policy.approve), (Deny, policy.deny)];
        let plain =
            lists.into_iter().flat_map(|(effect, list)| list.into_iter().map(move |it| RuleSpec::new(effect, it)));
        let agents = policy.agents.iter().map(|name| Binding::Agent(AgentId(id(name))));
        let users = policy.users.iter().map(|name| Binding::User(UserId(id(name))));
        Policy {
            place: None,
            environment: policy.env.map(|name| EnvironmentId(id(&name))),
            bindings: agents.chain(users).chain(policy.roles.into_iter().map(Binding::Role)).collect(),
            rules: plain.chain(policy.rules).map(|it| Rule::compile(RuleId::generate(), &name, &it).unwrap()).collect(),
        }
    });
    PolicySet::new(policies.collect()).unwrap()
}

/// `ann` is an admin, `olaf` an operator and `key` an operator's service key. Any other name is an agent,
/// and `tagged` has the tags `eu` and `pii`.
fn caller(name: &str) -> Principal<'_> {
    static TAGS: std::sync::LazyLock<[String; 2]> = std::sync::LazyLock::new(|| ["eu".into(), "pii".into()]);
    match name {
        "ann" => Principal::Person { user: Some(UserId(id(name))), name, role: Role::Admin },
        "olaf" => Principal::Person { user: Some(UserId(id(name))), name, role: Role::Operator },
        "key" => Principal::Person { user: None, name, role: Role::Operator },
        _ => Principal::Agent { id: AgentId(id(name)), name, tags: if name == "tagged" { &*TAGS } else { &[] } },
    }
}

/// In the environment `dev`. Tools whose names start with `read` are of that class.
fn rules_for(set: &PolicySet, tool: &str) -> ToolRules {
    let (connection, name) = tool.split_once('/').unwrap();
    let class = if name.starts_with("read") { ToolClass::Read } else { ToolClass::Write };
    set.rules_for(EnvironmentId(id("dev")), "dev", &ToolFacts { connection, name, exposed_name: "", class })
}

fn parse(json: &str) -> Result<Arguments, String> {
    Arguments::parse(&RawValue::from_string(json.into()).unwrap())
}

fn decide(set: &PolicySet, who: &str, tool: &str, json: &str) -> Decision {
    rules_for(set, tool).decide(caller(who), &parse(json).unwrap(), NOON.parse::<Timestamp>().unwrap())
}

/// Each row is a caller, a tool, its arguments and the effect.
#[track_caller]
fn check(yaml: &str, rows: &[(&str, &str, &str, Effect)]) {
    let set = policies(yaml);
    for (who, tool, json, effect) in rows {
        let decision = decide(&set, who, tool, json);
        assert_eq!(decision.effect, *effect, "{who} calls {tool} with {json}: {:?}\n{yaml}", decision.reason);
        assert_eq!(decision.reason.is_none(), *effect == Allow);
        assert!(*effect == Deny || rules_for(&set, tool).listing(caller(who)).is_ok(), "{tool} is hidden from {who}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Meets {
    Yes,
    No,
    /// It fails an allow and triggers a deny or an approve.
    Doubtful,
    /// The call is denied whatever the rule's effect.
    Refused,
}

/// Tries the same `limits` on a rule of each effect.
#[track_caller]
fn check_limits(limits: &str, rows: &[(&str, Meets)]) {
    for effect in [Allow, Approve, Deny] {
        let otherwise = if effect == Allow { "" } else { "allow: [t]," };
        let expected = |meets| match (meets, effect) {
            (Meets::Refused, _) | (Meets::No | Meets::Doubtful, Allow) => Deny,
            (Meets::No, _) => Allow,
            (Meets::Yes | Meets::Doubtful, _) => effect,
        };
        let rows: Vec<_> = rows.iter().map(|(json, meets)| ("bot", "c/t", *json, expected(*meets))).collect();
        check(&format!("p: {{{otherwise} rules: [{{effect: {effect}, tool: t, {limits}}}]}}"), &rows);
    }
}
