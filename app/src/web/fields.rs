//! The fields of a form or of a query string, read one at a time so that an error names its field.

use std::str::FromStr;

use gatehouse_services::{Error, Result};
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::value::RawValue;

#[derive(Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Exactly as it was typed, or empty.
    pub fn raw(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> String {
        self.raw(name).trim().into()
    }

    /// `None` if it is blank.
    pub fn given(&self, name: &str) -> Option<String> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    /// A text area's content. Browsers send its line ends as CRLF.
    pub fn document(&self, name: &str) -> String {
        self.raw(name).replace("\r\n", "\n")
    }

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    pub fn split(&self, name: &str, separator: char) -> Vec<String> {
        self.raw(name).split(separator).map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect()
    }

    /// One `NAME` and `VALUE` a line. The error quotes no line, since it may be a secret.
    pub fn pairs<C: FromIterator<(String, String)>>(&self, name: &str, separator: char) -> Result<C> {
        let pair = |(index, line): (usize, String)| {
            let lacking = || Error::invalid(name, format!("entry {} has no \"{separator}\" after its name", index + 1));
            let (key, value) = line.split_once(separator).ok_or_else(lacking)?;
            Ok((key.trim().into(), value.trim().into()))
        };
        self.split(name, '\n').into_iter().enumerate().map(pair).collect()
    }

    /// `expected` completes "this must be ...".
    pub fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let parse = |text: String| text.parse().map_err(|_| Error::invalid(name, format!("this must be {expected}")));
        self.given(name).map(parse).transpose()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parsed(name, "a whole number")
    }

    pub fn id<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parsed(name, "an id")
    }

    pub fn dollars<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        self.parsed(name, "an amount of dollars, such as 12.50")
    }

    /// The chosen variants of an enum, by the names that [`word`] gives them.
    pub fn choices<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let variant = |text: &str| {
            let text: StrDeserializer<serde::de::value::Error> = text.into_deserializer();
            T::deserialize(text).map_err(|_| Error::invalid(name, "this is none of the choices"))
        };
        self.all(name).filter(|text| !text.is_empty()).map(variant).collect()
    }

    pub fn choice<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.choices(name)?.into_iter().next())
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|cause| Error::invalid(name, format!("this is not JSON: {cause}")))
        };
        self.given(name).map(parse).transpose()
    }

    /// A call's arguments, with every key and digit as it was typed.
    pub fn arguments(&self) -> Result<Option<Box<RawValue>>> {
        self.json("arguments")
    }
}

/// The name of an enum's variant, as the API spells it.
pub fn word(variant: impl serde::Serialize) -> String {
    serde_json::to_value(variant).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}
