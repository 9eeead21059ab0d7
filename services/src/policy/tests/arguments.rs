//! Reading arguments, and the bounds of `args`.

use super::Meets::*;
use super::*;

/// Each row is the JSON of the argument `x`.
#[track_caller]
fn check_bounds(bounds: &str, rows: &[(&str, Meets)]) {
    let calls: Vec<_> = rows.iter().map(|(json, _)| format!(r#"{{"free": 1e999, "x": {json}}}"#)).collect();
    let rows = calls.iter().zip(rows).map(|(call, (_, meets))| (call.as_str(), *meets));
    check_limits(&format!("args: {{x: {{{bounds}}}}}"), &rows.chain([("{}", Doubtful)]).collect::<Vec<_>>());
}

#[test]
fn each_bound() {
    check_bounds("required: true", &[("null", Yes)]);
    check_bounds("type: integer", &[("5", Yes), ("5.0", Yes), ("5.5", Doubtful), (r#""5""#, Doubtful)]);
    check_bounds("type: boolean", &[("false", Yes), ("0", Doubtful), ("null", Doubtful)]);
    check_bounds("enum: [a, b]", &[(r#""b""#, Yes), (r#""c""#, No), (r#"["a"]"#, Doubtful)]);
    check_bounds("const: null", &[("null", Yes), ("1", Doubtful)]);
    check_bounds("const: {a: [1], b: 2}", &[(r#"{"b": 2, "a": [1.0]}"#, Yes), (r#"{"a": [1]}"#, No)]);
    check_bounds("pattern: 'P[0-9]'", &[(r#""a P1 b""#, Yes), (r#""P""#, No), ("1", Doubtful)]);
    check_bounds("minLength: 2, maxLength: 2", &[(r#""é😀""#, Yes), (r#""😀""#, No), (r#""abc""#, No)]);
    check_bounds(
        "minimum: -1.5, maximum: 20",
        &[("-1.5", Yes), ("20.0", Yes), ("20.01", No), ("-2", No), ("1e300", No)],
    );
    check_bounds("maxItems: 1", &[("[]", Yes), ("[1, 2]", No), (r#""a""#, Doubtful)]);
    check_bounds("deny: ['(?i)drop']", &[("[1]", Yes), (r#"{"a": ["DROP"]}"#, No), (r#"{"drop": 1}"#, No)]);
}

#[test]
fn numbers_keep_their_digits() {
    check_bounds("const: 5", &[("5.0", Yes), ("50e-1", Yes), ("5.000000000000000000", Yes), (r#""5""#, Doubtful)]);
    check_bounds("const: 0", &[("-0", Yes), ("0.0e5", Yes), ("1e-999", Doubtful)]);
    check_bounds(
        "const: 9007199254740993",
        &[
            ("9007199254740993", Yes),
            ("9007199254740992", No),
            ("9007199254740992.0", No),
            ("9007199254740993.0", Doubtful),
        ],
    );
    check_bounds(
        "maximum: 18446744073709551614",
        &[
            ("18446744073709551614", Yes),
            ("18446744073709551615", No),
            ("18446744073709551616", Doubtful),
            ("0.30000000000000004", Yes),
            ("1.2345678901234567e18", Doubtful),
            ("500.00000000000000001", Doubtful),
            ("-1e999", Doubtful),
        ],
    );
    check_bounds("maxItems: 5", &[(r#"[0.5, "1e999"]"#, Yes), (r#"[{"a": 0.1000000000000000000001}]"#, Doubtful)]);
    check_limits("args: {x: {maximum: 1}}", &[(r#"{"\u0078": 1.00000000000000000001}"#, Doubtful)]);
}

#[test]
fn under_compares_normalized_paths_by_component() {
    check_bounds(
        "under: /srv/work/out/",
        &[
            (r#""/srv/work/out""#, Yes),
            (r#""//srv/./work/out/a/../b/""#, Yes),
            (r#""/../srv/other/../work/out/..a""#, Yes),
            (r#""/srv/work/out/../secret""#, No),
            (r#""/srv/work/out/a/../..""#, No),
            (r#""/srv/work/outside""#, No),
            (r#""/srv/other/out""#, No),
            (r#""/x/srv/work/out""#, No),
            (r#""out/a""#, Doubtful),
            (r#""~/a""#, Doubtful),
            (r#""""#, Doubtful),
            (r#""/etc/passwd\u0000/../../srv/work/out/a""#, Doubtful),
            (r#""/srv/work/out/..\\..\\secret""#, Doubtful),
            ("7", Doubtful),
            (r#"["/srv/work/out/a", "/srv/work/out/b"]"#, Yes),
            (r#"["/a", "/b"]"#, No),
            (r#"["/srv/work/out/a", "/b"]"#, Doubtful),
            (r#"["/a", 7]"#, Doubtful),
            ("[]", Doubtful),
        ],
    );
    check_bounds("under: /", &[(r#""/..""#, Yes)]);
}

#[test]
fn all_listed_arguments_must_fit() {
    check_limits(
        "args: {a: {const: 1}, b: {under: /b}}",
        &[
            (r#"{"a": 1, "b": "/b"}"#, Yes),
            (r#"{"a": 2, "b": "/b"}"#, No),
            (r#"{"a": 2, "b": ["/b", "/c"]}"#, No),
            (r#"{"a": 2}"#, Doubtful),
        ],
    );
}

#[test]
fn another_spelling_of_a_constrained_key_is_refused() {
    check_limits(
        "args: {task: {const: 1}}",
        &[
            (r#"{"task": 1, "free": 1, "FREE": 2}"#, Yes),
            (r#"{"task": 1, "Task": 2}"#, Refused),
            (r#"{"TASK": 1}"#, Refused),
            (r#"{"task": 1, "tas\u212a": 2}"#, Refused),
            (r#"{"task": 1, "taſk": 2}"#, Refused),
        ],
    );
}

#[test]
fn only_an_object_without_repeated_keys_is_read() {
    for json in ["[]", "null", r#""SECRET""#] {
        assert_eq!(parse(json).unwrap_err(), "the arguments must be a JSON object");
    }
    for json in [r#"{"a": 1, "a": 1}"#, r#"{"b": [{"a": "SECRET", "\u0061": 2}]}"#, r#"{"b": 1e999, "a": 1, "a": 2}"#] {
        let error = parse(json).unwrap_err();
        assert!(error.contains(r#"the key "a" is repeated"#) && !error.contains("SECRET"), "{error}");
    }
    assert!(parse(&format!(r#"{{"a": {}{}}}"#, "[".repeat(5000), "]".repeat(5000))).is_err());
}

#[test]
fn serde_jsons_private_key_cannot_change_a_value() {
    // It is special only as an object's first key, where a `RawValue` refuses it before the gate sees it.
    assert!(RawValue::from_string(r#"{"x":{"$serde_json::private::RawValue":"5"}}"#.into()).is_err());
    let json = r#"{"x":{"a":1,"$serde_json::private::RawValue":"5"}}"#;
    assert_eq!(parse(json).unwrap().value()["x"]["$serde_json::private::RawValue"], "5");
}
