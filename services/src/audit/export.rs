//! Reads a whole chain in order, to export it or to verify it.

use futures_util::{Stream, TryStreamExt, stream};
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect};

use super::verify::CheckpointLine;
use super::{Checkpoint, Entry, FlawKind, Trust, Verification, Verifier, checkpoint, entry};
use crate::access::Caller;
use crate::database::Database;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::{Error, Gatehouse, Result};

const ENTRIES_PER_READ: u64 = 1000;

#[expect(clippy::large_enum_variant, reason = "nearly every link is an entry")]
enum Link {
    Entry(Entry),
    Checkpoint(Checkpoint),
}

impl Gatehouse {
    /// The number of entries, and the chain as lines of JSON with each checkpoint after the entry that it signs.
    pub async fn export_chain(
        &self,
        caller: &Caller,
        organization: OrganizationId,
    ) -> Result<(i64, impl Stream<Item = Result<Vec<u8>>> + use<>)> {
        // Signed first, so that the export has no unsigned tail. A tampered chain must still come out.
        if let Err(error @ (Error::Database(_) | Error::Internal(_))) = self.checkpoint(caller, organization).await {
            error.log_cause();
        }
        let head = self.head_for(caller, organization).await?;
        Ok((
            head.sequence,
            links(self.database.clone(), &head).and_then(async |links| lines(links).map_err(Error::internal)),
        ))
    }

    /// Checks the stored chain against this installation's key, and against a checkpoint kept elsewhere.
    pub async fn verify_chain(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Verification> {
        let head = self.head_for(caller, organization).await?;
        let public_key = Some(self.keys.checkpoints.verifying_key().to_bytes().into());
        let mut verifier = Verifier::new(Trust { public_key, checkpoints: checkpoint.into_iter().collect() });
        let mut batches = std::pin::pin!(links(self.database.clone(), &head));
        while let Some(batch) = batches.try_next().await? {
            for link in batch {
                match link {
                    Link::Entry(entry) => verifier.entry(entry),
                    Link::Checkpoint(checkpoint) => verifier.checkpoint(&checkpoint),
                }
            }
        }
        if !head.is_sealed(&self.keys) {
            verifier.flaw(
                head.sequence,
                FlawKind::Tampering,
                "the chain's head was changed: the chain was rebuilt or cut off".into(),
            );
        } else if !verifier.ends_at(head.sequence, &head.hash) {
            let message = format!(
                "the chain does not end as Gatehouse left it at entry {}: it was cut off or rebuilt",
                head.sequence
            );
            verifier.flaw(head.sequence, FlawKind::CutOff, message);
        }
        Ok(verifier.finish())
    }
}

/// Batches of the chain up to `head`. Calls go on meanwhile, so no transaction is held.
fn links(database: Database, head: &audit_head::Model) -> impl Stream<Item = Result<Vec<Link>>> + use<> {
    let (organization, end) = (head.organization_id, head.sequence);
    stream::try_unfold(Some(i64::MIN), move |after| {
        let database = database.clone();
        async move {
            let Some(after) = after else { return Ok(None) };
            let entries = entry::Entity::find()
                .filter(entry::Column::OrganizationId.eq(organization))
                .filter(entry::Column::Sequence.between(after + 1, end))
                .order_by_asc(entry::Column::Sequence)
                .limit(ENTRIES_PER_READ)
                .all(&database.reader)
                .await?;
            let last = entries.last().map(|entry| entry.sequence);
            let through = match last {
                Some(last) => last,
                None => return Ok(Some((leftovers(&database, organization, after, end).await?, None))),
            };
            let mut checkpoints =
                checkpoints(&database, organization, after + 1, through).await?.into_iter().peekable();
            let mut links = Vec::with_capacity(entries.len());
            for entry in entries {
                let sequence = entry.sequence;
                links.push(Link::Entry(entry));
                links.extend(
                    std::iter::from_fn(|| checkpoints.next_if(|next| next.sequence <= sequence)).map(Link::Checkpoint),
                );
            }
            Ok(Some((links, last)))
        }
    })
}

/// What an untouched chain never has: checkpoints without their entry, and entries that the head does not cover.
async fn leftovers(database: &Database, organization: OrganizationId, last_entry: i64, end: i64) -> Result<Vec<Link>> {
    let transaction = database.begin_read().await?;
    let head = audit_head::Entity::find_by_id(organization).one(&transaction).await?.map_or(end, |head| head.sequence);
    let beyond = entry::Entity::find()
        .filter(entry::Column::OrganizationId.eq(organization))
        .filter(entry::Column::Sequence.gt(head));
    let entries = beyond.order_by_asc(entry::Column::Sequence).limit(ENTRIES_PER_READ).all(&transaction).await?;
    let column = checkpoint::Column::Sequence;
    let orphans = checkpoint::Entity::find()
        .filter(checkpoint::Column::OrganizationId.eq(organization))
        .filter(column.between(last_entry + 1, end).or(column.gt(head)))
        .order_by_asc(column)
        .limit(ENTRIES_PER_READ)
        .all(&transaction)
        .await?;
    Ok(entries.into_iter().map(Link::Entry).chain(orphans.into_iter().map(Link::Checkpoint)).collect())
}

async fn checkpoints(
    database: &Database,
    organization: OrganizationId,
    from: i64,
    through: i64,
) -> Result<Vec<Checkpoint>> {
    let found = checkpoint::Entity::find()
        .filter(checkpoint::Column::OrganizationId.eq(organization))
        .filter(checkpoint::Column::Sequence.between(from, through));
    Ok(found.order_by_asc(checkpoint::Column::Sequence).all(&database.reader).await?)
}

fn lines(links: Vec<Link>) -> serde_json::Result<Vec<u8>> {
    let mut text = Vec::new();
    for link in links {
        match link {
            Link::Entry(entry) => serde_json::to_writer(&mut text, &entry)?,
            Link::Checkpoint(checkpoint) => serde_json::to_writer(&mut text, &CheckpointLine { checkpoint })?,
        }
        text.push(b'\n');
    }
    Ok(text)
}
