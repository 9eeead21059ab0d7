//! A signed statement of who decided what, which verifies offline.

use ed25519_dalek::{Signer, SigningKey};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ApprovalStatus;
use crate::ids::{ApprovalId, OrganizationId, RunId};
use crate::json;
use crate::secrets::is_signed;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub approval_id: ApprovalId,
    pub organization_id: OrganizationId,
    pub run_id: RunId,
    pub subject: String,
    pub tool: String,
    /// Of the exact text that is sent to the upstream.
    pub arguments_sha256: String,
    pub decision: ApprovalStatus,
    pub decided_by: String,
    pub decided_at: Time,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    pub statement: Statement,
    /// Ed25519, in hex: the key that also signs checkpoints.
    #[serde(with = "hex")]
    #[schema(value_type = String)]
    pub public_key: Vec<u8>,
    #[serde(with = "hex")]
    #[schema(value_type = String)]
    pub signature: Vec<u8>,
}

impl Receipt {
    pub(super) fn sign(statement: Statement, key: &SigningKey) -> Self {
        Self {
            signature: key.sign(statement.signed_text().as_bytes()).to_vec(),
            public_key: key.verifying_key().to_bytes().into(),
            statement,
        }
    }

    /// The key must be known apart from the receipt: a forger can put any key into one.
    pub fn is_signed_by(&self, public_key: &[u8]) -> bool {
        is_signed(public_key, &self.statement.signed_text(), &self.signature)
    }
}

impl Statement {
    fn signed_text(&self) -> String {
        format!("gatehouse receipt 1 {}", json::text(self))
    }
}
