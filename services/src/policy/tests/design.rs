//! Which rule wins, for whom, and where.

use super::*;

const WRITER: &str = r#"
writer-rules:
  env: dev
  agents: [writer]
  allow: ["files/read_*", "crm/*"]
  approve: [crm/refund]
  deny: ["*_delete_all"]
  rules:
    - {effect: allow, tool: files/write_file, args: {path: {under: /srv/work/out}}}
    - {effect: deny, tool: crm/refund, when: "args.amount > 500"}
"#;

#[test]
fn deny_beats_approve_beats_allow_and_no_match_denies() {
    check("{}", &[("bot", "c/t", "{}", Deny)]);
    check(
        "{a: {allow: [x, y, z]}, b: {approve: [y, z, w]}, c: {deny: [z]}}",
        &[
            ("bot", "c/x", "{}", Allow),
            ("bot", "c/y", "{}", Approve),
            ("bot", "c/z", "{}", Deny),
            ("bot", "c/w", "{}", Approve),
            ("bot", "c/v", "{}", Deny),
        ],
    );
}

#[test]
fn decisions_explain_themselves() {
    let set = policies(WRITER);
    let calls = [
        ("writer", "files/read_file", "{}"),
        ("writer", "files/write_file", r#"{"path": "/srv/work/out/a"}"#),
        ("writer", "files/write_file", r#"{"path": "/SECRET"}"#),
        ("writer", "files/write_file", r#"{"path": "SECRET"}"#),
        ("writer", "files/write_file", r#"{"path": "/srv/work/out/a", "PATH": "/SECRET"}"#),
        ("writer", "crm/refund", r#"{"amount": 500}"#),
        ("writer", "crm/refund", r#"{"amount": 501}"#),
        ("writer", "crm/refund", r#"{"amount": "SECRET"}"#),
        ("writer", "crm/refund", "{}"),
        ("writer", "crm/users_delete_all", "{}"),
        ("other", "files/read_file", "{}"),
        ("ann", "files/read_file", "{}"),
    ];
    let lines = calls.map(|(who, tool, json)| {
        let Decision { effect, rule, reason, .. } = decide(&set, who, tool, json);
        format!("{effect} [{}] {}", rule.map_or("".into(), |rule| rule.label.clone()), reason.unwrap_or("-".into()))
    });
    insta::assert_snapshot!(lines.join("\n"), @r#"
    allow [writer-rules: allow files/read_*] -
    allow [writer-rules: allow files/write_file] -
    deny [writer-rules: allow files/write_file] No rule allows this call to files/write_file: for the rule "writer-rules: allow files/write_file", argument "path" must be under /srv/work/out.
    deny [writer-rules: allow files/write_file] No rule allows this call to files/write_file: for the rule "writer-rules: allow files/write_file", argument "path" must be under /srv/work/out, written as an absolute path with no backslash or NUL.
    deny [writer-rules: allow files/write_file] files/write_file is denied: the arguments hold a key that differs only in case from "path", which the rule "writer-rules: allow files/write_file" reads. Send "path" alone, spelled exactly so.
    approve [writer-rules: approve crm/refund] crm/refund needs approval under the rule "writer-rules: approve crm/refund".
    deny [writer-rules: deny crm/refund] crm/refund is denied by the rule "writer-rules: deny crm/refund". It applies when `args.amount > 500`.
    deny [writer-rules: deny crm/refund] crm/refund is denied: the condition `args.amount > 500` of the rule "writer-rules: deny crm/refund" gave no answer, because a value that it reads is missing, of the wrong type or out of range. Check the arguments; a rule can test for an optional one with has(args.x).
    deny [writer-rules: deny crm/refund] crm/refund is denied: the condition `args.amount > 500` of the rule "writer-rules: deny crm/refund" gave no answer, because argument "amount" is missing. Send it; if it is optional, the rule should test has(args.amount) first.
    deny [writer-rules: deny *_delete_all] crm/users_delete_all is denied by the rule "writer-rules: deny *_delete_all".
    deny [] No rule allows the agent other to call files/read_file. Ask an administrator to allow it.
    deny [] No rule allows ann to call files/read_file. A user or key needs a policy that is bound to that user or to the role admin.
    "#);
}

#[test]
fn a_denial_says_which_calls_the_rule_covers_without_quoting_the_one_sent() {
    let set = policies("p: {rules: [{effect: deny, tool: t, args: {path: {under: /etc}, key: {const: SECRET}}}]}");
    let reason = decide(&set, "bot", "c/t", r#"{"path": "/etc/SECRET", "key": "SECRET"}"#).reason.unwrap();
    assert!(reason.contains(r#"argument "path" is under /etc"#) && !reason.contains("SECRET"), "{reason}");
}

#[test]
fn agentxsuite_examples() {
    check(
        r#"p: {allow: ["agentxsuite_*", custom_special_tool], deny: ["dangerous_*", "*_delete_all"]}"#,
        &[
            ("bot", "system/agentxsuite_list_runs", "{}", Allow),
            ("bot", "system/agentxsuite_create_agent", "{}", Allow),
            ("bot", "c/custom_special_tool", "{}", Allow),
            ("bot", "c/dangerous_tool", "{}", Deny),
            ("bot", "system/agentxsuite_delete_all", "{}", Deny),
            ("bot", "c/unlisted", "{}", Deny),
        ],
    );
}

#[test]
fn patterns() {
    use Meets::*;
    let rows = [
        ("*_delete", "c/user_delete", Yes),
        ("*_delete", "c/tool_delete", Yes),
        ("*_delete", "c/user_deleted", No),
        ("tool-*", "c/tool-123", Yes),
        ("tool-*", "c/tool-test", Yes),
        ("tool-*", "tool-x/other", No),
        ("*", "c/any/thing", Yes),
        ("tool:c/t", "c/t", Yes),
        ("c/*", "c/a/b", Yes),
        ("c/*", "cc/a", No),
        ("c*t", "c/t", No),
        ("T", "c/t", No),
        ("a?c", "c/aéc", Yes),
        ("*a*ab", "c/aaaab", Yes),
        ("v[0-9]", "c/v7", Yes),
        ("v[!0-9]", "c/v7", No),
        ("v[^0]", "c/v^", Yes),
        ("v[]-]", "c/v-", Yes),
        ("{a[,]b}", "c/a", No),
        ("{a[,]b}", "c/{a,b}", Yes),
        (r"a\*", r"c/a\b", Yes),
        ("files__read_*", "files/read_file", Yes),
        ("a__b__c", "a/b__c", Yes),
        ("a__b__c", "a__b/c", Yes),
        ("a__b/c", "a/b__c", No),
        ("a___b", "a_/b", Yes),
        ("shop/get__item", "shop/get__item", Yes),
        ("get__item", "get/item", Yes),
        ("get__item", "shop/get__item", Doubtful),
        ("*__delete", "shop/user__delete", Doubtful),
        ("get__*", "get__more/item", Doubtful),
        ("files/*", "other/files/read", Doubtful),
    ];
    for (pattern, tool, meets) in rows {
        let when = |fires, effect, otherwise| [("bot", tool, "{}", if fires { effect } else { otherwise })];
        check(&format!("p: {{allow: ['{pattern}']}}"), &when(meets == Yes, Allow, Deny));
        check(&format!("p: {{approve: ['{pattern}']}}"), &when(meets == Yes, Approve, Deny));
        check(&format!("p: {{allow: ['*'], approve: ['{pattern}']}}"), &when(meets != No, Approve, Allow));
        check(&format!("p: {{allow: ['*'], deny: ['{pattern}']}}"), &when(meets != No, Deny, Allow));
    }
}

#[test]
fn a_class_limits_a_rule() {
    let yaml = "p: {rules: [{effect: allow, tool: '*', class: read}, {effect: approve, tool: '*', class: [write, destructive]}]}";
    check(yaml, &[("bot", "c/read", "{}", Allow), ("bot", "c/write", "{}", Approve)]);
    assert_eq!(&*decide(&policies(yaml), "bot", "c/read", "{}").rule.unwrap().label, "p: allow * (read tools)");
}

#[test]
fn a_policy_covers_its_place_and_its_bindings() {
    check(
        "{org: {allow: [a]}, dev: {env: dev, allow: [b]}, prod: {env: prod, allow: [c], deny: [a]},
          bound: {agents: [one, two], allow: [d]}, own: {env: dev, agents: [one], deny: [b]}}",
        &[
            ("bot", "c/a", "{}", Allow),
            ("bot", "c/b", "{}", Allow),
            ("bot", "c/c", "{}", Deny),
            ("bot", "c/d", "{}", Deny),
            ("two", "c/d", "{}", Allow),
            ("one", "c/b", "{}", Deny),
        ],
    );
}

#[test]
fn a_person_is_granted_only_by_bound_policies_and_restricted_by_all() {
    check(
        "{all: {allow: [open], approve: [ask, careful], deny: [never]},
          operators: {roles: [operator], allow: [work, careful, never], approve: [rare]},
          ann: {users: [ann], allow: [hers]}}",
        &[
            ("olaf", "c/open", "{}", Deny),
            ("olaf", "c/ask", "{}", Deny),
            ("olaf", "c/work", "{}", Allow),
            ("key", "c/work", "{}", Allow),
            ("ann", "c/work", "{}", Deny),
            ("bot", "c/work", "{}", Deny),
            ("olaf", "c/careful", "{}", Approve),
            ("olaf", "c/rare", "{}", Approve),
            ("olaf", "c/never", "{}", Deny),
            ("ann", "c/hers", "{}", Allow),
            ("key", "c/hers", "{}", Deny),
        ],
    );
}

#[test]
fn the_environment_overrides_only_when_it_says_so_plainly() {
    let rows = [
        ("deny: ['drop_*']", "allow: [drop_table]", Allow, true),
        ("deny: ['drop_*']", "allow: [db/drop_table]", Allow, true),
        ("deny: ['drop_*']", "allow: [db__drop_table]", Allow, true),
        ("deny: ['drop_*']", "allow: ['drop_*']", Allow, true),
        ("deny: ['db/*']", "allow: ['db__*']", Allow, true),
        ("deny: ['d*/drop_*']", "allow: [drop_table]", Allow, true),
        ("deny: ['drop_*']", "approve: [drop_table]", Approve, true),
        ("approve: ['drop_*']", "allow: [drop_table]", Allow, true),
        ("agents: [bot], deny: ['drop_*']", "allow: [drop_table]", Allow, true),
        ("deny: ['drop_*', 'db/*']", "allow: ['drop_*']", Deny, true),
        ("deny: ['drop_*']", "allow: [drop_table], deny: ['*']", Deny, true),
        ("deny: ['drop_*']", "allow: ['*']", Deny, false),
        ("deny: ['drop_*']", "allow: ['drop_t*']", Deny, false),
        ("deny: ['db/drop_*']", "allow: [other]", Deny, false),
        ("deny: ['drop_*']", "agents: [bot], allow: [drop_table]", Deny, false),
        ("allow: ['*']", "deny: [drop_table]", Deny, false),
        ("env: dev, deny: ['drop_*']", "allow: [drop_table]", Deny, false),
    ];
    for (organization, environment, effect, overrides) in rows {
        let yaml = format!("{{org: {{{organization}}}, dev: {{env: dev, {environment}}}}}");
        check(&yaml, &[("bot", "db/drop_table", "{}", effect)]);
        let set = policies(&yaml);
        let set_aside = decide(&set, "bot", "db/drop_table", "{}").set_aside;
        let announced: Vec<_> = set.overrides().into_iter().map(|it| it.sets_aside).collect();
        assert_eq!(set_aside.iter().map(|rule| rule.label.clone()).collect::<Vec<_>>(), announced, "{yaml}");
        assert_eq!(!announced.is_empty(), overrides, "{yaml}");
    }
}

#[test]
fn an_override_holds_only_for_the_calls_that_plainly_match_it() {
    check(
        "{org: {deny: [write]}, people: {roles: [admin], allow: ['*']},
          dev: {env: dev, rules: [{effect: approve, tool: write, args: {path: {under: /tmp}}, when: '!has(args.force)'}]}}",
        &[
            ("bot", "c/write", r#"{"path": "/tmp/a"}"#, Approve),
            ("ann", "c/write", r#"{"path": "/tmp/a"}"#, Approve),
            ("olaf", "c/write", r#"{"path": "/tmp/a"}"#, Deny),
            ("bot", "c/write", r#"{"path": "/tmp/a", "force": true}"#, Deny),
            ("bot", "c/write", r#"{"path": "/etc/a"}"#, Deny),
            ("bot", "c/write", r#"{"path": ["/tmp/a", "/etc/a"]}"#, Deny),
            ("bot", "c/write", r#"{"path": "a"}"#, Deny),
            ("bot", "c/write", "{}", Deny),
        ],
    );
}

#[test]
fn an_override_never_takes_a_grant_from_a_person() {
    check(
        "{ann: {users: [ann], allow: [a], approve: [b]}, dev: {env: dev, allow: [a, b]}}",
        &[("ann", "c/a", "{}", Allow), ("ann", "c/b", "{}", Approve)],
    );
}

#[test]
fn a_tool_is_listed_if_some_call_could_pass() {
    let rows = [
        ("p: {rules: [{effect: allow, tool: t, args: {path: {under: /a}}}]}", true),
        ("p: {rules: [{effect: allow, tool: t, when: 'args.n > 1'}]}", true),
        ("p: {rules: [{effect: allow, tool: t, when: 'has(args.n)'}]}", true),
        ("p: {rules: [{effect: allow, tool: t, when: 'now.getHours() == 3'}]}", true),
        ("p: {rules: [{effect: allow, tool: t, when: \"args.n > 1 && caller.name == 'other'\"}]}", false),
        ("p: {rules: [{effect: allow, tool: t, conditions: {tags: [eu]}}]}", false),
        ("p: {approve: [t]}", true),
        ("p: {allow: [other]}", false),
        ("p: {allow: [t], deny: ['*']}", false),
        ("p: {allow: [t], rules: [{effect: deny, tool: t, when: '!has(args.n)'}]}", true),
        ("p: {allow: [t], rules: [{effect: deny, tool: t, when: \"environment == 'dev'\"}]}", false),
        ("p: {allow: [t], rules: [{effect: deny, tool: t, conditions: {time_window: {days: [6]}}}]}", true),
        ("{o: {deny: ['*']}, e: {env: dev, rules: [{effect: allow, tool: t, args: {n: {const: 1}}}]}}", true),
    ];
    for (yaml, is_listed) in rows {
        let listing = rules_for(&policies(yaml), "c/t").listing(caller("bot"));
        assert_eq!(listing.is_ok(), is_listed, "{yaml}");
        assert!(listing.err().is_none_or(|why| why.effect == Deny && why.reason.is_some()));
    }
}

#[test]
fn conditions() {
    let rows = [
        ("env==: dev", "bot", true),
        ("env==: prod", "bot", false),
        ("tags: [eu, pii]", "tagged", true),
        ("tags: [eu, us]", "tagged", false),
        ("tags: [eu]", "ann", false),
        ("allowed_tools: [x, t]", "bot", true),
        ("allowed_tools: [x]", "bot", false),
        ("max_size_mb<=: 1", "bot", true),
        ("max_size_mb<=: 0.000005", "bot", false),
        ("time_window: {start: '12:00', end: '12:01', days: [2]}", "bot", true),
        ("time_window: {start: '09:00', end: '12:00'}", "bot", false),
        ("time_window: {start: '22:00', end: '13:00'}", "bot", true),
        ("time_window: {start: '11:00', end: '02:00'}", "bot", true),
        ("time_window: {start: '22:00', end: '06:00'}", "bot", false),
        ("time_window: {days: [0, 1, 3]}", "bot", false),
        ("env==: dev, tags: [eu]", "bot", false),
    ];
    for (conditions, who, holds) in rows {
        let rule = format!("{{effect: allow, tool: '*', conditions: {{{conditions}}}}}");
        let yaml = format!("p: {{agents: [bot, tagged], users: [ann], rules: [{rule}]}}");
        check(&yaml, &[(who, "c/t", r#"{"n": 1}"#, if holds { Allow } else { Deny })]);
        assert!(decide(&policies(&yaml), who, "c/t", r#"{"n": 1}"#).rule.is_some());
    }
}

#[test]
fn tool_rules_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(PolicySet, ToolRules, Decision, Arguments)>();
}
