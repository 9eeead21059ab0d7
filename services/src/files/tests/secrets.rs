use secrecy::ExposeSecret;

use super::{connection, json};
use crate::files::{ConnectionSpec, texts_to_redact};

/// Returns what is left and what was taken, after checking that nothing is lost and a second call is idle.
fn take(original: &ConnectionSpec) -> (ConnectionSpec, Vec<String>) {
    let mut stored = original.clone();
    let taken = stored.take_secrets();
    let value = |name: &str| taken.iter().find(|secret| secret.name == name).map(|secret| secret.value.expose_secret());
    let fill = |spec: &ConnectionSpec| spec.fill(&|name| value(name).or(Some("?"))).unwrap();
    assert_eq!(json(&fill(&stored)), json(&ConnectionSpec { secrets: Default::default(), ..fill(original) }));

    let mut again = stored.clone();
    assert!(again.take_secrets().is_empty(), "{}", json(&stored));
    assert_eq!(json(&again), json(&stored));
    (stored, taken.iter().map(|secret| format!("{}={}", secret.name, secret.value.expose_secret())).collect())
}

#[test]
fn values_move_out_and_leave_references() {
    for (given, left, taken) in [
        ("secrets: {key: '${plain}'}", "{}", &["key=${plain}"][..]),
        ("env: {A: 'x$${y}', B: ''}", "env: {A: '${secret:env.A}', B: ''}", &["env.A=x${y}"]),
        ("headers: {X-Key: Bearer abc}", "headers: {X-Key: '${secret:header.X-Key}'}", &["header.X-Key=Bearer abc"]),
        ("headers: {A: 'Bearer ${input:my key}'}", "headers: {A: 'Bearer ${secret:my_key}'}", &[]),
        (
            "env: {A: '${X}:${env:Y}', B: '${Z:-z}/bin'}",
            "env: {A: '${secret:X}:${secret:Y}', B: '${secret:Z}/bin'}",
            &[],
        ),
        ("env: {A: '${secret:user}:pw'}", "env: {A: '${secret:user}${secret:env.A.text}'}", &["env.A.text=:pw"]),
        (
            "env: {DB: 'mysql://ada:pw@${HOST}/app'}",
            "env: {DB: 'mysql://ada:${secret:env.DB.password}@${secret:HOST}/app'}",
            &["env.DB.password=pw"],
        ),
        (
            "env: {A: new, B: '${secret:env.A}'}",
            "env: {A: '${secret:env.A.2}', B: '${secret:env.A}'}",
            &["env.A.2=new"],
        ),
        (
            "url: 'https://ada:p@ss@h/mcp?region=eu&api_key=abc'",
            "url: 'https://ada:${secret:url.password}@h/mcp?region=eu&api_key=${secret:url.api_key}'",
            &["url.password=p@ss", "url.api_key=abc"],
        ),
        ("command: run --token abc", "command: 'run --token ${secret:command.token}'", &["command.token=abc"]),
        ("args: ['${1}', 'a${']", "args: ['$${1}', 'a$${']", &[]),
    ] {
        let (stored, secrets) = take(&connection(given));
        assert_eq!(json(&stored), json(&connection(left)), "{given}");
        assert_eq!(secrets, taken, "{given}");
    }
}

/// Arguments are separated by `|`, and each credential is marked `«so»`.
#[test]
fn credentials_move_out_of_arguments_and_the_rest_stays() {
    let mut wrong = Vec::new();
    for marked in [
        "--token|«abc»|--token|«def»|--verbose",
        "--api-key=«a b&c»|--apiKey|«-Zx9»|--password|«!!!»|--APIToken|«é»",
        "-e|API_KEY=«a b»|-e|PGPASSWORD=«x»|--env=SECRET=«x y»|-e|NODE_ENV=production",
        "--header|Authorization: Bearer «x»|-H|X-Api-Key:«y»|--header=Cookie: «a=b; c=d»|-H|Accept: text/plain",
        "--headers|Authorization|Bearer «x»",
        "postgresql://u:«p»@h/db|redis://:«p/q#r»@h:6379|--dsn|«anything»",
        "Server=db;Password=«p»;User Id=ada",
        "-c|API_KEY=«abc» node server.js --token '«d e»' --port 80",
        r#"--config|{"apiKey": "«a\"b»", "team": "core"}"#,
        "«ghp_abcdefghijklmnopqrstuvwxyz»|«sk-ant-api03-abcdefghijkl»|«xoxb-1234-5678-abcdefgh»|«AKIAABCDEFGHIJKLMNOP»",
        "server|«Zk3vQ9xT1mB7wLp2Rd8YhN4c»|--secret|«/k3vQ9xT1mB7/Lp2Rd8YhN4cZk3vQ9xT1mB7wLp2»",
        "mcp-remote|https://h/s/«Zk3vQ9xT1mB7wLp2Rd8YhN4c»/mcp?k=«Zk3vQ9xT1mB7wLp2Rd8YhN4d»&page=2",
        "https://h/«3f2b8c1e-9d4a-4e6b-8a7c-5d1e2f3a4b5c»/mcp|https://«0123456789abcdef0123456789abcdef»@h/1",
        "--token|${secret:a}«b»|--header|Authorization: Bearer ${secret:c}",
        "-y|@modelcontextprotocol/server-filesystem@2025.8.21|/tmp/.tmpZk3vQ9xT1mB7wLp2Rd8YhN4c/work|C:\\Users\\Ada",
        "run|-e|GITHUB_TOKEN|mcp/auth:1.2|img@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
        "--token-file|token|--key|./id.pem|--no-auth|server|--auth|none|--token|--verbose|--max-tokens|4096",
        "--project-id|0123456789abcdef0123456789abcdef|3f2b8c1e-9d4a-4e6b-8a7c-5d1e2f3a4b5c|sk-learn-mcp-server",
        "git+https://h/a/b@9f86d081884c7d659a2feaa0c55ad015a3bf4f1b|http://h:4873/@scope/server-with-a-long-name-v2",
    ] {
        let args = marked.replace(['«', '»'], "").split('|').map(str::to_owned).collect();
        let (stored, taken) = take(&ConnectionSpec { args, ..ConnectionSpec::default() });
        let mut found = stored.args.join("|");
        for (name, value) in taken.iter().filter_map(|secret| secret.split_once('=')) {
            found = found.replace(&format!("${{secret:{name}}}"), &format!("«{value}»"));
        }
        if found != marked {
            wrong.push(found);
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn any_mixture_of_fragments_survives_the_move() {
    let fragments = ["$", "{", "${", "${secret:a}", "--token=", "é", " ", "x://u:", "@", "Bearer ", "\u{1}"];
    for first in fragments {
        for second in fragments {
            for third in fragments {
                let text = [first, second, third].concat();
                let args = vec![text.clone(), "--key".into(), text.clone()];
                take(&ConnectionSpec { args, env: [("A".into(), text)].into(), ..ConnectionSpec::default() });
            }
        }
    }
}

#[test]
fn filling_needs_every_secret_and_expands_none() {
    let spec = connection("{args: ['${secret:a}${secret:b}', '$${secret:c}'], env: {A: '${secret:a}'}}");
    assert_eq!(spec.secret_names(), ["a", "b"]);
    assert_eq!(spec.fill(&|name| (name == "a").then_some("1")).unwrap_err(), ["b"]);
    assert_eq!(spec.fill(&|_| Some("${secret:a}")).unwrap().args, ["${secret:a}${secret:a}", "${secret:c}"]);
}

#[test]
fn only_what_gives_a_secret_away_is_redacted() {
    for (name, value, expected) in [
        ("key", "12345678", &["12345678"][..]),
        ("key", "1234567", &[]),
        ("key", "hunter2-hunter2\n", &["hunter2-hunter2"]),
        ("header.Authorization", "Bearer hunter22", &["Bearer hunter22", "hunter22"]),
        ("header.Authorization", "basic YWRhOnB3", &["basic YWRhOnB3", "YWRhOnB3"]),
        ("header.X-Custom", "Token abc", &["Token abc"]),
        ("header.Content-Type", "application/json", &[]),
        ("header.Accept", "application/json", &[]),
        ("header.X-Api-Version", "2026-01-01", &[]),
        ("env.API_KEY", "plain-words", &["plain-words"]),
        ("env.API_KEY.2", "plain-words", &["plain-words"]),
        ("env.VAULT_SECRET_ID", "plain-words", &["plain-words"]),
        ("env.GH", "ghp_abcdefghijklmnop", &["ghp_abcdefghijklmnop"]),
        ("env.X", "Zk3vQ9xT1mB7wLp2Rd8YhN4c", &["Zk3vQ9xT1mB7wLp2Rd8YhN4c"]),
        (
            "env.DATABASE_URL",
            "pg://u:hunter%4022@h",
            &["pg://u:hunter%4022@h", "pg://u:hunter@22@h", "hunter%4022", "hunter@22"],
        ),
        ("env.NODE_ENV", "production", &[]),
        ("env.AUTHOR", "Ada Lovelace", &[]),
        ("env.AUTH_URL", "https://login.example.com/oauth", &[]),
        ("env.GOOGLE_APPLICATION_CREDENTIALS", "/home/ada/key.json", &[]),
        ("env.PATH", "/usr/local/bin:/usr/bin", &[]),
        ("env.SSH_KEY", "C:\\Users\\Ada\\id", &[]),
    ] {
        assert_eq!(texts_to_redact(name, value), expected, "{name}");
    }
}
