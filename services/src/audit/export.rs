//! Reads a whole chain in order, to export it or to verify it.

use futures_util::{Stream, TryStreamExt, stream};
use sea_orm::sea_query::{Order, Query};
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect};
use tokio::task::spawn_blocking;

use super::verify::CheckpointLine;
use super::{Checkpoint, Entry, Link, checkpoint, entry};
use crate::access::Caller;
use crate::database::Database;
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::{Error, Gatehouse, Result};

const ENTRIES_PER_READ: i64 = 1000;
/// One fewer than the long reads that SQLite allows, so that a page still gets its turn.
const BATCHES_AT_ONCE: usize = 3;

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
        let lines = in_batches(self.database.clone(), &head, |links| lines(links).map_err(Error::internal));
        Ok((head.sequence, lines))
    }
}

/// The chain up to `head`, in order. Batches are read and worked on side by side, away from the threads that serve
/// calls. Calls go on meanwhile, so no transaction is held.
pub(super) fn in_batches<T: Send + 'static>(
    database: Database,
    head: &audit_head::Model,
    work: fn(Vec<Link>) -> Result<T>,
) -> impl Stream<Item = Result<T>> + use<T> {
    let (organization, end) = (head.organization_id, head.sequence);
    let started = stream::try_unfold(Some(i64::MIN), move |after| {
        let database = database.clone();
        async move {
            let Some(after) = after else { return Ok(None) };
            let through = end_of_batch(&database, organization, after, end).await?;
            let batch = tokio::spawn(async move {
                let links = match through {
                    Some(through) => links(&database, organization, after + 1, through).await?,
                    None => leftovers(&database, organization, after, end).await?,
                };
                spawn_blocking(move || work(links)).await.map_err(Error::internal)?
            });
            Ok(Some((async { batch.await.map_err(Error::internal)? }, through)))
        }
    });
    started.try_buffered(BATCHES_AT_ONCE)
}

/// Counted from the next entry that is there, since a forged chain may have gaps of any length.
async fn end_of_batch(database: &Database, organization: OrganizationId, after: i64, end: i64) -> Result<Option<i64>> {
    let next = Query::select()
        .column(entry::Column::Sequence)
        .from(entry::Entity)
        .and_where(entry::Column::OrganizationId.eq(organization))
        .and_where(entry::Column::Sequence.gt(after))
        .order_by(entry::Column::Sequence, Order::Asc)
        .limit(1)
        .take();
    let next = database.look_up(database.reader.get_database_backend().build(&next), |row| row.get::<i64>(0)).await?;
    Ok(next.filter(|next| *next <= end).map(|next| Ord::min(next.saturating_add(ENTRIES_PER_READ - 1), end)))
}

async fn links(database: &Database, organization: OrganizationId, from: i64, through: i64) -> Result<Vec<Link>> {
    let entries = Entry::select()
        .and_where(entry::Column::OrganizationId.eq(organization))
        .and_where(entry::Column::Sequence.between(from, through))
        .order_by(entry::Column::Sequence, Order::Asc)
        .take();
    let entries = database.read(&entries, Entry::from_row).await?;
    let mut checkpoints = checkpoints(database, organization, from, through).await?.into_iter().peekable();
    let mut links = Vec::with_capacity(entries.len() + checkpoints.len());
    for entry in entries {
        let sequence = entry.sequence;
        links.push(Link::Entry(entry));
        links.extend(std::iter::from_fn(|| checkpoints.next_if(|next| next.sequence <= sequence)).map(unchecked));
    }
    links.extend(checkpoints.map(unchecked));
    Ok(links)
}

/// What an untouched chain never has: checkpoints without their entry, and entries that the head does not cover.
async fn leftovers(
    database: &Database,
    organization: OrganizationId,
    read_through: i64,
    end: i64,
) -> Result<Vec<Link>> {
    let transaction = database.begin_read().await?;
    let head = audit_head::Entity::find_by_id(organization).one(&transaction).await?.map_or(end, |head| head.sequence);
    let beyond = entry::Entity::find()
        .filter(entry::Column::OrganizationId.eq(organization))
        .filter(entry::Column::Sequence.gt(head));
    let entries = beyond.order_by_asc(entry::Column::Sequence).limit(ENTRIES_PER_READ as u64).all(&transaction).await?;
    let column = checkpoint::Column::Sequence;
    let orphans = checkpoint::Entity::find()
        .filter(checkpoint::Column::OrganizationId.eq(organization))
        .filter(column.gt(read_through).and(column.lte(end)).or(column.gt(head)))
        .order_by_asc(column)
        .limit(ENTRIES_PER_READ as u64)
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
