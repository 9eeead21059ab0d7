//! Signs checkpoints: for each minute of activity, at shutdown, and on request.

use sea_orm::sea_query::OnConflict;
use sea_orm::{EntityTrait, IntoActiveModel};

use super::{Checkpoint, checkpoint};
use crate::access::{Caller, Right};
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::{Error, Gatehouse, Result};

impl Gatehouse {
    /// A checkpoint of the chain as it stands now, to keep somewhere else.
    pub async fn checkpoint(&self, caller: &Caller, organization: OrganizationId) -> Result<Checkpoint> {
        self.sign_head(self.head_for(caller, organization).await?).await
    }

    pub(crate) async fn checkpoint_active_chains(&self) -> Result<()> {
        let mut signed_through = self.signed_through.lock().await;
        let mut checkpoints = Vec::new();
        for head in audit_head::Entity::find().all(&self.database.reader).await? {
            if head.is_sealed(&self.keys) && signed_through.get(&head.organization_id) != Some(&head.sequence) {
                checkpoints.push(self.sign_head(head).await?);
            }
        }
        if checkpoints.is_empty() || self.deposit(&checkpoints).await {
            signed_through.extend(checkpoints.iter().map(|signed| (signed.organization_id, signed.sequence)));
        }
        Ok(())
    }

    /// The head, once all that is queued has been written.
    pub(crate) async fn head_for(&self, caller: &Caller, organization: OrganizationId) -> Result<audit_head::Model> {
        // The superuser may also read the chain of an organization that has been deleted.
        if !caller.is_superuser() || self.snapshots.get(organization).is_some() {
            self.authorize(caller, organization, Right::ReadAudit).await?;
        }
        self.audit.catch_up().await;
        let head = audit_head::Entity::find_by_id(organization).one(&self.database.reader).await?;
        head.ok_or_else(|| Error::not_found("organization", organization))
    }

    async fn sign_head(&self, head: audit_head::Model) -> Result<Checkpoint> {
        if !head.is_sealed(&self.keys) {
            return Err(Error::Conflict(
                "the chain was changed outside Gatehouse; run `gatehouse audit verify`".into(),
            ));
        }
        let existing =
            checkpoint::Entity::find_by_id((head.organization_id, head.sequence)).one(&self.database.reader).await?;
        let checkpoint = Checkpoint::sign(head, &self.keys.checkpoints);
        if existing.is_none() {
            checkpoint::Entity::insert(checkpoint.clone().into_active_model())
                .on_conflict(OnConflict::new().do_nothing().to_owned())
                .exec_without_returning(&self.database.writer)
                .await?;
        }
        Ok(checkpoint)
    }
}
