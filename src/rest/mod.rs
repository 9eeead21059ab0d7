//! The REST door. This file lists every route.

mod accounts;
mod audit;
mod backup;
mod calls;
mod configuration;
mod costs;
mod credentials;
mod error;
mod extract;
mod fabric;
mod objects;
mod openapi;
mod organizations;
mod oversight;
mod plans;
mod respond;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::any;
pub use backup::MASTER_KEY_PLACE;
pub use error::{ApiError, without_values};
use gatehouse_services::Gatehouse;
use gatehouse_services::access::{Agent, ApiKey, Environment, Invitation, Member};
use gatehouse_services::catalog::{Connection, Tool};
use gatehouse_services::costs::{Dimension, Price};
use gatehouse_services::models::Provider;
use gatehouse_services::plans::PlanVersion;
use gatehouse_services::policies::{Policy, PolicyBinding, PolicyRule};
use openapi::Api;
use oversight::Switch;
pub use respond::TOTAL_COUNT;
use utoipa_swagger_ui::{Config, SwaggerUi};

type House = axum::extract::State<Arc<Gatehouse>>;
type Result<T, E = ApiError> = std::result::Result<T, E>;

pub fn router() -> Router<Arc<Gatehouse>> {
    let mut api = Api::default();

    api.at("/api/v1", "Accounts")
        .post("/auth/register", "Make an account", accounts::register)
        .post("/auth/login", "Exchange a password for a personal key", accounts::log_in)
        .post("/auth/logout", "Revoke the key that this request uses", accounts::log_out)
        .post("/auth/login-link", "Make a one-time link to the dashboard", accounts::sign_in_link)
        .get("/auth/me", "Show the caller's account", accounts::me)
        .update("/auth/me", "Change the caller's name or password", accounts::update_me)
        .get("/auth/me/orgs", "List the caller's organizations", accounts::my_organizations)
        .post("/auth/me/orgs", "Accept an invitation, or found an organization", accounts::join)
        .get("/auth/me/keys", "List personal keys", credentials::personal_keys)
        .post("/auth/me/keys", "Make a personal key", credentials::create_personal_key)
        .delete("/auth/me/keys/{id}", "Revoke a personal key", credentials::delete_personal_key);
    api.at("/api/v1", "Organizations")
        .get("/orgs", "List organizations", organizations::list)
        .post("/orgs", "Create an organization", organizations::create)
        .get("/orgs/{org_id}", "Show an organization", organizations::get)
        .update("/orgs/{org_id}", "Change an organization", organizations::update)
        .delete("/orgs/{org_id}", "Delete an organization, but not its audit chain", organizations::delete)
        .kill_switch("/orgs/{org_id}", Switch::Organization);
    api.at("/api/v1", "Configuration")
        .post("/apply", "Apply a configuration document", configuration::apply)
        .post("/master-key/rotate", "Encrypt every secret under a new master key", configuration::rotate_master_key)
        .post("/backup", "Download the whole installation, without its master key", backup::create);
    api.at("/api/v1", "Policies").post("/policies/replay", "Try a draft on the recorded calls", oversight::replay);
    api.at("/v1", "Approvals")
        .get("/approvals", "List requests for approval", oversight::approvals)
        .get("/approvals/{id}", "Show a request, with its exact arguments", oversight::approval)
        .post("/approvals/{id}/approve", "Approve a call. This sends nothing", oversight::approve)
        .post("/approvals/{id}/reject", "Reject a call", oversight::reject)
        .post("/approvals/{id}/execute", "Run an approved call", oversight::execute);
    api.at("/v1", "Plans")
        .post("/agent/run", "Answer a request in words with the caller's tools", plans::ask_agent)
        .post("/hooks/{id}", "Start the plans that listen to a webhook source", plans::deliver);
    api.at("/v1", "Audit").get("/audit", "Search the audit log", audit::search);
    api.at("/api/v1", "Calls").post("/tools/{id}/run", "Deprecated: use runs/execute", calls::run_tool);

    // Without an organization in the path, a list spans the caller's, and an id is looked up among them.
    for base in ["/api/v1/orgs/{org_id}", "/api/v1"] {
        api.at(base, "Organizations")
            .get("/environments", "List environments", objects::list_bare::<Environment>)
            .editable::<Environment>("/environments")
            .listed::<Member>("/members")
            .editable::<Member>("/members")
            .listed::<Invitation>("/invitations")
            .post("/invitations", "Make an invitation link", credentials::invite)
            .removable::<Invitation>("/invitations")
            .listed::<ApiKey>("/keys")
            .post("/keys", "Make a service key", credentials::create_service_key)
            .removable::<ApiKey>("/keys");
        api.at(base, "Configuration").get("/export", "Export an environment's configuration", configuration::export);
        api.at(base, "Connections")
            .listed::<Connection>("/connections")
            .editable::<Connection>("/connections")
            .post("/connections/store-secret", "Store a secret for a connection", configuration::store_secret)
            .post("/connections/{id}/test", "Contact the server now", configuration::test_connection)
            .post("/connections/{id}/sync", "List the server's tools now", configuration::sync_connection)
            .listed::<Tool>("/tools")
            .editable::<Tool>("/tools")
            .get("/tools/{id}/diff", "Show what has changed in a held tool", oversight::tool_diff)
            .post("/tools/{id}/accept", "Accept the version that a diff showed", oversight::accept_tool)
            .kill_switch("/connections/{id}", Switch::Connection);
        api.at(base, "Agents")
            .listed::<Agent>("/agents")
            .editable::<Agent>("/agents")
            .kill_switch("/agents/{id}", Switch::Agent)
            .post("/agents/with-policy", "Create an agent and a policy for it", configuration::add_agent)
            .get("/agents/{id}/tokens", "List an agent's tokens", credentials::tokens)
            .post("/agents/{id}/tokens", "Issue a token", credentials::issue_token)
            .post("/agents/{id}/tokens/{jti}/revoke", "Revoke a token", credentials::revoke_token)
            .delete("/agents/{id}/tokens/{jti}", "Revoke a token and forget it", credentials::delete_token);
        api.at(base, "Policies")
            .listed::<Policy>("/policies")
            .editable::<Policy>("/policies")
            .post("/policies/{id}/rules", "Add a rule to a policy", configuration::add_rule)
            .post("/policies/evaluate", "Ask the policies about any tool name", configuration::evaluate)
            .listed::<PolicyRule>("/policy-rules")
            .editable::<PolicyRule>("/policy-rules")
            .listed::<PolicyBinding>("/policy-bindings")
            .editable::<PolicyBinding>("/policy-bindings");
        api.at(base, "Calls")
            .post("/runs/execute", "Call a tool through the gate", calls::execute)
            .post("/runs/explain", "Tell what the gate would decide, and why", calls::explain)
            .get("/runs", "List runs", calls::runs)
            .get("/runs/{id}", "Show a run", calls::run)
            .get("/runs/{id}/steps", "List a run's steps", calls::steps);
        api.at(base, "Plans")
            .listed::<Provider>("/providers")
            .editable::<Provider>("/providers")
            .listed::<PlanVersion>("/plans")
            .post("/plans", "Publish a version of a plan", plans::publish)
            .post("/plans/check", "Check a plan, and advise on it", plans::check)
            .get("/plans/{id}", "Show a version of a plan", objects::get::<PlanVersion>)
            .post("/plans/{id}/hooks", "Give the plan's hooks new secrets", plans::renew_hooks)
            .get("/plan-runs", "List the runs of plans", plans::runs)
            .post("/plan-runs", "Start a run", plans::start)
            .get("/plan-runs/{id}", "Show a run and all its steps", plans::run)
            .post("/plan-runs/{id}/cancel", "Stop a run", plans::cancel);
        api.at(base, "Costs")
            .listed::<Price>("/pricing")
            .editable::<Price>("/pricing")
            .get("/costs", "Sum up a period", costs::summary)
            .breakdown("/costs/trend", "Costs by day", Dimension::Day)
            .breakdown("/costs/by_agent", "Costs by agent, step, user and key", Dimension::Agent)
            .breakdown("/costs/by_environment", "Costs by environment", Dimension::Environment)
            .breakdown("/costs/by_model", "Costs by model", Dimension::Model)
            .breakdown("/costs/by_tool", "Costs by tool", Dimension::Tool)
            .breakdown("/costs/by_plan", "Costs by plan", Dimension::Plan);
        api.at(base, "Audit")
            .get("/audit", "Search the audit log", audit::search)
            .get("/audit/export", "Export the chain, or the entries that match", audit::export)
            .post("/audit/checkpoints", "Sign the chain as it stands", audit::checkpoint)
            .post("/audit/verify", "Verify the stored chain", audit::verify);
    }

    for base in ["/.well-known/mcp", "/mcp/{org_id}/{env_id}/.well-known/mcp"] {
        api.at(base, "MCP Fabric")
            .get("/manifest.json", "Describe the gateway and the caller's tools", fabric::manifest)
            .get("/tools", "List the tools that the caller may call", fabric::tools)
            .post("/run", "Call a tool through the gate", fabric::run)
            .get("/resources", "List the resources that the caller may read", fabric::resources)
            .get("/resources/{name}", "Read a resource through the gate, by its name or URI", fabric::read_resource)
            .get("/prompts", "List the prompts that the caller may get", fabric::prompts)
            .post("/prompts/{name}/invoke", "Get a prompt through the gate", fabric::invoke_prompt);
    }

    let no_route =
        any(async || ApiError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; /docs lists them"));
    let wrong_method = async || {
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this route does not take that method")
    };
    let swagger = SwaggerUi::new("/docs").config(Config::from("/openapi.json").validator_url("none"));
    api.finish("/openapi.json")
        .method_not_allowed_fallback(wrong_method)
        .route("/api/{*rest}", no_route.clone())
        .route("/v1/{*rest}", no_route)
        .merge(swagger)
}
