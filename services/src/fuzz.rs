//! Feeds each parser of ours mutations of good input. None may panic, and JSON must be read as serde reads it.
//!
//! Seeded and quick. For a long run: `FUZZ_ROUNDS=100000 FUZZ_SEED=2 cargo test -p gatehouse-services fuzz`.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::audit::{Link, Trust, Verifier, excerpt};
use crate::files;
use crate::ids::RuleId;
use crate::json::{self, Object};
use crate::plan::Plan;
use crate::policy::{Arguments, Rule, StepWhen};
use crate::protocol::{headers, uri};
use crate::safeguards::{ScreeningMode, screen};
use crate::secrets::Redactor;

/// Between the spaces, what the grammars give a meaning to, and what has tripped other parsers.
const PIECES: &str = "{ } [ ] ( ) \" ' \\ \\\" \\\\ \\u \\ud83d \\u0000 , : . * ** ? ! - --- # ## & | && || == < > % %2e / // .. \
    $ ${ ${X} ${secret: {{ }} =?base64? \n \r\n \t \0 \u{feff} \u{202e} é İ ß 😀 0 -0 1e999 0.1 9007199254740993 null true";
const SECRET: &str = "hunter2-\"hunter2";

fn fuzz(samples: &[&str], read: impl Fn(&str)) {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (mut random, pieces) = (StdRng::seed_from_u64(setting("FUZZ_SEED", 1)), PIECES.split(' ').chain([" "]));
    let pieces: Vec<_> = pieces.collect();
    for _ in 0..setting("FUZZ_ROUNDS", 300) {
        let mut text: Vec<char> = samples.choose(&mut random).unwrap().chars().collect();
        for _ in 0..random.random_range(1..=4) {
            let [to, from] = [(); 2].map(|()| random.random_range(0..=text.len()));
            let inserted: Vec<char> = match random.random_range(0..8) {
                0 | 1 => Vec::new(),
                2 => text.iter().skip(from).take(random.random_range(1..40)).copied().collect(),
                3 => pieces.choose(&mut random).unwrap().repeat(random.random_range(2..300)).chars().collect(),
                _ => pieces.choose(&mut random).unwrap().chars().collect(),
            };
            let removed = random.random_range(0..4).min(text.len() - to);
            text.splice(to..to + removed, inserted);
        }
        let text: String = text.into_iter().collect();
        assert!(catch_unwind(AssertUnwindSafe(|| read(&text))).is_ok(), "failed on {text:?}");
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

#[test]
fn messages() {
    let redactor = Redactor::new([SECRET.into()]).unwrap();
    let message = json!({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"text": format!("a \\ é {SECRET} 😀\n")}], "n": -1.5e3}});
    let samples = [
        &message.to_string(),
        r#"{"a":"some text that is long enough to be hit","b":[[1,2],{"c":"\u00e9\ud83d\ude00"}]}"#,
    ];
    fuzz(&samples, |text| {
        let (joined, is_deep) = (json::tokens(text).collect::<String>(), json::is_deeper_than(text, 3));
        let Ok(raw) = serde_json::from_str::<&RawValue>(text) else { return };
        let (arguments, redacted) = (Arguments::parse(raw), redactor.json(text));
        _ = (screen(text, ScreeningMode::Flag), json::read_data(text));
        let Ok(value) = serde_json::from_str::<Value>(text) else { return };
        let read = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        for same in [joined.as_str(), &json::spell_out_invisible(&joined), &json::on_one_line(text.into())] {
            assert_eq!(read(same), value);
        }
        assert!(is_deep || depth(&value) <= 3);
        assert!(!read(&redacted).to_string().contains(json::text(&SECRET).trim_matches('"')));
        assert!(matches!(excerpt(text), (kept, is_cut) if read(&kept) == value || is_cut));
        Object::parse(text).into_iter().for_each(|object| assert_eq!(read(&object.to_json()), value));
        arguments.into_iter().for_each(|arguments| assert_eq!(arguments.value(), &value));
    });
}

#[test]
fn configurations_and_client_files() {
    let client_file = r#"{"servers": {"a": {"command": "npx", "args": ["--token=${input:key}", "${workspaceFolder}"], "env": {"API_KEY": "${env:K}"}},
        // A comment.
        "b": {"url": "https://user:password@b.example/mcp?key=${K:-none}", "headers": {"Authorization": "Bearer abcdefgh1234"}},}}"#;
    fuzz(&[include_str!("../../examples/gatehouse.yaml"), client_file], |text| {
        let variables = |name: &str| (name.len() % 2 == 1).then(|| "a-value-${of}-its-own".into());
        _ = files::read_client_file(text, &variables, "/work".as_ref());
        files::read_configuration(text, &variables)
            .iter()
            .for_each(|document| _ = files::write_configuration(document));
    });
}

#[test]
fn plans() {
    fuzz(&[include_str!("plan/tests/late-parcel.agents.md")], |text| _ = Plan::read(text).map(|plan| plan.advice(&[])));
}

#[test]
fn patterns_conditions_and_uris() {
    let samples = [
        "crm/[!a-c]*_delete_?",
        r#"args.amount > 500 && has(args.to) && args.items.all(it, it["n"] in [1, 2])"#,
        "event.data.total >= 10 || !(steps.triage.output.kind == 'a')",
        "gatehouse://crm/file:///srv/a%20b/../{name}/{+rest}?q=1",
        "=?base64?w6k=?=",
    ];
    fuzz(&samples, |text| {
        let deny = |tool: &str, when: &str, under: &str| json!({"effect": "deny", "tool": tool, "when": when, "args": {"path": {"under": under}}});
        for rule in [deny(text, "true", "/"), deny("*", text, "/"), deny("*", "true", text)] {
            _ = serde_json::from_value(rule).map(|spec| Rule::compile(RuleId::generate(), "fuzz", &spec));
        }
        _ = (StepWhen::compile(text), uri::check(text), uri::folded(text), uri::split_qualified(text));
        _ = (uri::fits(text, &uri::fill(text, "name", text)), uri::may_overlap(text, "file:///srv/{name}"));
        assert_eq!(headers::decode(&headers::encode(text)).as_deref(), Some(text));
    });
}

#[test]
fn exports() {
    let entry = json!({
        "version": 1, "organization_id": uuid::Uuid::nil(), "sequence": 1, "time": "2027-01-01T00:00:00Z", "subject": "system",
        "actor": "system", "action": "audit.expire", "target": "9", "payload_digest": "00", "hash": "00", "payload": {"a": 1},
    });
    fuzz(&[&entry.to_string()], |text| {
        let mut verifier = Verifier::new(Trust::default());
        text.lines().filter_map(Link::read).for_each(|link| verifier.take(link));
        assert!(!verifier.finish().valid);
    });
}
