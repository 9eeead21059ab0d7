//! What cannot be written in a rule.

use super::*;
use crate::Error;

#[test]
fn a_rule_that_could_never_work_does_not_compile() {
    let long = format!("when: '{}true'", "true && ".repeat(300));
    let deep = format!("when: '{}true{}'", "(".repeat(40), ")".repeat(40));
    let rows = [
        ("tool: ''", "tool", "characters"),
        ("tool: 'a[b'", "tool", "never closed"),
        ("tool: '[z-a]'", "tool", "backwards"),
        ("tool: files/", "tool", "files/*"),
        ("tool: 'a '", "tool", "white space"),
        ("tool: 'files/move_file,'", "tool", "holds ','"),
        ("tool: 'files/move_file // never'", "tool", "holds ' '"),
        ("tool: “files/delete_*”", "tool", "holds '“'"),
        ("tool: files/move_file\u{200B}", "tool", "holds '\\u{200b}'"),
        ("args: {x: {deny: [“notes”]}}", "args.x.deny", "curly"),
        ("args: {x: {under: '/out,'}}", "args.x.under", "comma"),
        ("args: {x: {}}", "args.x", "no bound"),
        ("args: {x: {required: false, maximum: 1}}", "args.x.required", "has()"),
        ("args: {x: {under: out}}", "args.x.under", "absolute"),
        ("args: {x: {under: '/out/*'}}", "args.x.under", "not a glob"),
        ("args: {x: {pattern: '('}}", "args.x.pattern", "unclosed"),
        ("args: {x: {deny: ['(']}}", "args.x.deny", "unclosed"),
        ("args: {x: {minimum: 2, maximum: 1.5}}", "args.x.minimum", "above"),
        ("args: {x: {minLength: 2, maxLength: 1}}", "args.x.minLength", "above"),
        ("args: {x: {type: string, maximum: 1}}", "args.x.maximum", "another type"),
        ("args: {x: {minimum: 1, under: /a}}", "args.x.under", "another type"),
        ("args: {x: {enum: []}}", "args.x.enum", "at least one"),
        ("args: {x: {type: string, enum: [a, 1]}}", "args.x.enum", "never match"),
        ("args: {x: {const: 1}, X: {const: 1}}", "args.X", "only in case"),
        ("when: ''", "when", "characters"),
        ("when: 'args.n >'", "when", "line 1"),
        ("when: 'amount > 5'", "when", "no variable `amount`"),
        ("when: 'args.a.all(x, true) && x'", "when", "no variable `x`"),
        ("when: 'args.a.beginsWith(\"x\")'", "when", "no function `beginsWith`"),
        ("when: 'args.a.startsWith()'", "when", "wrong number"),
        ("when: 'caller.id == 1'", "when", "no field `id`"),
        ("when: 'environment.name == \"dev\"'", "when", "no field `name`"),
        ("when: 'tool.class in [\"read\", \"wirte\"]'", "when", "never \"wirte\""),
        ("when: 'args.a.matches(\"(\")'", "when", "unclosed"),
        ("when: 'args.a.matches(args.b)'", "when", "in quotes"),
        ("when: 'args.n + 1'", "when", "true or false"),
        ("when: tool.name", "when", "true or false"),
        ("when: 'tool.name > 5'", "when", "overload"),
        (&long, "when", "characters"),
        (&deep, "when", "too deeply"),
        ("conditions: {tags: []}", "conditions.tags", "at least one"),
        ("conditions: {allowed_tools: [a, '[']}", "conditions.allowed_tools[1]", "never closed"),
        ("conditions: {max_size_mb<=: 0}", "conditions.max_size_mb<=", "above zero"),
        ("conditions: {time_window: {}}", "conditions.time_window", "needs"),
        ("conditions: {time_window: {start: '25:00'}}", "conditions.time_window.start", "09:30"),
        ("conditions: {time_window: {start: '09:00', end: '09:00'}}", "conditions.time_window.end", "empty"),
        ("conditions: {time_window: {days: [7]}}", "conditions.time_window.days", "Sunday"),
    ];
    for (part, expected_field, words) in rows {
        let tool = if part.starts_with("tool:") { "" } else { "tool: t," };
        let spec = serde_saphyr::from_str(&format!("{{effect: deny, {tool} {part}}}")).unwrap();
        match Rule::compile(RuleId::generate(), "p", &spec) {
            Err(Error::Invalid { field, message }) if field == expected_field && message.contains(words) => {}
            other => panic!("{part}: {:?}", other.map(|rule| rule.label)),
        }
    }
}

#[test]
fn unknown_words_are_not_read() {
    for (part, words) in [
        ("wen: 'true'", "unknown field"),
        ("args: {x: {max: 1}}", "unknown field"),
        ("class: reed", "reed"),
        ("class: []", "one or more"),
        ("conditions: {risk_level<=: 3}", "cannot be enforced"),
    ] {
        let error = serde_saphyr::from_str::<RuleSpec>(&format!("{{effect: deny, tool: t, {part}}}")).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_rule_is_written_back_as_it_was_read() {
    let plain = r#"{"effect":"allow","tool":"t"}"#;
    let full = concat!(
        r#"{"effect":"deny","tool":"t","class":["read"],"#,
        r#""args":{"z":{"const":null},"a":{"type":"integer","maximum":9007199254740993},"b":{"maxLength":3}},"#,
        r#""when":"true","conditions":{"env==":"dev","time_window":{"days":[0]},"max_size_mb<=":0.5}}"#
    );
    for json in [plain, full] {
        let spec: RuleSpec = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&spec).unwrap(), json);
        assert_eq!(spec.is_plain(), json == plain);
    }
}
