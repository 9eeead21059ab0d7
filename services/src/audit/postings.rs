//! The index of the exact filters. For each full block of a chain and each value in it, a posting says which of the
//! block's entries have that value. It is built behind the calls, where the database's own indexes would have each
//! call write a page more for each of them.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use sea_orm::sea_query::{Expr, Order, Query};
use sea_orm::{ColumnTrait, ExprTrait, IdenStatic, Statement};
use uuid::Uuid;

use super::Entry;
use super::entry::{Column, Entity};
use crate::database::rows::audit_posting as posting;
use crate::database::{Cell, Database, Insert, Row};
use crate::ids::OrganizationId;
use crate::{Gatehouse, Result};

/// An entry's block is its sequence divided by this, and its place is the remainder.
pub const BLOCK_ENTRIES: i64 = 4096;
const WORDS: usize = BLOCK_ENTRIES as usize / 64;
const BITMAP_BYTES: usize = WORDS * 8;

/// An indexed column. Its letter begins a stored term, and the value's bytes follow.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Field {
    Environment = b'e',
    Caller = b'c',
    Target = b't',
    Action = b'a',
    Decision = b'd',
}

/// What an exact filter asks of an entry.
#[derive(Clone)]
pub enum Exact {
    Id(Field, Uuid),
    AnyOf(Field, Vec<String>),
    StartingWith(Field, String),
}

/// The postings of one block, while its entries are gathered: for each field, the places by value.
#[derive(Default)]
struct Gathering([BTreeMap<Vec<u8>, Vec<u16>>; Field::ALL.len()]);

/// Terms, in order, each with its places as they are stored.
type Postings = Vec<(Vec<u8>, Vec<u8>)>;

/// Compares the index with the entries as a verification passes them, since a forged one would hide entries from
/// the filters.
pub struct IndexCheck {
    organization: OrganizationId,
    indexed: i64,
    gathering: Gathering,
    full: Vec<(i64, Postings)>,
}

/// A set of places in a block.
#[derive(Clone, Debug, PartialEq)]
pub struct Places([u64; WORDS]);

impl Field {
    const ALL: [Self; 5] = [Self::Environment, Self::Caller, Self::Target, Self::Action, Self::Decision];

    fn column(self) -> Column {
        match self {
            Self::Environment => Column::EnvironmentId,
            Self::Caller => Column::CallerId,
            Self::Target => Column::Target,
            Self::Action => Column::Action,
            Self::Decision => Column::Decision,
        }
    }

    fn term(self, value: &[u8]) -> Vec<u8> {
        [&[self as u8], value].concat()
    }
}

impl Exact {
    pub fn of_entry(&self) -> Expr {
        match self {
            Self::Id(field, id) => field.column().eq(*id),
            Self::AnyOf(field, values) => field.column().is_in(values),
            // LIKE would take `_` for any character, and on SQLite ignore case.
            Self::StartingWith(field, start) => {
                let (column, length) = (field.column(), start.chars().count());
                Expr::cust(format!("substr({}, 1, {length})", column.as_str())).eq(start)
            }
        }
    }

    fn of_posting(&self) -> Expr {
        let term = posting::Column::Term;
        match self {
            Self::Id(field, id) => term.eq(field.term(id.as_bytes())),
            Self::AnyOf(field, values) => term.is_in(values.iter().map(|value| field.term(value.as_bytes()))),
            // No text has the byte 255.
            Self::StartingWith(field, start) => {
                term.between(field.term(start.as_bytes()), field.term(&[start.as_bytes(), &[255]].concat()))
            }
        }
    }
}

/// How many of the chain's blocks are indexed. They always are its first.
pub async fn indexed_blocks(database: &Database, organization: OrganizationId) -> Result<i64> {
    let last = Query::select()
        .expr(posting::Column::Block.max())
        .from(posting::Entity)
        .and_where(posting::Column::OrganizationId.eq(organization))
        .take();
    Ok(database.read(&last, |row| row.get::<Option<i64>>(0)).await?.pop().flatten().map_or(0, |last| last + 1))
}

/// The places in these indexed blocks that pass all of the filters, of which there is at least one.
pub async fn look_up(
    database: &Database,
    organization: OrganizationId,
    blocks: RangeInclusive<i64>,
    filters: &[Exact],
) -> Result<BTreeMap<i64, Places>> {
    let mut passing: BTreeMap<_, _> = blocks.map(|block| (block, Places::ALL)).collect();
    for filter in filters {
        if passing.is_empty() {
            break;
        }
        let postings = Query::select()
            .columns([posting::Column::Block, posting::Column::Places])
            .from(posting::Entity)
            .and_where(posting::Column::OrganizationId.eq(organization))
            // Named one by one, each block is a look-up, where a range of them would be read whole.
            .and_where(posting::Column::Block.is_in(passing.keys().copied()))
            .and_where(filter.of_posting())
            .take();
        let mut found = HashMap::new();
        for (block, stored) in database.read(&postings, |row| Ok((row.get::<i64>(0)?, row.get::<Vec<u8>>(1)?))).await? {
            found.entry(block).or_insert(Places::NONE).add_stored(&stored);
        }
        passing.retain(|block, places| found.get(block).is_some_and(|found| places.keep_only(found)));
    }
    Ok(passing)
}

impl Gatehouse {
    pub(crate) async fn index_full_blocks(&self) -> Result<()> {
        let sql = format!(
            "SELECT organization_id, (sequence + 1) / {BLOCK_ENTRIES},
                COALESCE((SELECT MAX(block) + 1 FROM audit_postings WHERE organization_id = head.organization_id), 0)
            FROM audit_heads AS head WHERE sequence + 1 >= {BLOCK_ENTRIES}"
        );
        let chains = Statement::from_string(self.database.reader.get_database_backend(), sql);
        let chain = |row: Row| Ok((OrganizationId(row.get(0)?), row.get::<i64>(2)?..row.get(1)?));
        for (organization, blocks) in self.database.read_raw(chains, chain).await? {
            for block in blocks {
                // Entries are missing, which `verify` tells. The rest of this chain is read without the index.
                if !index(&self.database, organization, block).await? {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Whether the block has any entry.
async fn index(database: &Database, organization: OrganizationId, block: i64) -> Result<bool> {
    // Another replica may write the same postings.
    static INSERT: Insert = Insert::new("audit_postings", &["organization_id", "block", "term", "places"], || {
        "ON CONFLICT DO NOTHING".into()
    });
    let entries = Query::select()
        .columns(Field::ALL.map(Field::column))
        .column(Column::Sequence)
        .from(Entity)
        .and_where(Column::OrganizationId.eq(organization))
        .and_where(Column::Sequence.between(block * BLOCK_ENTRIES, (block + 1) * BLOCK_ENTRIES - 1))
        .order_by(Column::Sequence, Order::Asc)
        .take();
    let values = |row: Row| {
        let id = |column| Ok::<_, crate::Error>(row.get::<Option<Uuid>>(column)?.map(Vec::from));
        let text = |column| Ok::<_, crate::Error>(row.get::<Option<String>>(column)?.map(Vec::from));
        Ok(([id(0)?, id(1)?, text(2)?, text(3)?, text(4)?], row.get::<i64>(5)?))
    };
    let mut gathering = Gathering::default();
    for (values, sequence) in database.read(&entries, values).await? {
        gathering.add(values.each_ref().map(Option::as_deref), sequence);
    }
    let postings = gathering.finish();
    let row = |posting| {
        let (term, places): &(Vec<u8>, Vec<u8>) = posting;
        [Cell::from(&organization.0), block.into(), Cell::Bytes(term), Cell::Bytes(places)]
    };
    let (rows, transaction) = (INSERT.rows(postings.iter().map(row)), database.begin_write().await?);
    rows.write(&transaction).await?;
    transaction.commit().await?;
    Ok(!postings.is_empty())
}

impl Gathering {
    fn add(&mut self, values: [Option<&[u8]>; Field::ALL.len()], sequence: i64) {
        let place = (sequence % BLOCK_ENTRIES) as u16;
        for (by_value, value) in self.0.iter_mut().zip(values) {
            let Some(value) = value else { continue };
            match by_value.get_mut(value) {
                Some(places) => places.push(place),
                None => _ = by_value.insert(value.into(), vec![place]),
            }
        }
    }

    fn finish(self) -> Postings {
        let postings = Field::ALL.into_iter().zip(self.0).flat_map(|(field, by_value)| {
            by_value.into_iter().map(move |(value, places)| (field.term(&value), Places::stored(&places)))
        });
        let mut postings: Postings = postings.collect();
        postings.sort_unstable();
        postings
    }
}

impl IndexCheck {
    pub async fn new(database: &Database, organization: OrganizationId) -> Result<Self> {
        let indexed = indexed_blocks(database, organization).await?;
        Ok(Self { organization, indexed, gathering: Gathering::default(), full: Vec::new() })
    }

    pub fn take(&mut self, entry: &Entry) {
        let block = entry.sequence / BLOCK_ENTRIES;
        if block >= self.indexed {
            return;
        }
        let values = [
            entry.environment_id.as_ref().map(|id| id.0.as_ref()),
            entry.caller_id.as_ref().map(AsRef::as_ref),
            Some(entry.target.as_bytes()),
            Some(entry.action.as_bytes()),
            entry.decision.as_deref().map(str::as_bytes),
        ];
        self.gathering.add(values, entry.sequence);
        if entry.sequence % BLOCK_ENTRIES == BLOCK_ENTRIES - 1 {
            self.full.push((block, std::mem::take(&mut self.gathering).finish()));
        }
    }

    /// The first sequence of each block that has been passed since the last time, and whose postings are wrong.
    pub async fn forged_blocks(&mut self, database: &Database) -> Result<Vec<i64>> {
        let mut forged = Vec::new();
        for (block, expected) in std::mem::take(&mut self.full) {
            let stored = Query::select()
                .columns([posting::Column::Term, posting::Column::Places])
                .from(posting::Entity)
                .and_where(posting::Column::OrganizationId.eq(self.organization))
                .and_where(posting::Column::Block.eq(block))
                .order_by(posting::Column::Term, Order::Asc)
                .take();
            let stored: Postings = database.read(&stored, |row| Ok((row.get(0)?, row.get(1)?))).await?;
            forged.extend((stored != expected).then_some(block * BLOCK_ENTRIES));
        }
        Ok(forged)
    }

    /// The first sequence of a block that the index claims and that the chain, of this length, has not filled.
    pub fn claimed_beyond(&self, entries: i64) -> Option<i64> {
        Some((self.indexed - 1) * BLOCK_ENTRIES).filter(|_| self.indexed > (entries + 1) / BLOCK_ENTRIES)
    }
}

impl Places {
    const NONE: Self = Self([0; WORDS]);
    const ALL: Self = Self([u64::MAX; WORDS]);

    /// A list if that is shorter than a bitmap. The length tells which.
    fn stored(places: &[u16]) -> Vec<u8> {
        if size_of_val(places) < BITMAP_BYTES {
            return places.iter().flat_map(|place| place.to_le_bytes()).collect();
        }
        let mut bitmap = Self::NONE;
        places.iter().for_each(|place| bitmap.add(*place));
        bitmap.0.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn add_stored(&mut self, stored: &[u8]) {
        if stored.len() < BITMAP_BYTES {
            stored.as_chunks().0.iter().for_each(|place| self.add(u16::from_le_bytes(*place)));
        } else {
            self.0.iter_mut().zip(stored.as_chunks().0).for_each(|(word, more)| *word |= u64::from_le_bytes(*more));
        }
    }

    fn add(&mut self, place: u16) {
        self.0.get_mut(usize::from(place / 64)).into_iter().for_each(|word| *word |= 1 << (place % 64));
    }

    /// Whether any is left.
    fn keep_only(&mut self, others: &Self) -> bool {
        self.0.iter_mut().zip(others.0).for_each(|(word, other)| *word &= other);
        *self != Self::NONE
    }

    pub fn highest_first(self) -> impl Iterator<Item = i64> {
        self.0.into_iter().enumerate().rev().flat_map(|(index, mut word)| {
            std::iter::from_fn(move || {
                let bit = word.checked_ilog2()?;
                word ^= 1 << bit;
                Some(index as i64 * 64 + i64::from(bit))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_come_back_as_stored_on_both_sides_of_the_change_to_a_bitmap() {
        for count in [1, 2, 255, 256, 257, 4096] {
            let places: Vec<u16> = (0..count).map(|nth| 4095 - nth * (4096 / count)).collect();
            let mut read = Places::NONE;
            read.add_stored(&Places::stored(&places));
            assert!(read.highest_first().eq(places.into_iter().map(i64::from)), "{count}");
        }
    }
}
