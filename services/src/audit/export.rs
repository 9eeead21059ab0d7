//! Reads a whole chain in order, to export it or to verify it.

use futures_util::{Stream, TryStreamExt, stream};
use sea_orm::sea_query::Order;
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::verify::CheckpointLine;
use super::{Checkpoint, Entry, Link, checkpoint, entry};
use crate::access::Caller;
use crate::database::Database;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::{Error, Gatehouse, Result};

const ENTRIES_PER_READ: u64 = 1000;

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
        let lines = in_parallel(links(self.database.clone(), &head), |links| lines(links).map_err(Error::internal));
        Ok((head.sequence, lines))
    }
}

/// Works on two batches at a time, away from the threads that serve calls, and keeps their order.
pub(super) fn in_parallel<T: Send + 'static>(
    batches: impl Stream<Item = Result<Vec<Link>>>,
    work: fn(Vec<Link>) -> Result<T>,
) -> impl Stream<Item = Result<T>> {
    let start = move |batch| async move { spawn_blocking(move || work(batch)).await.map_err(Error::internal)? };
    batches.map_ok(start).try_buffered(2)
}

/// Batches of the chain up to `head`, each read while the one before is worked on. Calls go on meanwhile, so no
/// transaction is held.
pub(super) fn links(database: Database, head: &audit_head::Model) -> impl Stream<Item = Result<Vec<Link>>> + use<> {
    let (organization, end, (ahead, batches)) = (head.organization_id, head.sequence, mpsc::channel(1));
    let reading = tokio::spawn(async move {
        let mut after = i64::MIN;
        while let Some((links, last)) = batch_after(&database, organization, after, end).await? {
            if ahead.send(links).await.is_err() {
                return Ok(());
            }
            after = last;
        }
        _ = ahead.send(leftovers(&database, organization, after, end).await?).await;
        Ok(())
    });
    stream::try_unfold((batches, reading), |(mut batches, reading)| async move {
        match batches.recv().await {
            Some(links) => Ok(Some((links, (batches, reading)))),
            None => reading.await.map_err(Error::internal)?.map(|()| None),
        }
    })
}

/// With the sequence of its last entry.
async fn batch_after(
    database: &Database,
    organization: OrganizationId,
    after: i64,
    end: i64,
) -> Result<Option<(Vec<Link>, i64)>> {
    let entries = Entry::select()
        .and_where(entry::Column::OrganizationId.eq(organization))
        .and_where(entry::Column::Sequence.between(after.saturating_add(1), end))
        .order_by(entry::Column::Sequence, Order::Asc)
        .limit(ENTRIES_PER_READ)
        .take();
    let entries = database.read(&entries, Entry::from_row).await?;
    let Some(last) = entries.last().map(|entry| entry.sequence) else { return Ok(None) };
    let mut checkpoints = checkpoints(database, organization, after + 1, last).await?.into_iter().peekable();
    let mut links = Vec::with_capacity(entries.len() + checkpoints.len());
    for entry in entries {
        let sequence = entry.sequence;
        links.push(Link::Entry(entry));
        links.extend(std::iter::from_fn(|| checkpoints.next_if(|next| next.sequence <= sequence)).map(unchecked));
    }
    Ok(Some((links, last)))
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
    Ok(entries.into_iter().map(Link::Entry).chain(orphans.into_iter().map(unchecked)).collect())
}

fn unchecked(checkpoint: Checkpoint) -> Link {
    Link::Checkpoint(checkpoint, None)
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
    let mut text = Vec::with_capacity(links.len() << 10);
    for link in links {
        match link {
            Link::Entry(entry) => serde_json::to_writer(&mut text, &entry)?,
            Link::Checkpoint(checkpoint, _) => serde_json::to_writer(&mut text, &CheckpointLine { checkpoint })?,
            Link::Unreadable(_) => continue,
        }
        text.push(b'\n');
    }
    Ok(text)
}
