//! Translates one server's settings. An `Err` is the reason to skip it. Neither that nor a note quotes a value.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use jsonc_parser::ast::Value;

use super::members;
use crate::files::{ConnectionSpec, ToolSpec, template};

const SCRIPT_ENDINGS: [&str; 7] = [".js", ".mjs", ".cjs", ".ts", ".py", ".jar", ".sh"];

pub fn read(settings: &Value, notes: &mut Vec<String>) -> Result<ConnectionSpec, String> {
    let settings = settings.as_object().ok_or("its settings are not an object")?;
    let mut connection = ConnectionSpec::default();
    let mut transport = None;
    let mut seen = HashSet::new();

    for (key, value) in members(settings).filter(|(_, value)| value.as_null_keyword().is_none()) {
        if !seen.insert(key) {
            notes.push(format!("`{key}` appears twice; the last one counts"));
        }
        let must_be = |kind: &str| format!("`{key}` must be {kind}");
        let as_text = || text(value).map(|text| Some(text).filter(|text| !text.is_empty())).ok_or(must_be("text"));
        let as_switch = || text(value).and_then(|text| text.parse::<bool>().ok()).ok_or(must_be("true or false"));
        let as_list = || list(value).ok_or(must_be("a list of texts"));
        match key {
            "type" | "transport" | "transportType" => transport = as_text()?,
            "command" => connection.command = as_text()?,
            "args" => connection.args = as_list()?,
            "env" => connection.env = texts(key, value, notes)?,
            "cwd" => connection.cwd = as_text()?,
            "url" | "serverUrl" | "httpUrl" => connection.url = as_text()?,
            "headers" => connection.headers = texts(key, value, notes)?,
            "timeout" => connection.timeout_seconds = seconds(value, notes),
            "disabled" => connection.enabled = as_switch()?.then_some(false),
            "enabled" => connection.enabled = (!as_switch()?).then_some(false),
            "disabledTools" => {
                let disabled = ToolSpec { labels: None, class: None, enabled: Some(false) };
                connection.tools = as_list()?.into_iter().map(|tool| (tool, disabled.clone())).collect();
            }
            "description" | "gallery" | "version" => {}
            _ => notes.push(format!("`{key}` is ignored; {}", instead_of(key))),
        }
    }

    let mut texts =
        connection.command.iter().chain(&connection.args).chain(&connection.cwd).chain(connection.env.values());
    if texts.any(|text| has_lost_a_backslash(text)) {
        return Err("a backslash starts an escape in JSON; double those in its Windows path".into());
    }
    match (transport.as_deref(), connection.command.is_some(), connection.url.is_some()) {
        (_, false, false) => return Err("it has neither a `command` nor a `url`".into()),
        (None, true, true) => return Err("it has both a `command` and a `url`, and no `type`".into()),
        (Some("stdio"), true, _) | (None, true, false) => keep_command(&mut connection, notes),
        (None | Some("http" | "streamable-http" | "streamable_http" | "streamableHttp" | "sse"), _, true) => {
            keep_url(&mut connection, notes)?;
        }
        _ => return Err("its `type` is neither stdio with a `command` nor http with a `url`".into()),
    }
    Ok(connection)
}

/// `"C:\temp"` is valid JSON, and holds a tab.
fn has_lost_a_backslash(text: &str) -> bool {
    matches!(text.as_bytes(), [drive, b':', b'\\' | ..b' ', ..] if drive.is_ascii_alphabetic())
        && text.contains(char::is_control)
}

fn instead_of(key: &str) -> &'static str {
    match key {
        "envFile" => "copy the file's variables into `env`",
        "oauth" | "auth" => "to sign in with OAuth, give the connection `auth` in a configuration file",
        "headersHelper" => "put the headers in `headers`",
        "autoApprove" | "alwaysAllow" | "trust" => "policies decide which calls need approval",
        "sandbox" | "sandboxEnabled" => "Gatehouse runs the command without a sandbox",
        _ => "Gatehouse has no such setting",
    }
}

fn keep_command(connection: &mut ConnectionSpec, notes: &mut Vec<String>) {
    if connection.url.take().is_some() | !std::mem::take(&mut connection.headers).is_empty() {
        notes.push("`url` and `headers` are ignored for a server that is started by a command".into());
    }
    // Cursor accepts a whole command line. A path may have spaces of its own, so only a bare name is split off.
    if let Some((program, rest)) = connection.command.as_deref().and_then(|command| command.split_once(' '))
        && !program.contains(['/', '\\', '$', '='])
    {
        if rest.contains(['"', '\'']) {
            notes.push("`command` looks like a whole command line; move its arguments to `args`".into());
        } else {
            connection.args.splice(..0, rest.split_whitespace().map(str::to_owned));
            connection.command = Some(program.to_owned());
            notes.push("`command` was a whole command line, and is split at its spaces".into());
        }
    }
}

fn keep_url(connection: &mut ConnectionSpec, notes: &mut Vec<String>) -> Result<(), String> {
    let url = connection.url.as_deref().unwrap_or_default().to_lowercase();
    if !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
        return Err("its `url` starts with neither http:// nor https://".into());
    }
    if connection.command.take().is_some()
        | connection.cwd.take().is_some()
        | !std::mem::take(&mut connection.args).is_empty()
        | !std::mem::take(&mut connection.env).is_empty()
    {
        notes.push("`command`, `args`, `cwd` and `env` are ignored for a server that is reached by URL".into());
    }
    Ok(())
}

/// Clients start their servers in the workspace, and Gatehouse runs somewhere else.
pub fn anchor_relative_paths(connection: &mut ConnectionSpec, workspace: &Path, notes: &mut Vec<String>) {
    let Some(workspace) = workspace.to_str().filter(|folder| !folder.is_empty()).map(template::escape) else { return };
    let is_relative = |text: &str| !text.starts_with(['/', '\\', '~', '$', '@', '-']) && !text.contains(':');
    let is_relative_file = |text: &String| {
        is_relative(text) && (text.starts_with('.') || SCRIPT_ENDINGS.iter().any(|ending| text.ends_with(ending)))
    };
    if let Some(cwd) = &mut connection.cwd {
        if is_relative(cwd) {
            *cwd = Path::new(&workspace).join(&cwd).components().as_path().display().to_string();
        }
    } else if connection.command.iter().any(|command| is_relative(command) && command.contains(['/', '\\']))
        || connection.args.iter().any(is_relative_file)
    {
        notes.push(format!("it names a relative path, so it starts in {workspace}"));
        connection.cwd = Some(workspace);
    }
}

fn seconds(milliseconds: &Value, notes: &mut Vec<String>) -> Option<u32> {
    // Some clients count this key in seconds, and no one means a timeout of 60 ms.
    let milliseconds = text(milliseconds).and_then(|text| text.parse::<f64>().ok()).filter(|number| *number >= 1000.0);
    if milliseconds.is_none() {
        notes.push("`timeout` is ignored; it must be a number of milliseconds, at least 1000".into());
    }
    milliseconds.map(|milliseconds| (milliseconds / 1000.0).ceil() as u32)
}

/// A scalar, as it was written.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::StringLit(text) => Some(text.value.to_string()),
        Value::NumberLit(number) => Some(number.value.into()),
        Value::BooleanLit(switch) => Some(switch.value.to_string()),
        _ => None,
    }
}

fn list(value: &Value) -> Option<Vec<String>> {
    value.as_array()?.elements.iter().map(text).collect()
}

fn texts(key: &str, value: &Value, notes: &mut Vec<String>) -> Result<IndexMap<String, String>, String> {
    let object = value.as_object().ok_or_else(|| format!("`{key}` must be an object"))?;
    let mut texts = IndexMap::new();
    // To VS Code, null means that the variable is not set.
    for (name, value) in members(object).filter(|(_, value)| value.as_null_keyword().is_none()) {
        if name.is_empty() || name.contains(['=', ':', ' ']) {
            return Err(format!("a name in `{key}` is empty or holds =, : or a space"));
        }
        let value = text(value).ok_or_else(|| format!("`{key}.{name}` must be text"))?;
        if texts.insert(name.to_owned(), value).is_some() {
            notes.push(format!("`{key}.{name}` appears twice; the last one counts"));
        }
    }
    Ok(texts)
}
