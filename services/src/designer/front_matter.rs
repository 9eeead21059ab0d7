//! Changes single values in a plan's YAML, and leaves its comments, order and style alone.
//!
//! Each change is made to the text and to the parsed data alike. Unless the new text reads as the new data, it is
//! refused: an alias, for one, would carry the change to other steps.

use std::str::FromStr;

use serde_json::Value;
use yaml_edit::{Document, YamlFile, YamlNode};

use super::refusal;
use crate::Result;
use crate::files::read_yaml;

/// A path is a JSON pointer, such as `/agents/0/input`.
pub(super) struct FrontMatter {
    pub text: String,
    data: Value,
}

impl FrontMatter {
    pub fn new(text: String) -> Result<Self> {
        Ok(Self { data: read_yaml(&text).map_err(refusal)?, text })
    }

    /// Empty if there is none.
    pub fn list(&self, path: &str) -> &[Value] {
        self.get(path).as_array().map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, path: &str) -> &Value {
        self.data.pointer(path).unwrap_or(&Value::Null)
    }

    pub fn set(&mut self, path: &str, key: &str, value: Value) -> Result<()> {
        self.change(path, |data, node| {
            let mapping = node.as_mapping()?;
            let text =
                match value.as_array().filter(|items| !mapping.is_flow_style() && items.iter().all(Value::is_object)) {
                    Some(items) => items.iter().map(|item| format!("\n  - {}", flow(item))).collect::<String>() + "\n",
                    None => flow(&value),
                };
            mapping.set(key, parsed(&text)?);
            data.as_object_mut()?.insert(key.into(), value);
            Some(())
        })
    }

    pub fn unset(&mut self, path: &str, key: &str) -> Result<()> {
        if self.get(path).get(key).is_none() {
            return Ok(());
        }
        self.change(path, |data, node| {
            node.as_mapping()?.remove(key)?;
            data.as_object_mut()?.remove(key).map(drop)
        })
    }

    /// Adds to the list under `key`, or makes one. With `as_block`, a mapping gets a line for each of its keys.
    pub fn push(&mut self, path: &str, key: &str, item: Value, as_block: bool) -> Result<()> {
        let list = format!("{path}/{key}");
        if self.list(&list).is_empty() {
            return self.set(path, key, Value::Array(vec![item]));
        }
        self.change(&list, |data, node| {
            let sequence = node.as_sequence()?;
            match item.as_object().filter(|_| as_block && !sequence.is_flow_style()) {
                Some(keys) => {
                    let lines: String = keys.iter().map(|(key, value)| format!("{key}: {}\n", flow(value))).collect();
                    sequence.push(Document::from_str(&lines).ok()?.as_mapping()?);
                }
                None => sequence.push(parsed(&flow(&item))?),
            }
            data.as_array_mut()?.push(item);
            Some(())
        })
    }

    /// A list goes with its last item.
    pub fn remove(&mut self, path: &str, key: &str, place: usize) -> Result<()> {
        let list = format!("{path}/{key}");
        if self.list(&list).len() == 1 {
            return self.unset(path, key);
        }
        self.change(&list, |data, node| {
            node.as_sequence()?.remove(place)?;
            data.as_array_mut().filter(|items| place < items.len())?.remove(place);
            Some(())
        })
    }

    fn change(&mut self, path: &str, make: impl FnOnce(&mut Value, &YamlNode) -> Option<()>) -> Result<()> {
        let attempt = || {
            let file = YamlFile::from_str(&self.text).ok()?;
            let root = YamlNode::Mapping(file.document()?.as_mapping()?);
            let node = path.split('/').skip(1).try_fold(root, |node, step| match node.as_sequence() {
                Some(items) => items.get(step.parse().ok()?),
                None => node.as_mapping()?.get(step),
            })?;
            make(self.data.pointer_mut(path)?, &node)?;
            let mut text = file.to_string();
            text.extend((!text.ends_with('\n')).then_some('\n'));
            (read_yaml::<Value>(&text).ok()? == self.data).then_some(text)
        };
        let why = "this cannot be changed here without changing other parts of the file, which may share it by an anchor. \
            Edit the plan's file instead";
        self.text = attempt().ok_or_else(|| refusal(why))?;
        Ok(())
    }
}

fn parsed(yaml: &str) -> Option<YamlNode> {
    Document::from_str(&format!("value: {yaml}")).ok()?.as_mapping()?.get("value")
}

/// On one line, with quotes only where they are needed.
fn flow(value: &Value) -> String {
    let is_bare = |text: &str| {
        text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_./".contains(it))
            && read_yaml::<Value>(text).is_ok_and(|read| read == *value)
    };
    match value {
        Value::String(text) if is_bare(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(keys) => {
            format!(
                "{{{}}}",
                keys.iter().map(|(key, value)| format!("{key}: {}", flow(value))).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}
