use super::*;

#[test]
fn the_formats_own_example_is_read() {
    fn shareable(_: &(impl Send + Sync)) {}
    let plan = Plan::read(LATE_PARCEL).unwrap();
    shareable(&plan);
    assert_eq!((plan.name.as_str(), plan.version.to_string().as_str()), ("late-parcel", "0.1.0"));
    assert_eq!(plan.budget, Budget { max_cost_usd: Some(0.1), max_tool_calls: Some(4), ..Budget::default() });
    assert_eq!((plan.approver_roles, plan.approval_timeout_seconds), (vec![Role::Operator, Role::Admin], 3600));
    assert!(plan.steps[0].is_json && plan.steps[0].retries_invalid_output);
    assert_eq!(plan.steps[1].instructions, "Offer two euros per overdue day.");
}

#[test]
fn a_file_saved_on_windows_is_the_same_plan() {
    let clean = Plan::read(LATE_PARCEL).unwrap().digest;
    for text in [format!("\u{feff}{}", LATE_PARCEL.replace('\n', "\r\n")), LATE_PARCEL.trim_end().into()] {
        assert_eq!(Plan::read(&text).unwrap().digest, clean);
    }
}

#[test]
fn a_bad_top_level_key_is_named() {
    for (top, expected) in [
        ("colour: red", "colour: unknown key"),
        ("runtime: {runner: container}", "runtime.runner: Gatehouse has no container runner"),
        ("runtime: {toolbox: git}", "runtime.toolbox"),
        ("runtime: {egress: [example.com]}", "runtime.egress"),
        ("guidelines: [tone@1.0.0]", "guidelines"),
        ("mode: dark-factory", "mode: Gatehouse has no dark-factory mode"),
        ("triggers: [{type: mail, source: inbox}]", "triggers[0].type: Gatehouse has no mail trigger"),
        ("triggers: [{type: kafka, topic: t}]", "triggers[0].type: Gatehouse has no kafka trigger"),
        ("triggers: [{type: webhook}]", "triggers[0].source: is required"),
        ("triggers: [{type: manual, source: s}]", "triggers[0].source: belongs to a webhook"),
        ("triggers: [{type: cron, schedule: '* * * * * *'}]", "triggers[0].schedule: must have five"),
        ("triggers: [{type: cron, schedule: '0 0 30 2 *'}]", "triggers[0].schedule"),
        ("triggers: [{type: cron, schedule: '0 0 * * *', timezone: Mars}]", "triggers[0].timezone"),
        ("approvals: {approverRoles: [auditor]}", "approvals.approverRoles[0]: Gatehouse has no role auditor"),
        ("budget: {maxCostUsd: 0}", "budget.maxCostUsd: must be above zero"),
        ("pipeline: [act, act]", "pipeline[1]: act appears twice"),
        ("pipeline: [other]", "pipeline[0]: there is no agent other"),
        ("schemas: {A: {items: {$ref: '#/schemas/A'}}}", "schemas.A.items.$ref: a schema cannot contain itself"),
        ("schemas: {A: {$ref: 'other.json'}}", "schemas.A.$ref: expected"),
        ("schemas: {A: {requird: [a]}}", "schemas.A.requird: is not among"),
        ("schemas: {A: {type: text}}", "schemas.A"),
    ] {
        assert_refused(&source(top, ""), &[&format!("line 7: {expected}")]);
    }
}

#[test]
fn a_bad_key_of_a_step_is_named() {
    for (step, expected) in [
        ("toolbox: git", "toolbox"),
        ("runtime: {harness: opencode}", "runtime.harness"),
        ("credentials: [{secret: s}]", "credentials"),
        ("outputs: [{format: pull-request}]", "outputs[0].format: Gatehouse has no pull-request output"),
        ("outputs: [{format: message, target: chat}]", "outputs[0].target"),
        ("output: {schema: {type: object}}", "output: a schema needs"),
        ("temperature: 3", "temperature"),
        ("input: {from: [act]}", "input.from[0]: the step act does not run before"),
        ("input: {schema: {$ref: '#/schemas/B'}}", "input.schema.$ref: there is no schema"),
        ("when: steps.other.output.a", "when: there is no step other"),
        ("when: exists(steps.act.output)", "when: the step act does not run before"),
        ("when: steps.look-up.result", "when: a step is read as"),
        ("when: args.a", "when: there is no variable `args`; use event, steps"),
        ("when: exists(1)", "when: exists takes a path"),
        ("when: event", "when: must give true or false"),
        ("tools: [{server: s}]", "tools[0]: must have either"),
        ("tools: [{server: s, tool: '*x'}]", "tools[0].tool"),
        ("tools: [{server: s, tool: t}, {server: s, tool: t}]", "tools[1]: repeats"),
        ("tools: [{server: s, profile: read, args: {a: {}}}]", "tools[0]: a profile allows any"),
        ("tools: [{server: s, tool: t, args: {a: {pattern: '('}}}]", "tools[0].args.a.pattern"),
        ("simulation: {responses: [{text: '{{evnt.id}}'}]}", "simulation.responses[0].text"),
    ] {
        assert_refused(&source("", step), &[&format!("line 10: agents[1].{expected}")]);
    }
}

#[test]
fn problems_are_reported_together() {
    let text = source("mode: dark-factory", "temperature: 9").replace("1.0.0", "1.0") + "## Agent: nobody\n";
    assert_refused(&text, &["line 5: version", "line 7: mode", "line 10: agents[1].temp", "line 12: the section"]);
    assert_refused("# Notes", &["line 1: a plan starts with"]);
    assert_refused("---\nname: p\n", &["line 1: the YAML that starts here"]);
    assert_refused("---\napiVersion: awp/v1\nspec: {}\n---\n", &["line 2: apiVersion: Gatehouse reads"]);
    assert_refused(&source("", "").replace(", instructions: Look.", ""), &["line 9: agents[0]: has no instructions"]);
}

#[test]
fn references_cannot_multiply_without_end() {
    let level = |n| format!("S{n}: {{anyOf: [{{$ref: '#/schemas/S{0}'}}, {{$ref: '#/schemas/S{0}'}}]}}", n + 1);
    let schemas: Vec<_> = (0..30).map(level).collect();
    let problems = Plan::read(&source(&format!("schemas: {{{}, S30: {{}}}}", schemas.join(", ")), "")).unwrap_err();
    assert!(problems[0].message.starts_with("is too large"));
}

#[test]
fn a_section_overrides_inline_instructions_and_keeps_its_code() {
    let body = "Do.\n````\n```\n## Agent: nobody\n````\n### Detail\nMore.";
    let text = source("pipeline: [act, look-up]", "") + &format!("## AGENT: Act\n{body}\n## Notes\nNot this.");
    let plan = Plan::read(&text).unwrap();
    assert_eq!([&plan.steps[0].instructions, &plan.steps[1].instructions], [body, "Look."]);
    assert_problems(&plan.advice(&[])[1..], &["line 20: no model gets what stands under this heading"]);
}
