//! One entry: a permanent header, which the chain hashes, and a payload that the header holds by digest.

use std::sync::Arc;

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Payload;
use crate::ids::{EnvironmentId, OrganizationId, RunId};
use crate::policy::Effect;
use crate::secrets::digest;
use crate::time::Time;

const FORMAT_VERSION: i32 = 1;
const MAX_FIELD_CHARS: usize = 512;

/// A row of the table and a line of an export.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize, Deserialize)]
#[sea_orm(table_name = "audit_entries")]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub version: i32,
    #[sea_orm(primary_key, auto_increment = false)]
    pub organization_id: OrganizationId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub sequence: i64,
    pub environment_id: Option<EnvironmentId>,
    pub time: Time,
    /// The id behind `subject`, which outlasts a change of name.
    pub caller_id: Option<Uuid>,
    pub subject: String,
    pub actor: String,
    pub action: String,
    pub target: String,
    pub decision: Option<String>,
    pub rule: Option<String>,
    pub run_id: Option<RunId>,
    /// The run of a plan, or of the agent, that this is part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_run_id: Option<RunId>,
    /// What the payload says that the call cost, for the roll-ups.
    #[sea_orm(ignore)]
    #[serde(skip)]
    pub spend: Option<Box<crate::costs::Spend>>,
    /// Another replica has recorded this call's outcome as unknown, and the roll-ups have it at this time and price.
    #[sea_orm(ignore)]
    #[serde(skip)]
    pub already_charged: Option<(Time, crate::costs::Money)>,
    /// The process that owes this call an outcome. Bookkeeping, and no part of the record.
    #[serde(skip)]
    pub instance_id: Option<i64>,
    #[serde(with = "const_hex::serde::no_prefix")]
    pub payload_digest: Vec<u8>,
    #[serde(with = "const_hex::serde::no_prefix")]
    pub hash: Vec<u8>,
    #[serde(with = "stored_bytes")]
    pub payload: Option<String>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

/// Who an entry is about (`subject`), and who made it happen (`actor`).
#[derive(Clone, Debug)]
pub struct Party {
    pub id: Option<Uuid>,
    pub subject: Arc<str>,
    pub actor: Arc<str>,
}

impl Party {
    pub fn new(id: Option<Uuid>, name: Arc<str>) -> Self {
        Self { id, subject: name.clone(), actor: name }
    }

    pub fn system() -> Self {
        Self::new(None, "system".into())
    }
}

impl Model {
    /// An entry that has no place in a chain yet.
    pub(crate) fn draft(
        organization_id: OrganizationId,
        party: &Party,
        action: &str,
        target: &str,
        payload: Payload,
    ) -> Self {
        Self {
            version: FORMAT_VERSION,
            organization_id,
            sequence: 0,
            environment_id: None,
            time: Time::default(),
            caller_id: party.id,
            subject: party.subject.as_ref().into(),
            actor: storable(&party.actor),
            action: action.into(),
            target: storable(target),
            decision: None,
            rule: None,
            run_id: None,
            parent_run_id: None,
            spend: None,
            already_charged: None,
            instance_id: None,
            payload_digest: Vec::new(),
            hash: Vec::new(),
            payload: None,
        }
        .with_payload(payload)
    }

    pub(crate) fn decided(self, decision: Effect, rule: Option<&str>) -> Self {
        Self { decision: Some(decision.to_string()), rule: rule.map(storable), ..self }
    }

    /// What the later entries of its run repeat: who, where and which tool.
    pub(crate) fn header(&self) -> Self {
        let (subject, actor, target) = (self.subject.clone(), self.actor.clone(), self.target.clone());
        let (action, payload_digest, hash) = Default::default();
        Self {
            subject,
            actor,
            target,
            action,
            payload_digest,
            hash,
            decision: None,
            rule: None,
            instance_id: None,
            spend: None,
            payload: None,
            ..*self
        }
    }

    /// Makes a `header` the next entry of its run.
    pub(crate) fn followed_by(self, action: &str, payload: Payload) -> Self {
        Self { action: action.into(), ..self.with_payload(payload) }
    }

    /// Makes it stand for this many alike.
    pub(crate) fn counted(mut self, count: u64) -> Self {
        let payload = self.payload.take().map_or_else(Payload::new, Payload::reopen);
        self.with_payload(payload.with("count", &count))
    }

    fn with_payload(self, payload: Payload) -> Self {
        let payload = payload.finish();
        Self { payload_digest: digest(&payload), payload: Some(payload), ..self }
    }

    /// SHA-256 of the previous hash and each stored header field. `docs/audit.md` specifies it.
    pub(super) fn hash_after(&self, previous: &[u8]) -> Vec<u8> {
        let fields: [Option<&[u8]>; 14] = [
            Some(previous),
            Some(&self.version.to_be_bytes()),
            Some(self.organization_id.0.as_bytes()),
            Some(&self.sequence.to_be_bytes()),
            self.environment_id.as_ref().map(|id| id.0.as_ref()),
            Some(&self.time.0.to_be_bytes()),
            self.caller_id.as_ref().map(AsRef::as_ref),
            Some(self.subject.as_bytes()),
            Some(self.actor.as_bytes()),
            Some(self.action.as_bytes()),
            Some(self.target.as_bytes()),
            self.decision.as_deref().map(str::as_bytes),
            self.rule.as_deref().map(str::as_bytes),
            self.run_id.as_ref().map(|id| id.0.as_ref()),
        ];
        let mut hasher = Sha256::new();
        for field in fields
            .into_iter()
            .chain([Some(self.payload_digest.as_slice())])
            .chain(self.parent_run_id.as_ref().map(|id| Some(id.0.as_ref())))
        {
            hasher.update(field.map_or(u32::MAX, |bytes| bytes.len() as u32).to_be_bytes());
            hasher.update(field.unwrap_or_default());
        }
        hasher.finalize().to_vec()
    }
}

/// A caller chooses some of a header's text. PostgreSQL would refuse a NUL, and with it the whole group.
fn storable(text: &str) -> String {
    if text.len() <= MAX_FIELD_CHARS && !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().take(MAX_FIELD_CHARS).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The payload stands in an export as the very bytes that were hashed.
mod stored_bytes {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_json::value::RawValue;

    pub fn serialize<S: Serializer>(payload: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
        let intact = payload.as_deref().filter(|text| !text.contains('\n') && text.trim() == *text);
        match intact.and_then(|text| serde_json::from_str::<&RawValue>(text).ok()) {
            Some(json) => json.serialize(serializer),
            // A damaged payload goes out as a string, which will not match its digest.
            None => payload.serialize(serializer),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
        Ok(Option::<Box<RawValue>>::deserialize(deserializer)?.map(|json| Box::<str>::from(json).into()))
    }
}
