//! Reads and writes `gatehouse.yaml`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_saphyr::NonFiniteFloatPolicy;

use super::variables::{self, Gap, Variables};
use super::{Document, FileError, locate, template, yaml_errors};
use crate::Error;

/// Parses the file, and then expands `${VARIABLES}` in its connections, providers and webhook.
pub fn read_configuration(text: &str, variables: Variables) -> Result<Document, FileError> {
    let mut document: Document = read_yaml(text)?;
    let mut gaps = Vec::new();
    for (name, connection) in &mut document.connections {
        gaps.extend(
            variables::expand(connection, variables)
                .into_iter()
                .map(|(place, gap)| (format!("connections.{name}.{place}"), gap)),
        );
    }
    let mut plain = Vec::new();
    if let Some(webhook) = &mut document.webhook {
        plain.extend([
            ("webhook.url".into(), Some(&mut webhook.url)),
            ("webhook.secret".into(), webhook.secret.as_mut()),
        ]);
    }
    for (name, provider) in &mut document.providers {
        plain.extend([
            (format!("providers.{name}.url"), provider.url.as_mut()),
            (format!("providers.{name}.key"), provider.key.as_mut()),
        ]);
    }
    for (key, value) in
        plain.into_iter().filter_map(|(key, value)| Some((key, value.filter(|value| *value != super::STORED_SECRET)?)))
    {
        match variables::expand_secret(value, variables) {
            Ok(expanded) => *value = expanded,
            Err(gap) => gaps.push((key, gap)),
        }
    }
    for (key, gap) in gaps {
        let message = match gap {
            Gap::Input(_) => continue,
            Gap::Unset(variable) => {
                format!("the variable {variable} is not set; set it, or write ${{{variable}:-default}}")
            }
            Gap::Malformed => "expected ${NAME}, ${NAME:-default} or ${secret:NAME}; write $${ for a literal ${".into(),
            Gap::SecretWithinSecret => "a secret cannot refer to another secret".into(),
        };
        return Err(FileError { line: locate(text, &key), key, message });
    }
    Ok(document)
}

pub fn write_configuration(document: &Document) -> crate::Result<String> {
    let mut document = document.clone();
    for value in document.connections.values_mut().flat_map(|connection| connection.secrets.values_mut()) {
        *value = template::escape(value);
    }
    write_yaml(&document)
}

pub fn write_yaml(value: &impl Serialize) -> crate::Result<String> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).map_err(Error::internal)
}

/// Expands no variable.
pub fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T, FileError> {
    let options = serde_saphyr::options! {
        // In a rule, `enum: [NO, 007]` means the texts that were written.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        coerce_quoted_scalars: true,
        non_finite_float_policy: NonFiniteFloatPolicy::RejectAlways,
        // Otherwise the password `!abc def` would be read as `def`.
        reject_unsupported_tags: true,
        // A snippet would quote secrets.
        with_snippet: false,
    };
    let mut track = serde_path_to_error::Track::new();
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        Option::<T>::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    })
    .map_err(|error| yaml_errors::explain(&error, &track.path(), text))?
    // Taken as an empty configuration, a truncated file would make `--prune` delete everything.
    .ok_or_else(|| FileError::of_whole_file("the file is empty"))
}
