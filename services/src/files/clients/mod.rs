//! Reads the MCP files of Claude Desktop, Claude Code, Cursor and VS Code.

mod names;
mod server;

use std::path::Path;

use indexmap::IndexMap;
use jsonc_parser::ast::{Object, Value};
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{ParseOptions, ParseStringErrorKind};

use self::names::Names;
use super::variables::{self, Gap, Variables};
use super::{ConnectionSpec, FileError};

/// Where the clients keep their servers. The last four are VS Code's settings, workspaces and dev containers.
const SERVER_LISTS: [&[&str]; 6] = [
    &["mcpServers"],
    &["servers"],
    &["mcp", "servers"],
    &["mcp.servers"],
    &["settings", "mcp", "servers"],
    &["customizations", "vscode", "mcp", "servers"],
];

/// The servers of a client's file.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Imported {
    #[schema(value_type = BTreeMap<String, ConnectionSpec>)]
    pub connections: IndexMap<String, ConnectionSpec>,
    /// What was changed, left out or is still to do. Each starts with the name of its server.
    pub notes: Vec<String>,
}

/// `workspace` is the folder that `${workspaceFolder}` and relative paths mean. It is empty if there is none.
pub fn read_client_file(text: &str, variables: Variables, workspace: &Path) -> Result<Imported, FileError> {
    // JSON5's escapes would turn "C:\Users" into `C:Users` without a word.
    let options = ParseOptions { allow_extended_string_escapes: false, ..ParseOptions::default() };
    let parsed =
        jsonc_parser::parse_to_ast(text, &Default::default(), &options).map_err(|error| syntax_error(error, text))?;
    let entries = parsed.value.as_ref().map(|root| entries(root, workspace)).unwrap_or_default();
    if entries.is_empty() {
        return Err(FileError::of_whole_file("the file lists no servers under `mcpServers` or `servers`"));
    }

    let mut names = Names::new(entries.iter().map(|entry| entry.name));
    let mut imported = Imported::default();
    for entry in &entries {
        let mut notes = Vec::new();
        let name = match entry.read(variables, &mut notes) {
            Ok(connection) if imported.connections.get(entry.name) == Some(&connection) => continue,
            Ok(connection) => {
                let name = names.assign(entry.name, &mut notes);
                imported.connections.insert(name.clone(), connection);
                name
            }
            Err(reason) => {
                notes = vec![format!("skipped, because {reason}")];
                entry.name.to_owned()
            }
        };
        imported.notes.extend(notes.iter().map(|note| format!("{name}: {note}")));
    }
    if imported.connections.is_empty() {
        return Err(FileError::of_whole_file(format!("no server can be imported. {}", imported.notes.join(". "))));
    }
    Ok(imported)
}

/// One server, as the file has it.
struct Entry<'a> {
    name: &'a str,
    settings: &'a Value<'a>,
    workspace: &'a Path,
    /// Claude Code keeps this apart from the server's settings.
    disabled_by_project: bool,
}

fn entries<'a>(root: &'a Value<'a>, workspace: &'a Path) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (name, settings) in SERVER_LISTS.iter().flat_map(|path| members_at(root, path)) {
        entries.push(Entry { name, settings, workspace, disabled_by_project: false });
    }
    for (folder, project) in members_at(root, &["projects"]) {
        let disabled = project.as_object().and_then(|project| project.get_array("disabledMcpServers"));
        let disabled: Vec<_> = disabled.iter().flat_map(|list| &list.elements).filter_map(server::text).collect();
        for (name, settings) in members_at(project, &["mcpServers"]) {
            let disabled_by_project = disabled.iter().any(|disabled| disabled == name);
            entries.push(Entry { name, settings, workspace: Path::new(folder), disabled_by_project });
        }
    }
    entries
}

/// Follows repeated keys too: a pasted snippet often leaves a file with a second `mcpServers`.
fn members_at<'a>(value: &'a Value<'a>, path: &[&str]) -> Vec<(&'a str, &'a Value<'a>)> {
    let all = value.as_object().into_iter().flat_map(members);
    match path.split_first() {
        None => all.collect(),
        Some((key, rest)) => {
            all.filter(|(name, _)| name == key).flat_map(|(_, inner)| members_at(inner, rest)).collect()
        }
    }
}

fn members<'a>(object: &'a Object<'a>) -> impl Iterator<Item = (&'a str, &'a Value<'a>)> {
    object.properties.iter().map(|property| (property.name.as_str(), &property.value))
}

impl Entry<'_> {
    /// The connection, or the reason why there can be none.
    fn read(&self, variables: Variables, notes: &mut Vec<String>) -> Result<ConnectionSpec, String> {
        let mut connection = server::read(self.settings, notes)?;
        if self.disabled_by_project {
            connection.enabled = Some(false);
        }
        for (place, gap) in variables::expand(&mut connection, &|name| self.variable(name, variables)) {
            let note = match gap {
                Gap::Unset(name) => format!("the variable {name} is not set, so it is a secret to fill in"),
                Gap::Input(name) => format!("the input {name} is a secret to fill in"),
                Gap::Malformed | Gap::SecretWithinSecret => {
                    format!("{place} has a ${{...}} that Gatehouse does not know; it is passed on as written")
                }
            };
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        server::anchor_relative_paths(&mut connection, self.workspace, notes);
        Ok(connection)
    }

    fn variable(&self, name: &str, variables: Variables) -> Option<String> {
        let text = |path: &Path| path.to_str().filter(|text| !text.is_empty()).map(str::to_owned);
        match name {
            "workspaceFolder" | "workspaceRoot" => text(self.workspace),
            "workspaceFolderBasename" => text(Path::new(self.workspace.file_name()?)),
            "CLAUDE_PROJECT_DIR" => variables(name).or_else(|| text(self.workspace)),
            "userHome" => variables("HOME").or_else(|| variables("USERPROFILE")),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR.into()),
            _ => variables(name),
        }
    }
}

fn syntax_error(error: ParseError, text: &str) -> FileError {
    let at_fault = text.get(error.range().start..).unwrap_or_default();
    let message = match error.kind() {
        ParseErrorKind::String(
            ParseStringErrorKind::InvalidEscape
            | ParseStringErrorKind::ExpectedFourHexDigits
            | ParseStringErrorKind::ExpectedTwoHexDigits
            | ParseStringErrorKind::InvalidUnicodeEscapeSequence(_),
        ) => "a backslash starts an escape in JSON; double those in a Windows path".into(),
        _ if at_fault.starts_with('`') => super::error::REMOVE_THE_FENCE.into(),
        _ if at_fault.starts_with(['“', '”', '‘', '’']) => {
            "JSON needs straight quotes, and here is a curly one".into()
        }
        _ if at_fault.starts_with('#') => "a comment begins with // here, not with #".into(),
        _ if text.trim_start().starts_with('"') => "the file needs { before its first key, and } at its end".into(),
        other => format!("this is not valid JSON: {}", other.to_string().to_lowercase()),
    };
    FileError { line: Some(error.line_display()), key: String::new(), message }
}
