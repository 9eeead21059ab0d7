//! What would stop an agent's call whatever the rules say, in a snapshot that need not be committed.

use super::judge::Judge;
use super::{RefusalCode, Requester};
use crate::Gatehouse;
use crate::access::{Caller, LiveAgent, Right};
use crate::catalog::LiveTool;
use crate::snapshot::Snapshot;

impl Gatehouse {
    pub(crate) fn obstacle(
        &self,
        caller: &Caller,
        snapshot: &Snapshot,
        agent: &LiveAgent,
        tool: &LiveTool,
    ) -> Option<String> {
        let requester = &Requester {
            caller: caller.clone(),
            organization: snapshot.id(),
            environment: agent.row.environment_id,
            acting_as: Some(agent.row.id),
            right: Right::Explain,
            is_nested: false,
            parent_run: None,
        };
        let who = &match requester.in_snapshot(snapshot) {
            Ok(who) => who,
            Err(error) => return Some(error.to_string()),
        };
        let refusal = Judge { house: self, snapshot, requester, who }.listing(tool).err()?;
        (refusal.code != RefusalCode::PolicyDenied).then(|| snapshot.catalog.redactor.text(&refusal.message).into())
    }
}
