//! Who made a service key. The chain is asked, since it also remembers the keys that have been deleted.

use sea_orm::{ColumnTrait, Condition, EntityTrait, QueryFilter, QueryOrder};
use uuid::Uuid;

use super::Caller;
use crate::audit::Entry;
use crate::audit::entry::{Column, Entity};
use crate::database::rows::audit_head;
use crate::ids::OrganizationId;
use crate::time::Time;
use crate::{Gatehouse, Result};

const KEY_SUBJECT: &str = "key:";

impl Gatehouse {
    /// `None` unless the caller is a service key.
    pub(crate) async fn maker_of_caller(
        &self,
        organization: OrganizationId,
        caller: &Caller,
    ) -> Result<Option<String>> {
        let party = (Some(caller.id()), caller.party().subject.to_string());
        self.maker_of_key(organization, party, Time::now()).await
    }

    /// The subject of the user who made the key, directly or through other keys. `None` if `party` is no key.
    /// A key whose id is not known is found by the change that it made at `acted_at`.
    pub(crate) async fn maker_of_key(
        &self,
        organization: OrganizationId,
        party: (Option<Uuid>, String),
        acted_at: Time,
    ) -> Result<Option<String>> {
        let (mut id, mut subject) = party;
        if !subject.starts_with(KEY_SUBJECT) {
            return Ok(None);
        }
        let head = audit_head::Entity::find_by_id(organization).one(&self.database.reader).await?;
        let Some(head) = head else { return Ok(None) };
        let mut last = head.sequence;
        if id.is_none() {
            let is_its_own = Condition::all().add(Column::Subject.eq(subject.as_str()));
            id = self.first_entry_since(&head, acted_at, last, is_its_own).await?.and_then(|entry| entry.caller_id);
        }
        while let Some(name) = subject.strip_prefix(KEY_SUBJECT) {
            let Some(made_at) = id.and_then(time_in) else { return Ok(None) };
            let makes_it = Condition::all().add(Column::Action.eq("key.create")).add(Column::Target.eq(name));
            let Some(entry) = self.first_entry_since(&head, made_at, last, makes_it).await? else { return Ok(None) };
            (id, last, subject) = (entry.caller_id, entry.sequence - 1, entry.subject);
        }
        Ok(Some(subject))
    }

    /// A change holds the chain's lock, so its entry is among the first after its moment.
    async fn first_entry_since(
        &self,
        head: &audit_head::Model,
        moment: Time,
        last: i64,
        is_wanted: Condition,
    ) -> Result<Option<Entry>> {
        let first = self.first_sequence_since(head, moment).await?;
        let wanted = Entity::find()
            .filter(Column::OrganizationId.eq(head.organization_id))
            .filter(Column::Sequence.between(first, last))
            .filter(is_wanted);
        Ok(wanted.order_by_asc(Column::Sequence).one(&self.database.reader).await?)
    }
}

/// When a time-ordered id was made, rounded down to the millisecond.
fn time_in(id: Uuid) -> Option<Time> {
    let (seconds, nanos) = id.get_timestamp()?.to_unix();
    Some(Time(i64::try_from(seconds).ok()? * 1_000_000 + i64::from(nanos / 1000)))
}
