//! What handlers take from a request. Each refuses bad input with the field at fault.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use gatehouse_services::access::{Caller, Record};
use gatehouse_services::ids::OrganizationId;
use gatehouse_services::json::{self, Object};
use gatehouse_services::paging::Paging;
use gatehouse_services::resource::Resource;
use gatehouse_services::{Error, Gatehouse};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use utoipa::openapi::path::ParameterIn;
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{Content, Required, SecurityRequirement};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::openapi::{Describe, Description};
use super::{ApiError, House, Result, without_values};
use crate::server::request::{authenticate, json_text, read_body};

impl Describe for House {}

/// An authenticated request, and the ids in its path.
pub struct Asked {
    pub house: Arc<Gatehouse>,
    pub caller: Caller,
    pub path_organization: Option<OrganizationId>,
    pub path_environment: Option<String>,
    pub id: Uuid,
    pub jti: Uuid,
}

impl Asked {
    /// The path's, or else the caller's default.
    pub async fn organization(&self) -> Result<OrganizationId> {
        match self.path_organization {
            Some(organization) => Ok(organization),
            None => Ok(self.house.default_organization(&self.caller).await?),
        }
    }

    /// The path's, or else the one that holds the object `{id}`.
    pub async fn organization_of<R: Resource>(&self) -> Result<OrganizationId> {
        match self.path_organization {
            Some(organization) => Ok(organization),
            None => Ok(self.house.owner_of::<R>(&self.caller, self.id).await?),
        }
    }

    /// The path's, or else the one that holds the record.
    pub async fn organization_of_record(&self, record: Record) -> Result<OrganizationId> {
        match self.path_organization {
            Some(organization) => Ok(organization),
            None => Ok(self.house.owner_of_record(&self.caller, record).await?),
        }
    }
}

impl FromRequestParts<Arc<Gatehouse>> for Asked {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, house: &Arc<Gatehouse>) -> Result<Self> {
        let caller = authenticate(house, &parts.headers).await?;
        // For whatever reads the body.
        parts.extensions.insert(caller.clone());
        let mut asked = Self {
            house: house.clone(),
            caller,
            path_organization: None,
            path_environment: None,
            id: Uuid::nil(),
            jti: Uuid::nil(),
        };
        let no_id = || Error::NotFound("the path holds something that is no id".into());
        for (name, value) in &RawPathParams::from_request_parts(parts, house).await.map_err(|_| no_id())? {
            let id = || value.parse::<Uuid>().map_err(|_| no_id());
            match name {
                "org_id" => asked.path_organization = Some(id()?.into()),
                "env_id" => asked.path_environment = Some(value.into()),
                "jti" => asked.jti = id()?,
                "name" => {}
                _ => asked.id = id()?,
            }
        }
        Ok(asked)
    }
}

impl Describe for Asked {
    fn describe(description: &mut Description) {
        description.operation.security =
            Some(["bearer", "api_key"].map(|scheme| SecurityRequirement::new(scheme, [""; 0])).into());
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut given = url::form_urlencoded::Serializer::new(String::new());
        // A form sends its empty fields too, and Python spells its booleans with a capital.
        for (name, value) in url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
            .filter(|(_, value)| !value.is_empty())
        {
            if value.contains('\0') {
                return Err(Error::invalid(name, NO_NUL).into());
            }
            given.append_pair(&name, &if name == "is_active" { value.to_lowercase() } else { value.into() });
        }
        let given = given.finish();
        let query = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(given.as_bytes()));
        serde_path_to_error::deserialize(query).map(Self).map_err(field_at_fault)
    }
}

impl<T: IntoParams> Describe for Query<T> {
    fn describe(description: &mut Description) {
        let parameters = T::into_params(|| Some(ParameterIn::Query));
        description.operation.parameters.get_or_insert_default().extend(parameters.into_iter().map(Into::into));
    }
}

/// The page that a request wants, and what it takes to link to the others.
pub struct Pages {
    pub paging: Paging,
    pub(super) public_url: String,
    pub(super) uri: Uri,
}

impl FromRequestParts<Arc<Gatehouse>> for Pages {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, house: &Arc<Gatehouse>) -> Result<Self> {
        let Query(paging) = Query::from_request_parts(parts, house).await?;
        Ok(Self { paging, public_url: house.settings.public_url.clone(), uri: parts.uri.clone() })
    }
}

impl Describe for Pages {
    fn describe(description: &mut Description) {
        Query::<Paging>::describe(description);
    }
}

/// PostgreSQL cannot store one.
const NO_NUL: &str = "must not hold a NUL character";
/// Members that are a tool's arguments. They are relayed, not stored, so they may hold anything.
const RELAYED: [&str; 4] = ["input", "input_json", "arguments", "context"];

/// A JSON object that is yet to be read as a `T`. No body counts as `{}`.
pub struct RawBody<T>(String, std::marker::PhantomData<fn() -> T>);

impl<T: DeserializeOwned> RawBody<T> {
    pub fn members(&self) -> Object<'_> {
        Object::parse(&self.0).unwrap_or_default()
    }

    pub fn value(&self) -> Result<T> {
        Self::parse(&self.0)
    }

    pub fn parse(json: &str) -> Result<T> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(field_at_fault)
    }
}

impl<T> FromRequest<Arc<Gatehouse>> for RawBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, house: &Arc<Gatehouse>) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let body = read_body(house, parts.extensions.get(), body).await?;
        let text = Some(json_text(&body)?).filter(|text| !text.is_empty()).unwrap_or("{}");
        let members: Object = serde_json::from_str(text).map_err(|cause| {
            ApiError::new(
                StatusCode::BAD_REQUEST,
                "invalid_json",
                format!("the body is no JSON object: {}", without_values(&cause)),
            )
        })?;
        if let Some((name, _)) = members.iter().find(|(name, value)| !RELAYED.contains(name) && holds_nul(value)) {
            return Err(Error::invalid(name, NO_NUL).into());
        }
        Ok(Self(text.into(), std::marker::PhantomData))
    }
}

fn holds_nul(value: &RawValue) -> bool {
    json::tokens(value.get()).any(|token| {
        token.contains(r"\u0000") && serde_json::from_str(token).is_ok_and(|text: String| text.contains('\0'))
    })
}

impl<T: ToSchema> Describe for RawBody<T> {
    fn describe(description: &mut Description) {
        let content = Content::new(Some(description.schema::<T>()));
        let body = RequestBodyBuilder::new().content("application/json", content).required(Some(Required::True));
        description.operation.request_body = Some(body.build().into());
    }
}

pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Gatehouse>> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, house: &Arc<Gatehouse>) -> Result<Self> {
        RawBody::from_request(request, house).await?.value().map(Self)
    }
}

impl<T: ToSchema> Describe for Body<T> {
    fn describe(description: &mut Description) {
        RawBody::<T>::describe(description);
    }
}

fn field_at_fault(error: serde_path_to_error::Error<impl std::fmt::Display>) -> ApiError {
    let complaint = without_values(error.inner());
    let complaint = complaint.rsplit_once(" at line ").map_or(complaint.as_str(), |(complaint, _)| complaint);
    let path = error.path().to_string();
    let named = |prefix| complaint.strip_prefix(prefix).and_then(|rest: &str| rest.strip_suffix('`'));
    let fault = match (named("missing field `"), named("duplicate field `")) {
        (Some(field), _) => Error::invalid(field, "this field is required"),
        (_, Some(field)) => Error::invalid(field, "is given twice"),
        _ => return Error::invalid(path, complaint).into(),
    };
    if path == "." { fault.into() } else { fault.within(path).into() }
}
