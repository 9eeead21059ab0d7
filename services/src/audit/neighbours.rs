//! Learns from the chains how many calls other replicas have let through, for rate limits. A gap since this process's
//! last entry is what tells that there are any, so a lone process asks nothing.

use std::collections::HashMap;

use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect};
use uuid::Uuid;

use super::entry::{Column, Entity};
use crate::Result;
use crate::database::Database;
use crate::ids::OrganizationId;
use crate::time::Time;

const MINUTE: std::time::Duration = std::time::Duration::from_secs(60);
/// Bounds the look back after this process has had nothing to do with an organization for a while.
const MAX_ENTRIES: i64 = 20_000;

/// Takes a caller, how many seconds ago it called, and how often in that second.
pub type CallsElsewhere = Box<dyn Fn(Uuid, u64, u32) + Send + Sync>;

pub struct Neighbours {
    instance_id: i64,
    known_through: HashMap<OrganizationId, i64>,
    tell: CallsElsewhere,
}

/// Where a chain stood before and after a commit of this process.
pub struct Growth {
    pub organization: OrganizationId,
    pub before: i64,
    pub after: i64,
}

impl Neighbours {
    pub fn new(instance_id: i64, tell: CallsElsewhere) -> Self {
        Self { instance_id, known_through: HashMap::new(), tell }
    }

    pub async fn catch_up(&mut self, database: &Database, grown: Vec<Growth>) -> Result<()> {
        for growth in grown {
            let known = self.known_through.insert(growth.organization, growth.after).unwrap_or(0);
            if known < growth.before {
                self.read_gap(database, known, growth).await?;
            }
        }
        Ok(())
    }

    async fn read_gap(&self, database: &Database, known: i64, growth: Growth) -> Result<()> {
        let (now, second) = (Time::now(), || Expr::cust(r#""time" / 1000000"#));
        let calls = Entity::find()
            .filter(Column::OrganizationId.eq(growth.organization))
            .filter(Column::Sequence.between(known.max(growth.before - MAX_ENTRIES) + 1, growth.before))
            .filter(Column::Time.gt(now.before(MINUTE)))
            // Only an entry that sends a call has one.
            .filter(Column::InstanceId.ne(self.instance_id))
            .filter(Column::CallerId.is_not_null())
            .select_only()
            .column(Column::CallerId)
            .expr(second())
            .expr(Column::Sequence.count())
            .group_by(Column::CallerId)
            .group_by(second());
        for (caller, second, count) in calls.into_tuple::<(Uuid, i64, i64)>().all(&database.writer).await? {
            (self.tell)(caller, (now.seconds() - second).try_into().unwrap_or(0), count as u32);
        }
        Ok(())
    }
}
