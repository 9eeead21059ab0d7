use super::*;

#[test]
fn conditions_neither_coerce_nor_guess() {
    let event = json!({"data": {"text": "steps.look-up", "none": null}});
    let outputs = json!({"look-up": {"days": 4, "items": [{"id": "a"}]}});
    for (when, expected) in [
        ("steps.look-up.output.days > 3", Some(true)),
        ("steps.look-up.output.days > 4.5", Some(false)),
        ("steps.look-up.output.days == 4.0", Some(true)),
        ("steps.look-up.output.days != 4", Some(false)),
        (r#"steps.look-up.output.items[0].id in ["a", "b"]"#, Some(true)),
        (r#"steps.look-up.output.items.exists(item, item.id == "a")"#, Some(true)),
        (r#"event.data.text == "steps.look-up""#, Some(true)),
        (r#"event.data.text.matches("^steps")"#, Some(true)),
        ("event.data.none == null && event.data.text != null", Some(true)),
        ("exists(steps.look-up.output.items[0].id)", Some(true)),
        ("exists(steps.look-up.output.items[1].id)", Some(false)),
        ("exists(event.a.b.c) && event.a.b.c > 1", Some(false)),
        ("!exists(event.data.text.length)", Some(true)),
        ("event.data.missing == 1", None),
        (r#"steps.look-up.output.days == "4""#, None),
        (r#"steps.look-up.output.days != "4""#, None),
        ("event.data.text > 3", None),
        ("event.data.text", None),
    ] {
        let condition = plan("", &format!("when: '{when}'")).steps[1].when.clone().unwrap();
        let answer = condition.holds(&event, outputs.as_object().unwrap());
        assert_eq!(answer.clone().ok(), expected, "{when}: {answer:?}");
    }
}

#[test]
fn a_bad_handover_names_the_field_and_not_its_value() {
    let top = "schemas: {Days: {$ref: '#/$defs/n', $defs: {n: {type: integer}}}}";
    let plan = plan(top, "input: {schema: {required: [days], properties: {days: {$ref: '#/schemas/Days'}}}}");
    let handover = plan.steps[1].input_schema.as_ref().unwrap();
    assert_eq!(*handover.schema(), json!({"required": ["days"], "properties": {"days": {"type": "integer"}}}));
    assert_eq!(handover.check(&json!({"days": 1})), Ok(()));
    for value in [json!({}), json!({"days": "secret"})] {
        let complaint = handover.check(&value).unwrap_err();
        assert!(complaint.contains("\"days\"") && !complaint.contains("secret"), "{complaint}");
    }
}

#[test]
fn placeholders_keep_their_types() {
    let call = "{server: s, tool: t, args: {n: '{{input.n}}', all: ['n={{ input.n }}', '{{event.list[0]}}']}}";
    let plan = plan("", &format!("simulation: {{responses: [{{text: 'Got {{{{input}}}}', toolCalls: [{call}]}}]}}"));
    let response = &plan.steps[1].simulation[0];
    let rendered = response.render(&json!({"input": {"n": 2}, "event": {"list": ["{{input}}"]}})).unwrap();
    assert_eq!(rendered.text, r#"Got {"n":2}"#);
    assert_eq!(rendered.tool_calls, [("s".into(), "t".into(), json!({"n": 2, "all": ["n=2", "{{input}}"]}))]);
    assert_eq!(response.render(&json!({})).unwrap_err(), "the placeholder {{input.n}} has no value");
}

#[test]
fn a_schedule_follows_its_time_zone() {
    let plan = plan("triggers: [{type: cron, schedule: '0 9 * * 1-5', timezone: Europe/Berlin}]", "");
    let Trigger::Cron(schedule) = &plan.triggers[0] else { panic!() };
    for (after, next) in
        [("2026-03-27T07:59:59.5Z", "2026-03-27T08:00:00Z"), ("2026-03-27T08:00:00Z", "2026-03-30T07:00:00Z")]
    {
        assert_eq!(schedule.next_after(after.parse().unwrap()).unwrap().to_string(), next);
    }
}

#[test]
fn a_condition_reads_only_what_the_schema_has() {
    let check = |schema: &str, when: &str| {
        let typed = format!("instructions: Look., outputs: [{{format: json}}], output: {{schema: {schema}}}");
        let text = source("", &format!("when: '{when}'")).replace("instructions: Look.", &typed);
        Plan::read(&text).unwrap().check_conditions()
    };
    let schema = "{required: [note], properties: {days: {}, lines: {items: {properties: {id: {}}}}}}";
    for (when, fault) in [
        ("steps.look-up.output.days > 3 && exists(steps.look-up.output.note)", None),
        ("steps.look-up.output.days.any.depth == 1", None),
        ("steps.look-up.output.lines[0].id == 1", None),
        ("steps.look-up.output.dayz > 3", Some("`dayz`; use days, lines")),
        ("exists(steps.look-up.output.lines[0].ib)", Some("`ib`; use id")),
        ("steps.look-up.output.lines.all(line, line.ib == 1)", Some("`ib`; use id")),
    ] {
        let expected =
            fault.map(|fault| format!("line 10: agents[1].when: the output of look-up has no field {fault}"));
        assert_problems(&check(schema, when), expected.as_deref().as_slice());
    }
    assert_problems(&check("{properties: {days: {}}, additionalProperties: true}", "steps.look-up.output.dayz"), &[]);
}
