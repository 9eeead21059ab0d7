//! Deserializers for the short forms that people write: a key with nothing after it, or one item for a list.

use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use serde::de::value::{SeqAccessDeserializer, StrDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Objects by name, where a name with nothing after it has all the defaults.
pub fn named<'de, D, T>(deserializer: D) -> Result<IndexMap<String, T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    let entries: IndexMap<String, Option<T>> = deserializer.deserialize_any(Entries::new(|_| Ok(())))?;
    Ok(entries.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect())
}

/// Like [`named`], where the presence of the key has a meaning of its own.
pub fn present_named<'de, D, T>(deserializer: D) -> Result<Option<IndexMap<String, T>>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    named(deserializer).map(Some)
}

/// Texts by name, which may be secrets.
pub fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, String>, D::Error> {
    // YAML reads `{KEY=value}` as one key, and a later error would quote it.
    deserializer.deserialize_any(Entries::new(|name| {
        if name.is_empty() || name.contains(['=', ':', ' ']) {
            return Err("write each entry as `NAME: value`, with a space after the colon");
        }
        Ok(())
    }))
}

pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deserializer.deserialize_any(OneOrMany(PhantomData))
}

/// Like [`list`]. A null is an empty list and not `None`, which would widen a policy to every agent.
pub fn present_list<'de, D, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    list(deserializer).map(Some)
}

type NameCheck = fn(&str) -> Result<(), &'static str>;

struct Entries<T> {
    check_name: NameCheck,
    value: PhantomData<T>,
}

impl<T> Entries<T> {
    fn new(check_name: NameCheck) -> Self {
        Self { check_name, value: PhantomData }
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
    type Value = IndexMap<String, T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("entries of the form `name: value`")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(IndexMap::new())
    }

    /// The default would quote the text.
    fn visit_str<E: Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::invalid_type(serde::de::Unexpected::Other("text"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some(name) = map.next_key::<String>()? {
            (self.check_name)(&name).map_err(A::Error::custom)?;
            // JSON parsers let a repeated key through, and to YAML `1` and `"1"` are two keys.
            if entries.contains_key(&name) {
                return Err(A::Error::custom(format_args!("`{name}` appears twice")));
            }
            entries.insert(name, map.next_value()?);
        }
        Ok(entries)
    }
}

struct OneOrMany<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
    type Value = Vec<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list, such as [a, b]")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        // Taken as one pattern, `deny: a, b` would deny nothing.
        if text.contains(|character: char| character == ',' || character.is_whitespace()) {
            return Err(E::custom("this could be one item or several; write a list, such as [a, b]"));
        }
        T::deserialize(StrDeserializer::new(text)).map(|item| vec![item])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}
