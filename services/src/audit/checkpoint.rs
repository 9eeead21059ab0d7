//! A signed statement of where a chain stood.

use ed25519_dalek::{Signer, SigningKey};
use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize, Deserialize, utoipa::ToSchema)]
#[sea_orm(table_name = "audit_checkpoints")]
#[serde(deny_unknown_fields)]
#[schema(as = Checkpoint)]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub organization_id: OrganizationId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub sequence: i64,
    #[serde(with = "hex")]
    #[schema(value_type = String)]
    pub hash: Vec<u8>,
    pub time: Time,
    /// Ed25519, in hex.
    #[serde(with = "hex")]
    #[schema(value_type = String)]
    pub public_key: Vec<u8>,
    #[serde(with = "hex")]
    #[schema(value_type = String)]
    pub signature: Vec<u8>,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}

impl Model {
    pub(super) fn sign(head: audit_head::Model, key: &SigningKey) -> Self {
        let unsigned = Self {
            organization_id: head.organization_id,
            sequence: head.sequence,
            hash: head.hash,
            time: Time::now(),
            public_key: key.verifying_key().to_bytes().into(),
            signature: Vec::new(),
        };
        Self { signature: key.sign(unsigned.statement().as_bytes()).to_vec(), ..unsigned }
    }

    pub(super) fn has_valid_signature(&self) -> bool {
        crate::secrets::is_signed(&self.public_key, &self.statement(), &self.signature)
    }

    fn statement(&self) -> String {
        format!(
            "gatehouse checkpoint 1 {} {} {} {}",
            self.organization_id,
            self.sequence,
            hex::encode(&self.hash),
            self.time.0
        )
    }
}
