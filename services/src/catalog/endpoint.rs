//! Turns a stored connection and its secrets into something that can be contacted.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use http::header::{AUTHORIZATION, USER_AGENT, VIA};
use http::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use url::{Origin, Url};

use super::live::Secrets;
use crate::builtin::{SYSTEM_URL, SystemServer, ThisGateway};
use crate::database::rows::{connection, organization};
use crate::files::ConnectionSpec;
use crate::oauth::{Keyring, check_auth};
use crate::upstream::{Egress, Endpoint, HttpEndpoint, Launch, Local};
use crate::{Error, Gatehouse, Result};

pub const DEFAULT_TIMEOUT_SECONDS: u32 = 30;
const MAX_TIMEOUT_SECONDS: u32 = 24 * 3600;
/// The transport sets these, and another value would break a request or send its secrets elsewhere.
const RESERVED_HEADERS: [&str; 6] = ["host", "content-length", "transfer-encoding", "connection", "upgrade", "via"];

/// What a connection's secrets are sent to.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Command,
    System,
    ThisGateway,
    Server(Origin),
    /// The URL holds a secret that is not set.
    Unknown,
}

impl Target {
    pub fn of(house: &Gatehouse, spec: &ConnectionSpec, secrets: &Secrets) -> Self {
        if spec.command.is_some() {
            return Self::Command;
        }
        let url = fill(&ConnectionSpec { url: spec.url.clone(), ..ConnectionSpec::default() }, secrets)
            .ok()
            .and_then(|filled| filled.url);
        match url.as_deref().map(|url| (url, Url::parse(url))) {
            Some((SYSTEM_URL, _)) => Self::System,
            Some((_, Ok(url))) if house.settings.is_own(&url) => Self::ThisGateway,
            Some((_, Ok(url))) => Self::Server(url.origin()),
            _ => Self::Unknown,
        }
    }
}

/// Refuses a connection that could never work. What depends on a secret that is not set is checked once it is.
pub fn check(spec: &ConnectionSpec, secrets: &Secrets, target: &Target) -> Result<()> {
    match (&spec.auth, target) {
        (None, _) => {}
        (Some(auth), Target::Server(_) | Target::Unknown) => check_auth(auth)?,
        _ => return Err(Error::invalid("auth", "belongs to the URL of another server")),
    }
    let strays = match (&spec.command, &spec.url) {
        (Some(command), None) if command.trim().is_empty() => {
            return Err(Error::invalid("command", "is blank; name the program to start, such as npx"));
        }
        (Some(_), None) => {
            vec![("headers", spec.headers.is_empty()), ("egress_allowlist", spec.egress_allowlist.is_empty())]
        }
        (None, Some(_)) => {
            vec![("args", spec.args.is_empty()), ("env", spec.env.is_empty()), ("cwd", spec.cwd.is_none())]
        }
        _ => return Err(Error::invalid("url", "a connection has either a command or a URL")),
    };
    if let Some((field, _)) = strays.into_iter().find(|(_, is_absent)| !is_absent) {
        return Err(Error::invalid(
            field,
            if spec.url.is_some() { "belongs to a command, not a URL" } else { "belongs to a URL, not a command" },
        ));
    }
    if spec.timeout_seconds.is_some_and(|seconds| !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds)) {
        return Err(Error::invalid("timeout_seconds", format!("must be from 1 to {MAX_TIMEOUT_SECONDS}")));
    }
    if let Some(name) = spec.env.keys().find(|name| name.is_empty() || name.contains(['=', ':', ' ', '\0'])) {
        return Err(Error::invalid(format!("env.{name}"), "is not the name of a variable"));
    }
    if let Some(name) = spec.headers.keys().find(|name| name.parse::<HeaderName>().is_err()) {
        return Err(Error::invalid(format!("headers.{name}"), "is not the name of a header"));
    }
    for entry in &spec.egress_allowlist {
        Egress::check_allowlist_entry(entry).map_err(|cause| Error::invalid("egress_allowlist", cause))?;
    }
    match fill(spec, secrets) {
        Ok(filled) if filled.url.as_deref().is_some_and(|url| url != SYSTEM_URL) => address(&filled).map(drop),
        _ => Ok(()),
    }
}

/// The error completes "the NAME server ...".
pub fn build(
    house: &Gatehouse,
    organization: &organization::Model,
    row: &connection::Model,
    secrets: &Secrets,
    keyring: &Keyring,
) -> Result<(Endpoint, Duration), String> {
    if row.spec.enabled == Some(false) {
        return Err("is disabled".into());
    }
    let spec = fill(&row.spec, secrets).map_err(|missing| {
        format!(
            "needs the secret {}; `gatehouse secret set {} NAME` stores one",
            missing.join(" and the secret "),
            row.name
        )
    })?;
    let timeout = Duration::from_secs(spec.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into());
    let endpoint = match Target::of(house, &row.spec, secrets) {
        // `store` refuses any other, and this holds even for a row that did not come through it.
        Target::Command if !row.defined_by_superuser => return Err("was not defined by the superuser".into()),
        Target::Command => {
            let ConnectionSpec { command, args, env, cwd, .. } = spec;
            Endpoint::Stdio(Launch { command: command.unwrap_or_default(), args, env: env.into_iter().collect(), cwd })
        }
        Target::System => Endpoint::Local(Local(Arc::new(SystemServer { house: house.me.clone() }))),
        target => {
            let (url, mut headers) = address(&spec).map_err(|error| format!("is set up wrongly: {error}"))?;
            if target == Target::ThisGateway {
                Endpoint::Local(Local(Arc::new(ThisGateway::new(house, row, &url, &headers)?)))
            } else {
                headers.insert(VIA, house.via.clone());
                headers
                    .entry(USER_AGENT)
                    .or_insert(HeaderValue::from_static(concat!("gatehouse/", env!("CARGO_PKG_VERSION"))));
                let opened = organization.private_networks.0.clone();
                let egress = Egress { is_trusted: row.defined_by_superuser, opened, allowlist: spec.egress_allowlist };
                let credential = spec.auth.map(|auth| keyring.credential(house, row, auth, &url, &egress));
                Endpoint::Http(HttpEndpoint { url, headers, egress, credential })
            }
        }
    };
    Ok((endpoint, timeout))
}

fn fill(spec: &ConnectionSpec, secrets: &Secrets) -> Result<ConnectionSpec, Vec<String>> {
    spec.fill(&|name| secrets.get(name).map(ExposeSecret::expose_secret))
}

/// No error quotes a value, which may be a secret.
fn address(filled: &ConnectionSpec) -> Result<(Url, HeaderMap)> {
    let mut url = Url::parse(filled.url.as_deref().unwrap_or_default())
        .map_err(|cause| Error::invalid("url", format!("is not a URL: {cause}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(Error::invalid("url", format!("must begin with http:// or https://, or be {SYSTEM_URL}")));
    }
    let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        format!("Basic {}", BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&login).collect::<Vec<_>>()))
    });
    _ = (url.set_username(""), url.set_password(None));
    let given = filled.headers.iter().map(|(name, value)| (name.as_str(), value));
    let mut headers = HeaderMap::new();
    for (name, value) in login.iter().map(|login| (AUTHORIZATION.as_str(), login)).chain(given) {
        let fault = |message| Error::invalid(format!("headers.{name}"), message);
        let name: HeaderName = name.parse().map_err(|_| fault("is not the name of a header"))?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(fault("is set by Gatehouse"));
        }
        let mut value: HeaderValue =
            value.trim().parse().map_err(|_| fault("holds a line break or another character that a header cannot"))?;
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(|_| fault("is one header too many"))?;
    }
    Ok((url, headers))
}
