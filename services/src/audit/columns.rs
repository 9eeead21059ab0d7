//! An entry as a row, written and read without the ORM, since every call makes two and a verification reads millions.

use sea_orm::sea_query::{Query, SelectStatement};
use uuid::Uuid;

use super::Entry;
use super::entry::Entity;
use crate::Result;
use crate::database::{Cell, Insert, Row, RowsToInsert};
use crate::time::Time;

const COLUMNS: [&str; 18] = [
    "version",
    "organization_id",
    "sequence",
    "environment_id",
    "time",
    "caller_id",
    "subject",
    "actor",
    "action",
    "target",
    "decision",
    "rule",
    "run_id",
    "parent_run_id",
    "instance_id",
    "payload_digest",
    "hash",
    "payload",
];

impl Entry {
    pub(super) fn rows<'a>(entries: &[&'a Self]) -> RowsToInsert<'a> {
        static INSERT: Insert = Insert::new("audit_entries", &COLUMNS, String::new);
        INSERT.rows(entries.iter().map(|entry| entry.cells()))
    }

    fn cells(&self) -> [Cell<'_>; COLUMNS.len()] {
        [
            i64::from(self.version).into(),
            Cell::from(&self.organization_id.0),
            self.sequence.into(),
            Cell::Id(self.environment_id.as_ref().map(|id| &id.0)),
            self.time.0.into(),
            Cell::Id(self.caller_id.as_ref()),
            self.subject.as_str().into(),
            self.actor.as_str().into(),
            self.action.as_str().into(),
            self.target.as_str().into(),
            Cell::Text(self.decision.as_deref()),
            Cell::Text(self.rule.as_deref()),
            Cell::Id(self.run_id.as_ref().map(|id| &id.0)),
            Cell::Id(self.parent_run_id.as_ref().map(|id| &id.0)),
            Cell::Integer(self.instance_id),
            Cell::Bytes(&self.payload_digest),
            Cell::Bytes(&self.hash),
            Cell::Text(self.payload.as_deref()),
        ]
    }

    /// What `from_row` reads.
    pub(crate) fn select() -> SelectStatement {
        Query::select().columns(COLUMNS).from(Entity).take()
    }

    pub(crate) fn from_row(row: Row) -> Result<Self> {
        let id = |column| row.get::<Option<Uuid>>(column);
        Ok(Self {
            version: row.get(0)?,
            organization_id: row.get::<Uuid>(1)?.into(),
            sequence: row.get(2)?,
            environment_id: id(3)?.map(Into::into),
            time: Time(row.get(4)?),
            caller_id: id(5)?,
            subject: row.get(6)?,
            actor: row.get(7)?,
            action: row.get(8)?,
            target: row.get(9)?,
            decision: row.get(10)?,
            rule: row.get(11)?,
            run_id: id(12)?.map(Into::into),
            parent_run_id: id(13)?.map(Into::into),
            instance_id: row.get(14)?,
            payload_digest: row.get(15)?,
            hash: row.get(16)?,
            payload: row.get(17)?,
            spend: None,
            already_charged: None,
        })
    }
}
