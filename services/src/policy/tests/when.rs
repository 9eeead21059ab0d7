//! Conditions in CEL.

use super::Meets::*;
use super::*;

#[track_caller]
fn check_when(expression: &str, rows: &[(&str, Meets)]) {
    check_limits(&format!("when: '{expression}'"), rows);
}

#[test]
fn numbers_of_mixed_kinds_compare_by_value() {
    check_when(
        "args.n > 500",
        &[
            (r#"{"n": 501}"#, Yes),
            (r#"{"n": 500.5}"#, Yes),
            (r#"{"n": 18446744073709551615}"#, Yes),
            (r#"{"n": 500.0, "free": 1e999}"#, No),
            (r#"{"n": -1}"#, No),
            (r#"{"n": 500.00000000000000001}"#, Refused),
        ],
    );
    check_when("args.n <= 0.5", &[(r#"{"n": 0}"#, Yes), (r#"{"n": 1}"#, No)]);
    check_when("args.n in [5, 6]", &[(r#"{"n": 5.0}"#, Yes)]);
    check_when(
        "args.n == 9007199254740993",
        &[
            (r#"{"n": 9007199254740993}"#, Yes),
            (r#"{"n": 9007199254740992}"#, No),
            (r#"{"n": 9007199254740992.0}"#, No),
        ],
    );
}

#[test]
fn an_error_denies_whatever_the_effect() {
    check_when("args.n > 500", &[("{}", Refused), (r#"{"n": "501"}"#, Refused), (r#"{"n": null}"#, Refused)]);
    check_when("args.flag", &[(r#"{"flag": true}"#, Yes), (r#"{"flag": 1}"#, Refused)]);
    check_when("has(args.n) && args.n > 500", &[("{}", No), (r#"{"n": 501}"#, Yes)]);
    check_when("has(args.n)", &[(r#"{"n": 1e999}"#, Yes)]);
    check_when("size(args) == 1", &[(r#"{"n": 1}"#, Yes), (r#"{"n": 1e999}"#, Refused)]);
    check("p: {allow: [t], rules: [{effect: allow, tool: t, when: args.n}]}", &[("bot", "c/t", "{}", Deny)]);
}

#[test]
fn a_rule_that_does_not_otherwise_apply_cannot_fail() {
    check(
        "{all: {allow: [t], rules: [{effect: deny, tool: t, args: {a: {const: 1}}, when: args.n}]},
          other: {agents: [other], rules: [{effect: deny, tool: t, when: args.n}]}}",
        &[("bot", "c/t", r#"{"a": 2}"#, Allow), ("bot", "c/t", r#"{"a": 1}"#, Deny)],
    );
    check(
        "{org: {rules: [{effect: deny, tool: t, when: args.n}]}, dev: {env: dev, allow: [t]}}",
        &[("bot", "c/t", "{}", Allow)],
    );
}

#[test]
fn what_an_expression_sees() {
    for expression in [
        r#"tool.name == "t" && tool.connection == "c" && tool.class == "write""#,
        r#"caller.name == "bot" && caller.kind == "agent" && caller.role == """#,
        r#"environment == "dev""#,
        r#"now.getHours() == 12 && now.getHours("Europe/Berlin") == 13 && now > timestamp("2026-01-01T00:00:00Z")"#,
        r#"type(args.to) == list && args.to.all(to, to.endsWith("@example.com") && to.matches("^[a-z]+@"))"#,
        r#"matches(args["to"][0], "^a") && !args.to[0].matches("^b") && "to" in args && !("cc" in args)"#,
        r#"args.exists(key, args[key].size() == 1) && args.to.map(args, args + "!")[0].endsWith("!")"#,
    ] {
        check_when(expression, &[(r#"{"to": ["a@example.com"]}"#, Yes)]);
    }
    check(
        r#"p: {roles: [operator], rules: [{effect: allow, tool: t, when: 'caller.kind == "key" && caller.role == "operator"'}]}"#,
        &[("key", "c/t", "{}", Allow), ("olaf", "c/t", "{}", Deny)],
    );
}

#[test]
fn another_spelling_of_a_key_that_it_reads_is_refused() {
    for expression in ["args.force", r#"args["force"]"#, "has(args.force)", r#""force" in args"#] {
        check_when(expression, &[(r#"{"force": true}"#, Yes), (r#"{"force": true, "Force": false}"#, Refused)]);
    }
    check_when("has(args.a.b)", &[(r#"{"a": {"b": 1}, "B": 1}"#, Yes), (r#"{"a": {"B": 1}}"#, Refused)]);
    check_when("args.a.all(item, item.n < 5)", &[(r#"{"a": [{"n": 1}, {"n": 1, "N": 9}]}"#, Refused)]);
}

#[test]
fn long_lists_cannot_hold_the_gate() {
    let set = policies("p: {rules: [{effect: allow, tool: t, when: 'args.a.all(x, args.a.all(y, true))'}]}");
    let reason = decide(&set, "bot", "c/t", &format!(r#"{{"a": {:?}}}"#, [0; 5000])).reason.unwrap();
    assert!(reason.contains("too long"), "{reason}");
}

#[test]
fn no_depth_of_nesting_overflows_the_stack() {
    let shapes = [
        ("(", ")"),
        ("!(", ")"),
        ("!", ""),
        ("[", "][0]"),
        ("{1:", "}[1]"),
        ("bool(", ")"),
        ("true?true:", ""),
        ("true&&(", ")"),
        ("[1].all(x,", ")"),
        ("", "==true"),
        ("", ".a"),
        ("", "||false"),
        ("(", ""),
        ("false||true&&1<1+1*-size([", "])"),
        ("(", "||false||false||false||false)"),
    ];
    let try_all = move || {
        for (open, close) in shapes {
            for depth in (1..=13).chain([25, 2000 / (open.len() + close.len())]) {
                let mut spec = RuleSpec::new(Allow, "t");
                spec.when = Some(format!("{}args.a{}", open.repeat(depth), close.repeat(depth)));
                let Ok(rule) = Rule::compile(RuleId::generate(), "p", &spec) else { continue };
                let set = PolicySet::new(vec![Policy {
                    environment: None,
                    bindings: vec![],
                    place: None,
                    rules: vec![rule],
                }]);
                decide(&set.unwrap(), "bot", "c/t", r#"{"a": true}"#);
            }
        }
    };
    // A runtime's thread has 2 MiB, and a request handler has used some of it by then.
    std::thread::Builder::new().stack_size(1536 << 10).spawn(try_all).unwrap().join().unwrap();
}
