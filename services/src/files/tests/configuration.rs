use super::{connection, json, variables};
use crate::files::{Document, locate, read_configuration, write_configuration};

const EXAMPLE: &str = r#"# gatehouse.yaml. `organization` and `environment` default to the first ones.
connections:
  files: {command: npx, args: [-y, "@modelcontextprotocol/server-filesystem", /srv/work]}
  crm:
    url: http://127.0.0.1:9000/mcp
    headers: {Authorization: "Bearer ${CRM_TOKEN}"}   # goes into the secret store
    timeout_seconds: 30
    prefix: false                                      # expose its names unchanged
    pin: false                                         # accept changed tools unseen; audited
agents:
  writer: {calls_per_minute: 600, concurrent_calls: 64, monthly_budget_usd: 20}
policies:
  writer-rules:
    agents: [writer]
    allow: ["files/read_*", "crm/*"]
    approve: [crm/refund]
    deny: ["*_delete_all"]
    rules:
      - {effect: allow, tool: files/write_file, args: {path: {under: /srv/work/out}}}
      - {effect: deny, tool: crm/refund, when: "args.amount > 500"}
"#;

const BENCHMARK: &str = r#"
connections:
  up: {url: "http://127.0.0.1:19100/mcp"}
agents:
  bench: {calls_per_minute: 100000000, concurrent_calls: 1000}
policies:
  bench:
    agents: [bench]
    rules:
      - {effect: allow, tool: "up/echo*", args: {count: {maximum: 10}}}
"#;

fn read(text: &str) -> Document {
    read_configuration(text, &variables).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[test]
fn reads_the_example() {
    let document = read(EXAMPLE);
    assert_eq!(document.connections["files"].args, ["-y", "@modelcontextprotocol/server-filesystem", "/srv/work"]);
    assert_eq!(document.connections["crm"].headers["Authorization"], "Bearer hunter2-hunter2");
    assert_eq!(document.connections["crm"].prefix, Some(false));
    assert_eq!(document.agents["writer"].monthly_budget_usd, Some(20.0));
    assert_eq!(document.policies["writer-rules"].rules.len(), 2);
    assert_eq!(document.organization_policies, None);
    assert!(!format!("{document:?}").contains("hunter2"));
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let clean = read(EXAMPLE);
    for variant in [
        format!("\u{feff}{EXAMPLE}"),
        EXAMPLE.replace('\n', "\r\n"),
        EXAMPLE.replace('\n', " \t\n\n"),
        EXAMPLE.replace(": ", ":\t"),
        EXAMPLE.trim_end().into(),
        format!("---\n{EXAMPLE}...\n"),
        json(&clean),
        serde_json::to_string_pretty(&clean).unwrap().replace("  ", "\t"),
    ] {
        assert_eq!(json(&read(&variant)), json(&clean), "{variant}");
    }
}

#[test]
fn short_forms_mean_what_they_say() {
    for (text, expected) in [
        ("agents:\n  writer:\n", r#"{"agents":{"writer":{}}}"#),
        ("connections:\nagents:\npolicies:\n", "{}"),
        ("organization_policies:\n", r#"{"organization_policies":{}}"#),
        ("environment: 2.10", r#"{"environment":"2.10"}"#),
        ("agents: {007: {concurrent_calls: '4'}}", r#"{"agents":{"007":{"concurrent_calls":4}}}"#),
        ("agents: {a: &a {tags: x}, b: *a}", r#"{"agents":{"a":{"tags":["x"]},"b":{"tags":["x"]}}}"#),
        (
            "agents: {a: &a {tags: [x], enabled: true}, b: {<<: *a, enabled: false}}",
            r#"{"agents":{"a":{"tags":["x"],"enabled":true},"b":{"tags":["x"],"enabled":false}}}"#,
        ),
        ("connections: {c: {args: [--port, 8080, no]}}", r#"{"connections":{"c":{"args":["--port","8080","no"]}}}"#),
        (
            "connections: {c: {env: {DEBUG: true, V: 1.10, ZIP: 007}}}",
            r#"{"connections":{"c":{"env":{"DEBUG":"true","V":"1.10","ZIP":"007"}}}}"#,
        ),
        ("connections:\n  c:\n    args:\n    env:\n", r#"{"connections":{"c":{}}}"#),
        ("policies:\n  p:\n    allow: files/read_*", r#"{"policies":{"p":{"allow":["files/read_*"]}}}"#),
        ("policies: {p: {roles: admin}}", r#"{"policies":{"p":{"roles":["admin"]}}}"#),
        ("policies: {p: {deny: ['${HOME}']}}", r#"{"policies":{"p":{"deny":["${HOME}"]}}}"#),
    ] {
        assert_eq!(json(&read(text)), expected, "{text}");
    }
}

#[test]
fn an_empty_binding_names_nobody() {
    let expected = r#"{"policies":{"p":{"agents":[],"users":[],"roles":[]}}}"#;
    assert_eq!(json(&read("policies:\n  p:\n    agents:\n    users: ~\n    roles: []")), expected);
    let through_rest: Document = serde_json::from_str(&expected.replace("[]", "null")).unwrap();
    assert_eq!(json(&through_rest), expected);
}

#[test]
fn values_in_rules_keep_their_digits() {
    let text = "policies: {p: {rules: [{effect: deny, tool: t, args: {id: {enum: [9007199254740993, NO, 007]}}}]}}";
    let exported = write_configuration(&read(text)).unwrap();
    assert!(json(&read(&exported)).contains(r#"[9007199254740993,"NO","007"]"#), "{exported}");
}

#[test]
fn errors_name_the_line_the_key_and_the_fix() {
    let mut wrong = Vec::new();
    for (text, expected) in [
        ("", "the file is empty"),
        ("\u{feff}# nothing\n---\n", "the file is empty"),
        ("agents:\n---\nagents:\n", "line 3: the file holds several YAML documents"),
        ("agents:\n---\n", "line 2: the file holds several YAML documents"),
        ("```yaml\nagents:\n```", "line 1: the lines of ```"),
        ("agents:\n\u{A0}\u{A0}writer: {}", "line 2: the line is indented with no-break spaces"),
        ("- agents", "line 1: expected entries"),
        (
            "agents:\n  writer:\n    tags: []\n    calls_per_minut: 1",
            "line 4: agents.writer.calls_per_minut: unknown key; expected one of calls_per_minute, ",
        ),
        ("agents:\n\twriter:\n", "line 2: YAML is indented with spaces"),
        ("agents:\n  a:\n  b:\n  a:\n", "line 4: agents: `a` appears twice"),
        ("agents:\n  1:\n  '1':\n", "line 2: agents: `1` appears twice"),
        ("policies:\n  p:\n    deny: [a]\n    deny: [b]", "line 4: policies.p: `deny` appears twice"),
        ("agents:\n  - writer", "line 1: agents: expected entries"),
        ("agents:\n  a:\n    concurrent_calls: -1", "line 3: agents.a.concurrent_calls: expected a whole number"),
        ("agents:\n  a:\n    monthly_budget_usd: $20", "line 3: agents.a.monthly_budget_usd: expected a number"),
        ("agents:\n  a:\n    monthly_budget_usd: .nan", "line 3: agents.a.monthly_budget_usd: expected a number"),
        ("agents:\n  a:\n    enabled: no", "line 3: agents.a.enabled: expected true or false"),
        ("policies:\n  p:\n    deny: [*_delete]", "line 3: a value that starts with * is a YAML alias; quote it"),
        ("policies:\n  p:\n    deny:\n      - *\n", "line 4: a value that starts with * is a YAML alias; quote it"),
        ("policies:\n  p:\n    deny: a, b", "line 3: policies.p.deny: this could be one item or several"),
        ("policies:\n  p:\n    roles: [boss]", "line 3: policies.p.roles[0]: expected one of viewer, "),
        ("policies:\n  p:\n    rules:\n      - tool: t", "line 4: policies.p.rules[0]: missing field `effect`"),
        ("connections:\n  c:\n    args: [@scope/server]", "line 3: a value starts with a character that YAML reserves"),
        ("connections:\n  c:\n    cwd: \"C:\\Users\"", "line 3: a backslash in double quotes"),
        ("connections:\n  c:\n    env:\n      A:\n      B: b", "line 4: connections.c.env.A: the value is missing"),
        (
            "connections:\n  c:\n    args:\n      - a\n      - ${UNSET}",
            "line 5: connections.c.args[1]: the variable UNSET is not set",
        ),
        ("connections:\n  c:\n    url: ${A:-${B}}", "line 3: connections.c.url: expected ${NAME}"),
        ("connections:\n  c:\n    secrets:\n      a: ${secret:b}", "line 4: connections.c.secrets.a: a secret cannot"),
    ] {
        let error = read_configuration(text, &variables).expect_err(text).to_string();
        if !error.starts_with(expected) {
            wrong.push((text, error));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn errors_never_quote_a_value() {
    for settings in [
        "env: KEY=hunter2",
        "env: [KEY=hunter2]",
        "env: {KEY=hunter2}",
        "env: {KEY=hunter2, KEY=hunter2}",
        "env: {KEY: [hunter2]}",
        "env: {KEY: *hunter2}",
        "env: {KEY: !hunter2 x}",
        "env: {KEY: !!int hunter2}",
        "env: {KEY: '${hunter2'}",
        "env: {KEY: \"hunter2}",
        "headers: {Authorization:Bearer hunter2}",
        "secrets: hunter2",
        "args: --token hunter2",
        "args: [--header, Key: hunter2]",
        "url:https://ada:hunter2@host",
        "url: {hunter2}",
        "args: [a], ghp_hunter2hunter2",
    ] {
        let text = format!("connections: {{c: {{{settings}}}}}");
        let error = read_configuration(&text, &variables).expect_err(settings);
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{settings}: {error}");
    }
}

#[test]
fn an_alias_bomb_is_refused() {
    let mut levels = vec!["&a0 [x, x, x, x, x, x, x, x, x]".to_owned()];
    levels.extend((1..10).map(|level| format!("&a{level} [{}]", vec![format!("*a{}", level - 1); 9].join(", "))));
    let rule = format!("{{effect: deny, tool: t, args: {{a: {{enum: [{}]}}}}}}", levels.join(", "));
    let error = read_configuration(&format!("policies: {{p: {{rules: [{rule}]}}}}"), &variables).unwrap_err();
    assert!(error.message.contains("aliases are expanded"), "{}", error.message);
}

#[test]
fn variables_are_expanded_once() {
    for (written, expected) in [
        ("cwd: '${HOME}/work'", "cwd: /home/ada/work"),
        ("args: ['${PWD}', '${env:PORT}', $PORT]", "args: [/home/ada, 8080, $PORT]"),
        ("args: ['${UNSET:-a}', '${EMPTY:-b}', '${PORT:-c}', '${EMPTY}']", "args: [a, b, 8080, '']"),
        ("args: ['$${HOME}', '${secret:key}']", "args: ['$${HOME}', '${secret:key}']"),
        ("args: ['${NESTED}']", "args: ['$${HOME} $${secret:x}']"),
        ("args: ['${YAML}']", r#"args: ["a\"]\n#: {"]"#),
        ("args: ['${DOLLAR}{HOME}', '${DOLLAR}${secret:a}']", "args: ['5$${HOME}', '5${$}${secret:a}']"),
        ("args: [-p, '${CRM_TOKEN}']", "{args: [-p, '${secret:CRM_TOKEN}'], secrets: {CRM_TOKEN: hunter2-hunter2}}"),
        (
            "args: ['${DATABASE}']",
            "{args: ['${secret:DATABASE}'], secrets: {DATABASE: 'postgresql://ada:hunter2@db/app'}}",
        ),
        (
            "url: 'http://h/${CRM_TOKEN}', secrets: {CRM_TOKEN: other}",
            "{url: 'http://h/${secret:CRM_TOKEN.2}', secrets: {CRM_TOKEN: other, CRM_TOKEN.2: hunter2-hunter2}}",
        ),
        ("secrets: {a: '${NESTED}', b: '$${x}'}", "secrets: {a: '${HOME} ${secret:x}', b: '${x}'}"),
    ] {
        let document = read(&format!("connections: {{c: {{{written}}}}}"));
        assert_eq!(json(&document.connections["c"]), json(&connection(expected)), "{written}");
        assert_eq!(json(&read(&write_configuration(&document).unwrap())), json(&document), "{written}");
    }
}

#[test]
fn what_is_written_reads_back_equal() {
    let awkward = r##"{"connections": {"null": {"args": ["", "~", "null", "007", "1.10", "*", "a: b", " a\n b\n", "#"]}},
        "policies": {"true": {"agents": [], "description": "a\r\n"}, "p": {}}, "organization_policies": {}}"##;
    for text in [EXAMPLE, BENCHMARK, include_str!("../../../../examples/gatehouse.yaml"), awkward, "{}"] {
        let written = write_configuration(&read(text)).unwrap();
        assert_eq!(read(&written), read(text), "{written}");
    }
}

#[test]
fn fields_are_located() {
    let text = "\u{feff}policies:
  p: &p
    allow:
      - a
      - [b]
      - c
  p.v2:
    rules:
      - effect: allow
        args:
          path:
            under: /srv
  pp: *p
";
    for (field, line) in [
        ("policies", Some(1)),
        ("policies.p.allow[2]", Some(6)),
        ("policies.p.allow[10]", Some(3)),
        ("policies.p.v2", Some(7)),
        ("policies.p.v2.rules[0].args.path.under", Some(12)),
        ("policies.p.v2.rules[0].when", Some(9)),
        ("policies.pp.allow[0]", Some(13)),
        ("policies.ppp", Some(1)),
        ("agents.a", None),
        ("", None),
    ] {
        assert_eq!(locate(text, field), line, "{field}");
        assert_eq!(locate(&text.replace('\n', "\r\n"), field), line, "{field}");
    }
}
