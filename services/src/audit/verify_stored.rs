//! Verifies the chain in the database, which has more to check than an export: its head and its index.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::export::in_batches;
use super::postings::IndexCheck;
use super::{Checkpoint, FlawKind, Link, Trust, Verification, Verifier};
use crate::access::Caller;
use crate::database::Database;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::secrets::SigningKeys;
use crate::{Error, Gatehouse, Result};

/// One line of a verification that reports its progress. The last is the result.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerificationStep {
    Progress { done: u64, total: i64 },
    Result(Verification),
}

struct Walk {
    batches: BoxStream<'static, Result<Vec<Link>>>,
    verifier: Verifier,
    index: IndexCheck,
    head: audit_head::Model,
    database: Database,
    keys: Arc<SigningKeys>,
}

impl Gatehouse {
    /// Checks the stored chain against this installation's key, and against a checkpoint kept elsewhere.
    pub async fn verify_chain(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Verification> {
        let mut steps = std::pin::pin!(self.verify_chain_in_steps(caller, organization, checkpoint).await?);
        while let Some(step) = steps.try_next().await? {
            if let VerificationStep::Result(verification) = step {
                return Ok(verification);
            }
        }
        Err(Error::internal("a verification ended without its result"))
    }

    pub async fn verify_chain_in_steps(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        checkpoint: Option<Checkpoint>,
    ) -> Result<impl Stream<Item = Result<VerificationStep>> + use<>> {
        // Before the head is read, or the index could have grown beyond it.
        let index = IndexCheck::new(&self.database, organization).await?;
        let head = self.head_for(caller, organization).await?;
        let public_key = Some(self.keys.checkpoints.verifying_key().to_bytes().into());
        let verifier = Verifier::new(Trust { public_key, checkpoints: checkpoint.into_iter().collect() });
        let (database, keys) = (self.database.clone(), self.keys.clone());
        let batches = in_batches(database.clone(), &head, |mut batch| {
            batch.iter_mut().for_each(Link::check_ahead);
            Ok(batch)
        });
        let walk = Walk { batches: batches.boxed(), verifier, index, head, database, keys };
        Ok(stream::try_unfold(Some(walk), |walk| async {
            match walk {
                Some(walk) => walk.step().await.map(Some),
                None => Ok(None),
            }
        }))
    }
}

impl Walk {
    async fn step(mut self) -> Result<(VerificationStep, Option<Self>)> {
        let Some(batch) = self.batches.try_next().await? else {
            return Ok((VerificationStep::Result(self.conclude()), None));
        };
        let check = move || {
            for link in batch {
                if let Link::Entry(entry) = &link {
                    self.index.take(entry);
                }
                self.verifier.take(link);
            }
            self
        };
        let mut walk = tokio::task::spawn_blocking(check).await.map_err(Error::internal)?;
        for first in walk.index.forged_blocks(&walk.database).await? {
            walk.note_forged_index(first);
        }
        Ok((VerificationStep::Progress { done: walk.verifier.entries(), total: walk.head.sequence }, Some(walk)))
    }

    fn note_forged_index(&mut self, first: i64) {
        let message = format!(
            "the index does not match the entries from {} on, so filters may hide some; empty the table \
             audit_postings, and it is built anew",
            first.max(1)
        );
        self.verifier.flaw(first, FlawKind::IndexMismatch, message);
    }

    fn conclude(mut self) -> Verification {
        let end = self.head.sequence;
        if !self.head.is_sealed(&self.keys) {
            let message = "the chain's head was changed: the chain was rebuilt or cut off".into();
            self.verifier.flaw(end, FlawKind::Tampering, message);
        } else if !self.verifier.ends_at(end, &self.head.hash) {
            let message =
                format!("the chain does not end as Gatehouse left it at entry {end}: it was cut off or rebuilt");
            self.verifier.flaw(end, FlawKind::CutOff, message);
        }
        self.index.claimed_beyond(end).into_iter().for_each(|first| self.note_forged_index(first));
        self.verifier.finish()
    }
}
