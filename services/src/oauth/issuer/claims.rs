//! Reads what the provider says of somebody.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::IdentityProvider;
use crate::Gatehouse;
use crate::access::{Role, Vouched};
use crate::ids::OrganizationId;
use crate::snapshot::Snapshot;
use crate::time::Time;

#[derive(Clone, Deserialize)]
pub struct Claims(pub Map<String, Value>);

impl Claims {
    /// PostgreSQL cannot store a NUL.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str().filter(|text| !text.contains('\0'))
    }

    pub fn seconds(&self, name: &str) -> i64 {
        self.0.get(name).and_then(Value::as_f64).unwrap_or_default() as i64
    }

    pub fn subject(&self) -> &str {
        self.text("sub").unwrap_or_default()
    }

    /// `claim` is a name, which may hold dots, or else a path such as `realm_access.roles`.
    pub fn groups(&self, claim: &str) -> Option<Vec<&str>> {
        let nested = || {
            let (first, rest) = claim.split_once('.')?;
            rest.split('.').try_fold(self.0.get(first)?, |value, name| value.get(name))
        };
        match self.0.get(claim).or_else(nested)? {
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).collect()),
            other => Some(other.as_str().into_iter().collect()),
        }
    }

    /// Some providers never say whether an address is verified, and some say it as a string.
    fn email(&self) -> Option<&str> {
        let is_refuted = self.0.get("email_verified").is_some_and(|said| said == false || said == "false");
        self.text("email").filter(|_| !is_refuted)
    }
}

impl Gatehouse {
    pub(super) fn vouched<'a>(
        &self,
        provider: &'a IdentityProvider,
        claims: &'a Claims,
        groups: Option<Vec<&str>>,
        as_of: Time,
    ) -> Vouched<'a> {
        Vouched {
            issuer: &provider.issuer,
            subject: claims.subject(),
            email: claims.email(),
            first_name: claims.text("given_name").or(claims.text("name")).unwrap_or_default(),
            last_name: claims.text("given_name").and(claims.text("family_name")).unwrap_or_default(),
            roles: groups.map(|groups| self.roles_for(provider, &groups)).unwrap_or_default(),
            as_of,
        }
    }

    /// The highest role that the groups give, in each organization that a mapping names.
    fn roles_for(&self, provider: &IdentityProvider, groups: &[&str]) -> Vec<(OrganizationId, Option<Role>)> {
        let mut roles = BTreeMap::<_, Option<Role>>::new();
        for mapping in &provider.roles {
            let Some(snapshot) = self.mapped_organization(mapping.organization.as_deref()) else { continue };
            let given = (mapping.group == "*" || groups.contains(&mapping.group.as_str())).then_some(mapping.role);
            let role = roles.entry(snapshot.id()).or_default();
            *role = given.max(*role);
        }
        roles.into_iter().collect()
    }

    /// By id or name, or else the first.
    pub(super) fn mapped_organization(&self, wanted: Option<&str>) -> Option<Arc<Snapshot>> {
        let Some(wanted) = wanted else { return self.snapshots.all().into_iter().next() };
        match wanted.parse() {
            Ok(id) => self.snapshots.get(id),
            Err(_) => self.snapshots.all().into_iter().find(|snapshot| snapshot.organization.name == wanted),
        }
    }
}
