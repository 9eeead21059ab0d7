use serde_json::value::RawValue;

use super::*;
use crate::catalog::ToolClass::{Destructive, Read, Write};
use crate::policy::Arguments;
use crate::safeguards::Label;

fn tools() -> Vec<ToolInfo> {
    let tools = [("get_a", Read), ("get_b", Read), ("inbox", Read), ("put", Write), ("wipe", Destructive)];
    let labels = |name| if name == "inbox" { vec![Label::Untrusted] } else { Vec::new() };
    tools
        .map(|(name, class)| ToolInfo {
            connection: "s".into(),
            name: name.into(),
            class,
            labels: labels(name),
            parameters: Default::default(),
        })
        .into()
}

#[test]
fn the_narrowest_grant_counts_and_profiles_do_not_grow() {
    let plan = plan("", "tools: [{server: s, profile: write}, {server: s, tool: 'get_*'}, {server: s, tool: get_a}]");
    let pinned = plan.pin_tools(&tools());
    assert_eq!(serde_json::from_value::<PinnedTools>(json!(pinned)).unwrap(), pinned);
    for (connection, tool, class, ending) in [
        ("s", "get_a", Read, "p@1.0.0/act: s/get_a"),
        ("s", "get_b", Read, "s/get_*"),
        ("s", "put", Write, "s (write profile)"),
        ("s", "wipe", Destructive, "[tool_not_granted]"),
        ("s", "get_added_later", Read, "[tool_not_granted]"),
        ("other", "get_a", Read, "[tool_not_granted]"),
        ("s", "put", Destructive, "[profile_write_denied]"),
    ] {
        let grant = plan.steps[1].grant_for(&pinned, connection, tool, class);
        let text = grant.map_or_else(|refusal| refusal, |grant| grant.label.to_string());
        assert!(text.ends_with(ending), "{tool}: {text}");
    }
    assert!(plan.steps[0].grant_for(&pinned, "s", "get_a", Read).is_err());
}

#[test]
fn a_read_only_step_loses_a_tool_that_comes_to_write() {
    let plan = plan("", "access: read-only, tools: [{server: s, tool: get_a}]");
    let refusal = plan.steps[1].grant_for(&PinnedTools::default(), "s", "get_a", Write).unwrap_err();
    assert!(refusal.ends_with("[profile_write_denied]"));
}

#[test]
fn arguments_are_bounded() {
    let bounded = "tool: put, args: {id: {required: true, pattern: '^P', maxLength: 3}, n: {maximum: 5}, any: {}}";
    let open = "tool: put, allowAdditionalArgs: true, args: {n: {maximum: 5}}";
    for (grant, sent, codes) in [
        (bounded, r#"{"id": "P1", "any": [1]}"#, ""),
        (bounded, "{}", "missing"),
        (bounded, r#"{"id": "secret", "n": 6, "x": "secret"}"#, "length pattern range unknown"),
        (bounded, r#"{"id": "P1", "n": "5"}"#, "type"),
        (bounded, r#"{"id": "P1", "n": 5.00000000000000000001}"#, "type"),
        (open, r#"{"x": 1}"#, ""),
        (open, r#"{"N": 6}"#, "unknown"),
        ("tool: put", r#"{"x": 1}"#, "unknown"),
        ("profile: all", r#"{"x": 1}"#, ""),
    ] {
        let plan = plan("", &format!("tools: [{{server: s, {grant}}}]"));
        let grant = plan.steps[1].grant_for(&plan.pin_tools(&tools()), "s", "put", Write).unwrap();
        let arguments = Arguments::parse(&RawValue::from_string(sent.into()).unwrap()).unwrap();
        let refusal = grant.check(&arguments).err().unwrap_or_default();
        let found: Vec<_> = refusal.split("[arg_").skip(1).map(|rest| rest.split_once(']').unwrap().0).collect();
        assert_eq!(found.join(" "), codes, "{sent}: {refusal}");
        assert!(!refusal.contains("secret"));
    }
}

#[test]
fn grants_are_checked_against_the_tools() {
    for (grant, expected) in [
        ("server: x, tool: get_a", ".server: there is no connection x"),
        ("server: s, tool: x", ".tool: s has no tool x"),
        ("server: s, tool: 'x*'", ".tool: s has no tool that starts with x"),
        ("server: s, profile: x", ".profile: there is no profile x"),
        ("server: s, tool: put", ": the step is read-only"),
        ("server: s, profile: write", ": the step is read-only"),
        ("server: s, tool: get_a, classification: public", ".classification: is cleared for public data"),
    ] {
        let plan = plan("", &format!("access: read-only, tools: [{{{grant}}}]"));
        assert_problems(&plan.check_tools(&tools()), &[&format!("line 10: agents[1].tools[0]{expected}")]);
    }
}

#[test]
fn anti_patterns_get_advice() {
    let webhook = "triggers: [{type: webhook, source: web}]";
    let unapproved = "line 10: agents[1].tools[0]: may write with no approval";
    let leaves_out = "line 10: agents[1].tools[0]: leaves out the destructive wipe";
    let rows: [(&str, &str, &[&str]); 9] = [
        ("", "{server: s, tool: put}", &[]),
        (webhook, "{server: s, tool: put}", &[unapproved]),
        (webhook, "{server: unknown, tool: t}", &[unapproved]),
        (webhook, "{server: s, profile: read}", &[]),
        (webhook, "{server: s, profile: write}, {server: s, tool: put, approval: required}", &[leaves_out]),
        ("", "{server: s, tool: put}, {server: s, tool: inbox}", &[unapproved]),
        ("", "{server: s, profile: all, approval: required}", &["line 10: agents[1]: act is a god agent"]),
        ("", "{server: s, tool: 'get_*'}", &["line 10: agents[1].tools[0].tool: a wildcard is deprecated"]),
        ("pipeline: [act]", "", &["line 9: agents[0]: is not in `pipeline`"]),
    ];
    for (top, grants, expected) in rows {
        assert_problems(&plan(top, &format!("input: {{from: [event]}}, tools: [{grants}]")).advice(&tools()), expected);
    }
    assert_problems(&plan("", "").advice(&[]), &["line 9: agents[0]: the handover from look-up to act is untyped"]);
    assert_problems(&Plan::read(LATE_PARCEL).unwrap().advice(&[]), &[]);
}
