use std::path::Path;

use super::{connection, json, variables};
use crate::files::{FileError, Imported, read_client_file};

fn import(text: &str) -> Result<Imported, FileError> {
    read_client_file(text, &variables, Path::new("/work/app"))
}

#[test]
fn a_vs_code_file_is_imported_and_its_input_becomes_a_secret() {
    let text = r#"// MCP servers
    {
        "inputs": [{"type": "promptString", "id": "key", "password": true},],
        "servers": {
            /* the CRM */
            "crm": {"type": "http", "url": "https://crm/mcp", "headers": {"Authorization": "Bearer ${input:key}"},},
        },
    }"#;
    for text in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let imported = import(&text).unwrap();
        let expected = connection("{url: 'https://crm/mcp', headers: {Authorization: 'Bearer ${secret:key}'}}");
        assert_eq!(json(&imported.connections["crm"]), json(&expected));
        assert_eq!(imported.notes, ["crm: the input key is a secret to fill in"]);
    }
}

#[test]
fn servers_are_found_where_each_client_keeps_them() {
    for layout in [
        r#"{"globalShortcut": "", "mcpServers": LIST}"#,
        r#"{"mcpServers": LIST, "mcpServers": {}}"#,
        r#"{"editor.tabSize": 2, "mcp": {"servers": LIST}}"#,
        r#"{"mcp.servers": LIST}"#,
        r#"{"projects": {"/a": {"mcpServers": LIST}, "/b": {"mcpServers": LIST}, "/c": {}}}"#,
    ] {
        let imported = import(&layout.replace("LIST", r#"{"s": {"command": "run"}}"#)).unwrap();
        assert_eq!(json(&imported), r#"{"connections":{"s":{"command":"run"}},"notes":[]}"#, "{layout}");
    }
}

#[test]
fn each_project_of_claude_code_is_its_own_workspace() {
    let servers = r#""mcpServers": {"s": {"command": "node", "args": ["dist/index.js"]}}"#;
    let text = format!(r#"{{"projects": {{"/a": {{{servers}}}, "/b": {{{servers}, "disabledMcpServers": ["s"]}}}}}}"#);
    let connections = import(&text).unwrap().connections;
    assert_eq!((connections["s"].cwd.as_deref(), connections["s"].enabled), (Some("/a"), None));
    assert_eq!((connections["s-2"].cwd.as_deref(), connections["s-2"].enabled), (Some("/b"), Some(false)));
}

#[test]
fn settings_are_translated_or_noted() {
    for (settings, expected, note) in [
        (r#""args": [80, 1.10], "env": {"A": true, "B": null}"#, "args: [80, 1.10], env: {A: true}", ""),
        (r#""disabled": true, "timeout": 1500"#, "enabled: false, timeout_seconds: 2", ""),
        (r#""disabled": false, "disabledTools": ["rm"]"#, "tools: {rm: {enabled: false}}", ""),
        (r#""args": ["${workspaceFolder}${/}a", "${userHome}"]"#, "args: [/work/app/a, /home/ada]", ""),
        (r#""args": ["${env:PORT}", "${PORT}", "${UNSET:-1}"]"#, "args: [8080, 8080, 1]", ""),
        (r#""args": ["${CRM_TOKEN}"]"#, "args: ['${secret:CRM_TOKEN}'], secrets: {CRM_TOKEN: hunter2-hunter2}", ""),
        (r#""cwd": "tools""#, "cwd: /work/app/tools", ""),
        (r#""args": ["."]"#, "args: [.], cwd: /work/app", "starts in /work/app"),
        (r#""env": {"A": "${env:UNSET}"}"#, "env: {A: '${secret:UNSET}'}", "UNSET is not set"),
        (r#""args": ["${1%x}"]"#, "args: ['$${1%x}']", "args[0] has a ${...}"),
        (r#""env": {"A": "1", "A": "2"}"#, "env: {A: 2}", "`env.A` appears twice"),
        (r#""timeout": 60"#, "", "`timeout` is ignored"),
        (r#""envFile": ".env""#, "", "`envFile` is ignored"),
        (r#""oauth": {"clientId": "a"}"#, "", "OAuth"),
        (r#""headers": {"A": "b"}"#, "", "`headers` are ignored"),
        (r#""future": 1"#, "", "`future` is ignored"),
    ] {
        let imported = import(&format!(r#"{{"servers": {{"s": {{"command": "run", {settings}}}}}}}"#)).unwrap();
        let expected = connection(&format!("{{command: run, {expected}}}"));
        assert_eq!(json(&imported.connections["s"]), json(&expected), "{settings}");
        assert_eq!(imported.notes.len(), usize::from(!note.is_empty()), "{settings}");
        assert!(imported.notes.concat().contains(note), "{:?}", imported.notes);
    }
}

#[test]
fn a_command_line_is_split_but_a_path_is_not() {
    let text =
        r#"{"mcpServers": {"a": {"command": "npx -y server"}, "b": {"command": "C:\\Program Files\\node.exe"}}}"#;
    assert_eq!(
        json(&import(text).unwrap().connections),
        r#"{"a":{"command":"npx","args":["-y","server"]},"b":{"command":"C:\\Program Files\\node.exe"}}"#
    );
}

#[test]
fn a_server_that_cannot_work_is_skipped_with_a_note() {
    for (settings, reason) in [
        (r#"{"type": "ws", "url": "wss://h"}"#, "`type`"),
        (r#"{"url": "unix:///tmp/s.sock"}"#, "http://"),
        (r#"{"command": "run", "url": "https://h"}"#, "both"),
        (r#"{"command": "run", "args": "--key hunter2"}"#, "`args` must be a list"),
        (r#"{"command": "run", "env": {"KEY=hunter2": ""}}"#, "a name in `env`"),
        (r#"{"command": "run", "args": ["C:\temp\new"]}"#, "backslash"),
        ("{}", "neither"),
        ("[]", "not an object"),
    ] {
        let imported = import(&format!(r#"{{"servers": {{"bad": {settings}, "good": {{"command": "a"}}}}}}"#)).unwrap();
        assert_eq!(Vec::from_iter(imported.connections.keys()), ["good"]);
        let note = imported.notes.concat();
        assert!(note.starts_with("bad: skipped") && note.contains(reason) && !note.contains("hunter2"), "{note}");
    }
}

#[test]
fn names_become_valid_and_never_collide() {
    let long = "x".repeat(70);
    let names = ["my server", "my-server", "io.github/a", "天气", "", "twice", "twice", &long, &format!("{long}y")];
    let servers = names.iter().enumerate().map(|(index, name)| format!(r#""{name}": {{"command": "c{index}"}}"#));
    let imported = import(&format!(r#"{{"servers": {{{}}}}}"#, Vec::from_iter(servers).join(","))).unwrap();
    let (cut, numbered) = ("x".repeat(64), format!("{}-2", "x".repeat(62)));
    let expected =
        ["my-server-2", "my-server", "io-github-a", "server", "server-2", "twice", "twice-2", &cut, &numbered];
    assert_eq!(Vec::from_iter(imported.connections.keys()), expected);
    assert_eq!(imported.notes.len(), 7);
}

#[test]
fn a_file_without_usable_servers_is_an_error() {
    for (text, expected) in [
        ("", "the file lists no servers"),
        (r#"{"mcpServers": {}}"#, "the file lists no servers"),
        ("[1]", "the file lists no servers"),
        (r#"{"servers": {"s": {}}}"#, "no server can be imported. s: skipped"),
        ("{\n\"servers\": {\n\"s\": hunter2}}", "line 3: this is not valid JSON"),
        ("{\n\"cwd\": \"C:\\Users\"}", "line 2: a backslash"),
        ("```json\n{}\n```", "line 1: the lines of ```"),
        ("{\n“servers”: {}}", "line 2: JSON needs straight quotes"),
        ("# mine\n{}", "line 1: a comment begins with //"),
        (r#""mcpServers": {}"#, "line 1: the file needs {"),
    ] {
        let error = import(text).unwrap_err().to_string();
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
    }
}
