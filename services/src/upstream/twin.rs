//! The same server under another credential, with a link and a session of its own.

use std::sync::Arc;

use super::{Endpoint, HttpEndpoint, Listings, ToolStore, Upstream};
use crate::catalog::Synced;
use crate::oauth::Credential;
use crate::{Gatehouse, Result};

impl Upstream {
    pub fn credential(&self) -> Option<&Arc<Credential>> {
        if let Endpoint::Http(endpoint) = &self.endpoint { endpoint.credential.as_ref() } else { None }
    }

    /// `None` for a server that is not reached by HTTP. It runs until it is retired.
    pub fn start_twin(&self, credential: Arc<Credential>, house: &Gatehouse) -> Option<Arc<Self>> {
        let Endpoint::Http(endpoint) = &self.endpoint else { return None };
        let endpoint = Endpoint::Http(HttpEndpoint { credential: Some(credential), ..endpoint.clone() });
        let twin = Arc::new(Self::new(endpoint, self.timeout, None, &house.stopping));
        house.background.spawn(twin.clone().supervise(Unlisted, house.background.clone()));
        Some(twin)
    }
}

/// What a server offers one person is no part of the catalog.
struct Unlisted;

impl ToolStore for Unlisted {
    async fn store(&self, _: Listings) -> Result<Synced> {
        Ok(Synced::default())
    }
}
