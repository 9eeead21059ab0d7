//! Registers a route and describes it in one step. The description comes from the handler's own argument
//! and return types, so the two cannot drift apart.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::handler::Handler;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodFilter, get, on};
use gatehouse_services::protocol::headers;
use gatehouse_services::{Gatehouse, json};
use utoipa::ToSchema;
use utoipa::openapi::path::{HttpMethod, Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{
    Components, Content, Deprecated, Info, OpenApi, Paths, Ref, RefOr, Required, ResponseBuilder, Schema,
};

use super::error::ErrorBody;

/// An operation being described.
pub struct Description<'a> {
    pub operation: Operation,
    components: &'a mut Components,
}

/// What a handler's argument or result adds to its description.
pub trait Describe {
    fn describe(_: &mut Description) {}
}

impl Description<'_> {
    pub fn schema<T: ToSchema>(&mut self) -> RefOr<Schema> {
        let mut schemas = vec![(T::name().into(), T::schema())];
        T::schemas(&mut schemas);
        self.components.schemas.extend(schemas);
        Ref::from_schema_name(T::name()).into()
    }

    pub fn responds(&mut self, status: &str, description: &str, bodies: Vec<(&str, RefOr<Schema>)>) {
        let response = ResponseBuilder::new().description(description);
        let response = bodies
            .into_iter()
            .fold(response, |response, (kind, schema)| response.content(kind, Content::new(Some(schema))));
        self.operation.responses.responses.insert(status.into(), response.build().into());
    }
}

pub trait Described<Arguments> {
    fn describe(description: &mut Description);
}

macro_rules! described {
    ($($argument:ident)*) => {
        impl<F, Running, $($argument: Describe),*> Described<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> Running,
            Running: Future<Output: Describe>,
        {
            fn describe(description: &mut Description) {
                $($argument::describe(description);)*
                Running::Output::describe(description);
            }
        }
    };
}

described!(A);
described!(A B);
described!(A B C);

impl<T: Describe, E> Describe for Result<T, E> {
    fn describe(description: &mut Description) {
        T::describe(description);
        for (status, meaning) in [("4XX", "The request was refused"), ("5XX", "Gatehouse cannot use its database")] {
            let error = description.schema::<ErrorBody>();
            description.responds(status, meaning, vec![("application/json", error)]);
        }
    }
}

struct Route {
    method: HttpMethod,
    path: String,
    tag: &'static str,
    summary: String,
    describe: fn(&mut Description),
}

#[derive(Default)]
pub struct Api {
    router: Router<Arc<Gatehouse>>,
    routes: Vec<Route>,
    base: &'static str,
    tag: &'static str,
}

macro_rules! verbs {
    ($($name:ident: $($filter:ident $method:ident),+;)*) => {$(
        pub fn $name<H, T, A>(&mut self, path: &str, summary: &str, handler: H) -> &mut Self
        where
            H: Handler<T, Arc<Gatehouse>> + Described<A>,
            T: 'static,
        {
            let path = format!("{}{path}", self.base);
            $(
                self.router = std::mem::take(&mut self.router).route(&path, on(MethodFilter::$filter, handler.clone()));
                self.routes.push(Route { method: HttpMethod::$method, path: path.clone(), tag: self.tag, summary: summary.into(), describe: H::describe });
            )+
            self
        }
    )*};
}

impl Api {
    /// The routes that follow lie under `base`, and are documented under `tag`.
    pub fn at(&mut self, base: &'static str, tag: &'static str) -> &mut Self {
        (self.base, self.tag) = (base, tag);
        self
    }

    verbs! {
        get: GET Get;
        post: POST Post;
        update: PUT Put, PATCH Patch;
        delete: DELETE Delete;
    }

    /// The document is made when it is first asked for, which keeps the start quick and small.
    pub fn finish(self, document_path: &str) -> Router<Arc<Gatehouse>> {
        let shared = Arc::new((self.routes, OnceLock::new()));
        let serve = async move || {
            ([(CONTENT_TYPE, headers::JSON)], shared.1.get_or_init(|| json::text(&document(&shared.0))).clone())
        };
        self.router.route(document_path, get(serve))
    }
}

fn document(routes: &[Route]) -> OpenApi {
    let (mut paths, mut components) = (Paths::new(), Components::new());
    for Route { method, path, tag, summary, describe } in routes {
        let mut description = Description { operation: Operation::new(), components: &mut components };
        describe(&mut description);
        let mut operation = description.operation;
        let id = |name: &str| {
            let schema = if name == "name" { utoipa::schema!(String) } else { utoipa::schema!(uuid::Uuid) };
            ParameterBuilder::new()
                .name(name)
                .parameter_in(ParameterIn::Path)
                .required(Required::True)
                .schema(Some(schema))
                .build()
                .into()
        };
        let ids = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')).map(id);
        operation.parameters.get_or_insert_default().splice(..0, ids);
        operation.deprecated = summary.starts_with("Deprecated").then_some(Deprecated::True);
        (operation.summary, operation.tags) = (Some(summary.clone()), Some(vec![(*tag).into()]));
        paths.add_path_operation(path, vec![method.clone()], operation);
    }
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.add_security_scheme("api_key", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-API-Key"))));
    let mut document = OpenApi::new(Info::new("Gatehouse", env!("CARGO_PKG_VERSION")), paths);
    document.components = Some(components);
    document
}
