//! What every page of a signed-in user starts from: who they are, and where they are looking.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::Method;
use axum::http::request::Parts;
use gatehouse_services::access::{Account, Caller, Environment, Organization, Right};
use gatehouse_services::approvals::{ApprovalFilter, ApprovalStatus};
use gatehouse_services::files::Document;
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::paging::{Page, Paging};
use gatehouse_services::resource::{Editable, Filter, Resource};
use gatehouse_services::{Error, Gatehouse};
use serde::Deserialize;
use uuid::Uuid;

use super::{FormToken, Href, PageError, Params, Result, Visitor};

/// Taking one sends a stranger to sign in. It is cheap to clone.
#[derive(Clone)]
pub struct Frame {
    pub house: Arc<Gatehouse>,
    pub caller: Caller,
    pub token: FormToken,
    pub account: Arc<Account>,
    pub organizations: Arc<[Organization]>,
    /// None for a user who belongs to no organization.
    pub place: Option<Arc<Place>>,
    /// How many calls in the organization wait for approval.
    pub waiting: u64,
}

/// Chosen by `org` and `env` in the address, so that a link shows everyone the same thing.
pub struct Place {
    pub organization: Organization,
    /// Oldest first.
    pub environments: Vec<Environment>,
    /// None in an organization that has none.
    pub environment: Option<Environment>,
}

#[derive(Deserialize)]
struct Wanted {
    org: Option<String>,
    env: Option<String>,
}

impl Frame {
    /// As many as a menu lists.
    pub const MENU: Paging = Paging { page: None, page_size: Some(1000) };

    /// The address of a page in the same place.
    pub fn href(&self, path: impl Into<String>) -> Href {
        let place = self.place.as_deref();
        Href::to(path)
            .maybe("org", place.map(|place| &place.organization.name))
            .maybe("env", place.and_then(|place| place.environment.as_ref()).map(|environment| &environment.name))
    }

    pub fn organization(&self) -> gatehouse_services::Result<OrganizationId> {
        let id = self.place.as_ref().map(|place| place.organization.id);
        id.ok_or_else(|| Error::NotFound("you belong to no organization. Ask an admin for an invitation".into()))
    }

    pub fn environment(&self) -> gatehouse_services::Result<&Environment> {
        self.organization()?;
        let environment = self.place.as_ref().and_then(|place| place.environment.as_ref());
        environment.ok_or_else(|| Error::NotFound("this organization has no environment. Add one in Settings".into()))
    }

    /// All of the organization's objects that match, newest first.
    async fn matching<R: Resource>(&self, filter: Filter) -> gatehouse_services::Result<Vec<R>> {
        let organization = Some(self.organization()?);
        every_page(|paging| self.house.list::<R>(&self.caller, organization, &filter, paging)).await
    }

    pub async fn in_organization<R: Resource>(&self) -> gatehouse_services::Result<Vec<R>> {
        self.matching(Filter::default()).await
    }

    pub async fn in_environment<R: Resource>(&self) -> gatehouse_services::Result<Vec<R>> {
        self.matching(Filter { environment_id: Some(self.environment()?.id), ..Filter::default() }).await
    }

    /// Updates the object with this id, or creates one.
    pub async fn save<R: Editable>(&self, id: Option<Uuid>, input: R::Input) -> gatehouse_services::Result<R> {
        self.house.save(&self.caller, self.organization()?, id, input).await
    }

    /// A document for `apply` that is aimed at this place, and says nothing else yet.
    pub fn document(&self) -> gatehouse_services::Result<Document> {
        let (organization, environment) = (self.organization()?.to_string(), self.environment()?.id.to_string());
        Ok(Document { organization: Some(organization), environment: Some(environment), ..Document::default() })
    }

    /// For choosing what to show. Services do the checking.
    pub fn may(&self, right: Right) -> bool {
        self.place.as_ref().and_then(|place| place.organization.role).is_some_and(|role| role.holds(right))
    }
}

impl FromRequestParts<Arc<Gatehouse>> for Frame {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, house: &Arc<Gatehouse>) -> Result<Self> {
        let Visitor { caller, token, .. } = Visitor::from_request_parts(parts, house).await?;
        let Some(caller) = caller else {
            let here = parts.uri.path_and_query().map(ToString::to_string);
            return Err(PageError::SignInFirst {
                next: here.filter(|here| parts.method == Method::GET && here != "/"),
            });
        };
        let Params(wanted) = Params::<Wanted>::from_request_parts(parts, house).await?;
        let organizations = house.organizations(&caller, Self::MENU).await?.results;
        let place = match organizations.is_empty() && wanted.org.is_none() {
            true => None,
            false => Some(Arc::new(find_place(house, &caller, wanted).await?)),
        };
        let account = Arc::new(house.account(&caller).await?);
        let mut waiting = 0;
        if let Some(place) = &place {
            let pending = ApprovalFilter { status: Some(ApprovalStatus::Pending), ..ApprovalFilter::default() };
            let one = Paging { page: None, page_size: Some(1) };
            waiting = house.approvals(&caller, place.organization.id, pending, one).await?.count;
        }
        Ok(Self { house: house.clone(), caller, token, account, organizations: organizations.into(), place, waiting })
    }
}

pub async fn every_page<T, F>(ask: impl Fn(Paging) -> F) -> gatehouse_services::Result<Vec<T>>
where
    F: Future<Output = gatehouse_services::Result<Page<T>>>,
{
    let mut all = Vec::new();
    for number in 1.. {
        let page = ask(Paging { page: Some(number), ..Frame::MENU }).await?;
        all.extend(page.results);
        if !page.has_more {
            break;
        }
    }
    Ok(all)
}

async fn find_place(house: &Gatehouse, caller: &Caller, wanted: Wanted) -> Result<Place> {
    let id = house.find_organization(caller, wanted.org.as_deref()).await?;
    let mut environments = house.list::<Environment>(caller, Some(id), &Filter::default(), Frame::MENU).await?.results;
    environments.reverse();
    let environment = match wanted.env {
        None => environments.first(),
        Some(wanted) => {
            let found = environments.iter().find(|it| it.name == wanted || wanted.parse() == Ok(it.id));
            Some(found.ok_or_else(|| PageError::not_found(format!("there is no environment \"{wanted}\"")))?)
        }
    };
    Ok(Place { organization: house.organization(caller, id).await?, environment: environment.cloned(), environments })
}
