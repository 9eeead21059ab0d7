//! Writes and reads the addresses of pages.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Redirect;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::{PageError, Result};

/// An address on this site.
#[derive(Clone, Debug)]
pub struct Href(String);

impl Href {
    pub fn to(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    /// An address from outside, if a browser would stay on this site when sent to it.
    pub fn local(address: &str) -> Option<Self> {
        let base = Url::parse("http://gatehouse.invalid").ok()?;
        let url = base.join(address).ok().filter(|url| address.starts_with('/') && url.origin() == base.origin())?;
        // `/.//host` comes out as `//host`.
        (!url.path().starts_with("//")).then(|| Self(url[Position::BeforePath..].into()))
    }

    pub fn with(self, name: &str, value: impl Serialize) -> Self {
        self.with_all([(name, value)])
    }

    pub fn maybe(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Adds each field of a struct that is not `None`.
    pub fn with_all(mut self, fields: impl Serialize) -> Self {
        let query = serde_urlencoded::to_string(fields).unwrap_or_default();
        if !query.is_empty() {
            self.0.extend([if self.0.contains('?') { "&" } else { "?" }, &query]);
        }
        self
    }

    /// Ends the address with the id of an element to scroll to.
    pub fn at(self, id: impl std::fmt::Display) -> String {
        format!("{}#{id}", self.0)
    }
}

impl From<Href> for String {
    fn from(href: Href) -> Self {
        href.0
    }
}

impl From<Href> for Redirect {
    fn from(href: Href) -> Self {
        Self::to(&href.0)
    }
}

/// The query string. Unlike Axum's `Query`, it refuses with a page.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        serde_urlencoded::from_str(parts.uri.query().unwrap_or_default())
            .map(Self)
            .map_err(|cause| PageError::new(StatusCode::BAD_REQUEST, format!("this address is malformed: {cause}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_return_address_stays_on_this_site() {
        let local = |address| Href::local(address).map(String::from);
        assert_eq!(local("/account?org=a%20b").as_deref(), Some("/account?org=a%20b"));
        assert_eq!(local("/é\r\n").as_deref(), Some("/%C3%A9"));
        for foreign in ["", "x", "https://a.example", "//a.example", "/\\a.example", "/\t/a.example", "/.//a.example"] {
            assert_eq!(local(foreign), None, "{foreign}");
        }
    }
}
