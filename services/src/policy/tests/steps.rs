//! Policies restrict a plan's step, and never grant it anything.

use super::*;

const STEP: Principal<'static> = Principal::Step { name: "triage/action" };
const POLICIES: &str = r#"
organization:
  allow: ["*"]
  approve: [refund, lifted]
  deny: [wipe, softened]
  rules:
    - {effect: deny, tool: pay, when: "args.amount > 5"}
    - {effect: deny, tool: by_hand, when: 'caller.kind == "step"'}
development: {env: dev, allow: [c/lifted], approve: [c/softened]}
bound: {agents: [bot], roles: [admin], deny: [plain]}
"#;

#[test]
fn unbound_denies_and_approvals_restrict_a_step() {
    let set = policies(POLICIES);
    for (tool, json, effect, is_always_denied) in [
        ("c/plain", "{}", None, false),
        ("c/refund", "{}", Some(Approve), false),
        ("c/wipe", "{}", Some(Deny), true),
        ("c/lifted", "{}", None, false),
        ("c/softened", "{}", Some(Approve), false),
        ("c/pay", r#"{"amount": 5}"#, None, false),
        ("c/pay", r#"{"amount": 6}"#, Some(Deny), false),
        ("c/pay", "{}", Some(Deny), false),
        ("c/by_hand", "{}", Some(Deny), true),
    ] {
        let (rules, arguments, now) = (rules_for(&set, tool), parse(json).unwrap(), NOON.parse().unwrap());
        let decision = rules.restrictions(STEP, &arguments, now);
        assert_eq!(decision.as_ref().map(|it| it.effect), effect, "{tool} {json}");
        assert_eq!(decision.is_some_and(|it| !it.approval_rules.is_empty()), effect == Some(Approve), "{tool}");
        assert_eq!(rules.always_denied(STEP).is_some(), is_always_denied, "{tool}");
        assert_eq!(rules.decide(STEP, &arguments, now).effect, Deny, "{tool}");
    }
}
