//! A connection that points at this gateway. Its calls skip the network and pass the gate a second time: as
//! the agent whose token the connection holds, or with no token, as the first caller.

use std::sync::Weak;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use url::Url;

use super::running;
use crate::access::Claims;
use crate::catalog::Target;
use crate::database::rows::connection;
use crate::gate::{Call, Outcome, Permit, Place, Requester};
use crate::ids::{EnvironmentId, OrganizationId};
use crate::protocol::Revision;
use crate::secrets::digest;
use crate::upstream::{Answer, Failure, InProcess};
use crate::{Error, Gatehouse};

pub struct ThisGateway {
    house: Weak<Gatehouse>,
    home: (OrganizationId, EnvironmentId),
    /// From a URL of the form `/mcp/{organization}/{environment}`.
    addressed: Option<(OrganizationId, String)>,
    credential: Option<SecretString>,
}

impl ThisGateway {
    pub fn new(
        house: &Gatehouse,
        connection: &connection::Model,
        url: &Url,
        headers: &HeaderMap,
    ) -> Result<Self, String> {
        let mut path = url.path().strip_prefix("/mcp/").unwrap_or_default().split('/');
        let addressed = path.next().and_then(|id| id.parse().ok()).zip(path.next().map(String::from));
        let credential = headers
            .get(AUTHORIZATION)
            .or(headers.get("x-api-key"))
            .and_then(|value| value.to_str().ok()?.rsplit(' ').next())
            .map(SecretString::from);
        let home = (connection.organization_id, connection.environment_id);
        if credential.is_none()
            && addressed
                .as_ref()
                .is_some_and(|(organization, environment)| (*organization, environment.parse()) != (home.0, Ok(home.1)))
        {
            return Err("points at another environment of this gateway, and needs the token of an agent there".into());
        }
        Ok(Self { house: house.me.clone(), home, addressed, credential })
    }

    async fn own_requester(&self, house: &Gatehouse) -> Result<Option<Requester>, Failure> {
        let Some(credential) = &self.credential else { return Ok(None) };
        let (organization, environment) =
            self.addressed.as_ref().map(|(organization, environment)| (*organization, environment.as_str())).unzip();
        let caller = house.authenticate(credential.expose_secret(), Claims::default()).await.map_err(refused)?;
        let requester =
            house.requester(caller, Place { organization, environment, agent: None }).await.map_err(refused)?;
        Ok(Some(requester.nested()))
    }
}

#[async_trait::async_trait]
impl InProcess for ThisGateway {
    fn identity(&self) -> String {
        format!(
            "{:?} {:?} {:?}",
            self.home,
            self.addressed,
            self.credential.as_ref().map(|secret| digest(secret.expose_secret()))
        )
    }

    /// Never the tools of a connection like this one, so no list can come to hold itself.
    async fn list_tools(&self) -> Result<Vec<String>, Failure> {
        let house = running(&self.house)?;
        let tools = match self.own_requester(&house).await? {
            Some(requester) => house.visible_tools(&requester).await.map_err(refused)?,
            None => {
                let snapshot = house.fresh_snapshot(self.home.0).await.map_err(refused)?;
                let direct =
                    snapshot.catalog.tools_in(self.home.1).filter(|tool| tool.connection.target != Target::ThisGateway);
                direct
                    .filter(|tool| tool.upstream(snapshot.safeguards(self.home.1).screening.descriptions).is_ok())
                    .cloned()
                    .collect()
            }
        };
        Ok(tools.iter().map(|tool| tool.listing(Revision::MODERN).into()).collect())
    }

    async fn call_tool(&self, permit: &Permit<'_>) -> Result<Answer, Failure> {
        let house = running(&self.house)?;
        let requester = self.own_requester(&house).await?.unwrap_or_else(|| permit.requester().clone().nested());
        let call = Call {
            tool: permit.tool_name().into(),
            arguments: Some(permit.arguments().to_owned()),
            meta: permit.meta().map(ToOwned::to_owned),
            progress: permit.progress().map(|progress| progress.frames.clone()),
            ..Call::default()
        };
        let _cancel_if_dropped = call.cancel.clone().drop_guard();
        Ok(match house.call(requester, call).await.map_err(refused)?.outcome {
            Outcome::Result { json, .. } => Answer::Result(json),
            Outcome::Error(error) => Answer::Error(error),
            Outcome::Refused(refusal) => Answer::Result(
                json!({"content": [{"type": "text", "text": refusal.message}], "isError": true}).to_string(),
            ),
        })
    }
}

fn refused(error: Error) -> Failure {
    Failure::NotRun(format!("is this gateway, which said: {error}"))
}
