//! The SeaORM entities of the tables in `gatehouse-migrations`. Entries and checkpoints, which are also a
//! file format, are in `audit`.

use sea_orm::entity::prelude::*;

use super::AsJson;
use crate::access::{AgentProfile, Role, Stage, TokenScope};
use crate::approvals::{ApprovalStatus, Request, Verdict};
use crate::catalog::{OfferKind, ToolClass};
use crate::costs::{Money, PriceTerms};
use crate::files::{AgentSpec, ConnectionSpec};
use crate::ids::*;
use crate::models::ProviderSettings;
use crate::plan::PinnedTools;
use crate::plans::{Cause, PlanStatus, Report};
use crate::policies::{BindingScope, RuleAction};
use crate::policy::RuleSpec;
use crate::safeguards::{Reading, Safeguards};
use crate::time::Time;

/// `name = "table" (primary key) { other columns }`
macro_rules! entities {
    ($($name:ident = $table:tt ($($key:ident: $key_type:ty),+) { $($columns:tt)* })*) => {$(
        pub mod $name {
            use super::*;

            #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
            #[sea_orm(table_name = $table)]
            pub struct Model {
                $(#[sea_orm(primary_key, auto_increment = false)] pub $key: $key_type,)+
                $($columns)*
            }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        }
    )*};
}

entities! {
    signing_key = "signing_keys" (purpose: String) {
        pub ciphertext: String,
    }
    organization = "organizations" (id: OrganizationId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub name: String,
        pub monthly_budget: Option<Money>,
        pub private_networks: AsJson<Vec<ipnet::IpNet>>,
    }
    environment = "environments" (id: EnvironmentId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub name: String,
        pub stage: Stage,
        pub safeguards: AsJson<Safeguards>,
    }
    user = "users" (id: UserId) {
        pub created_at: Time,
        pub email: String,
        pub first_name: String,
        pub last_name: String,
        pub password_hash: Option<String>,
        pub is_superuser: bool,
    }
    membership = "memberships" (id: MembershipId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub user_id: UserId,
        pub role: Role,
    }
    invitation = "invitations" (id: InvitationId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub email: String,
        pub role: Role,
        pub digest: Vec<u8>,
        pub expires_at: Time,
    }
    api_key = "api_keys" (id: KeyId) {
        pub created_at: Time,
        pub user_id: Option<UserId>,
        pub organization_id: Option<OrganizationId>,
        pub role: Option<Role>,
        pub name: String,
        pub digest: Vec<u8>,
        pub hint: String,
    }
    sign_in_link = "sign_in_links" (digest: Vec<u8>) {
        pub user_id: UserId,
        pub expires_at: Time,
    }
    session = "sessions" (digest: Vec<u8>) {
        pub data: String,
        pub expires_at: Time,
    }
    connection = "connections" (id: ConnectionId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub name: String,
        pub spec: AsJson<ConnectionSpec>,
        pub defined_by_superuser: bool,
        /// Its first listing is stored, and any later change is held.
        pub is_accepted: bool,
    }
    secret = "secrets" (id: SecretId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub connection_id: Option<ConnectionId>,
        pub name: String,
        pub ciphertext: String,
    }
    tool = "tools" (id: ToolId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub connection_id: ConnectionId,
        pub kind: OfferKind,
        pub name: String,
        pub exposed_name: String,
        /// As accepted. Empty for a new tool that is held.
        pub definition: String,
        /// What the server offers instead.
        pub held_definition: Option<String>,
        /// An admin has read and accepted `definition`.
        pub is_reviewed: bool,
        pub proposed_class: ToolClass,
        pub is_offered: bool,
    }
    agent = "agents" (id: AgentId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub name: String,
        pub spec: AsJson<AgentSpec>,
        pub profile: AsJson<AgentProfile>,
    }
    agent_token = "agent_tokens" (id: TokenId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub agent_id: AgentId,
        pub name: String,
        pub purpose: String,
        pub scopes: AsJson<Vec<TokenScope>>,
        pub metadata: AsJson<serde_json::Map<String, serde_json::Value>>,
        pub issued_to: Option<UserId>,
        pub issued_by: String,
        pub expires_at: Time,
        pub revoked_at: Option<Time>,
        pub revoked_by: Option<String>,
        pub last_used_at: Option<Time>,
        pub use_count: i64,
    }
    oauth_grant = "oauth_grants" (id: TokenId) {
        pub terms: AsJson<crate::oauth::GrantTerms>,
        /// How often it has been exchanged. The code is turn 0, and each refresh token is the next.
        pub turn: i64,
        pub overlap_ends_at: Time,
    }
    upstream_account = "upstream_accounts" (id: AccountId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub connection_id: ConnectionId,
        /// None for the connection's own.
        pub user_id: Option<UserId>,
        pub connected_by: String,
        /// None once it can no longer be refreshed, and for client credentials before the first token.
        pub sealed: Option<String>,
        /// How often it has been renewed.
        pub turn: i64,
        /// The lease of the process that is renewing it.
        pub renewal_ends_at: Time,
        /// What the server has asked for and not been given.
        pub wanted_scope: String,
    }
    identity = "identities" (issuer: String, subject: String) {
        pub user_id: UserId,
        /// When the provider said what the user's roles now rest on.
        pub roles_as_of: Time,
    }
    policy = "policies" (id: PolicyId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: Option<EnvironmentId>,
        pub name: String,
        pub description: String,
        pub enabled: bool,
        pub version: i32,
    }
    policy_rule = "policy_rules" (id: RuleId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub policy_id: PolicyId,
        pub action: RuleAction,
        pub spec: AsJson<RuleSpec>,
    }
    policy_binding = "policy_bindings" (id: BindingId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub policy_id: PolicyId,
        pub scope: AsJson<BindingScope>,
        pub priority: i32,
    }
    audit_head = "audit_heads" (organization_id: OrganizationId) {
        pub sequence: i64,
        pub hash: Vec<u8>,
        pub time: Time,
        pub seal: Vec<u8>,
        pub configuration_version: i64,
    }
    audit_posting = "audit_postings" (organization_id: OrganizationId, block: i64, term: Vec<u8>) {
        pub places: Vec<u8>,
    }
    audit_expiry = "audit_expiries" (organization_id: OrganizationId) {
        /// The sequence that the chain's latest `audit.expire` names.
        pub announced_through: i64,
        pub announced_at: Time,
        pub erased_through: i64,
    }
    restoration = "restorations" (backed_up_at: Time) {
        /// `None` in a backup, until it is first served.
        pub started_at: Option<Time>,
    }
    approval = "approvals" (id: ApprovalId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub run_id: RunId,
        pub caller_id: Uuid,
        /// The same for identical calls.
        pub fingerprint: Vec<u8>,
        pub request: AsJson<Request>,
        pub status: ApprovalStatus,
        pub expires_at: Time,
        pub verdict: AsJson<Option<Verdict>>,
        /// The process that executes it.
        pub instance_id: Option<i64>,
        /// When its caller first got the outcome.
        pub delivered_at: Option<Time>,
    }
    approval_content = "approval_contents" (id: ApprovalId) {
        pub organization_id: OrganizationId,
        pub arguments: String,
        pub outcome: Option<String>,
    }
    exposure = "exposures" (caller_id: Uuid, organization_id: OrganizationId, kind: Reading, source: String) {
        pub ends_at: Time,
    }
    halt = "halts" (id: Uuid) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub object_id: Uuid,
        pub halted_by: String,
        pub reason: String,
    }
    price = "prices" (id: PriceId) {
        pub created_at: Time,
        pub updated_at: Time,
        pub organization_id: OrganizationId,
        pub terms: AsJson<PriceTerms>,
    }
    budget_month = "budget_months" (holder_id: Uuid, month: i64) {
        /// With what running calls have reserved.
        pub spent: Money,
    }
    provider = "providers" (id: ProviderId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub name: String,
        pub updated_at: Time,
        pub settings: AsJson<ProviderSettings>,
        pub sealed_key: Option<String>,
    }
    plan_version = "plan_versions" (id: PlanVersionId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub name: String,
        pub source: String,
        pub pinned_tools: AsJson<PinnedTools>,
        pub published_by: String,
    }
    plan_run = "plan_runs" (id: RunId) {
        pub created_at: Time,
        pub organization_id: OrganizationId,
        pub environment_id: EnvironmentId,
        pub name: String,
        pub updated_at: Time,
        pub plan_version_id: PlanVersionId,
        pub cause: AsJson<Cause>,
        pub status: PlanStatus,
        pub report: AsJson<Report>,
        pub sealed_progress: String,
        /// Whether the current tool call has been sent, or its sealed outcome.
        pub call_state: Option<String>,
        /// The process that is working on it.
        pub instance_id: Option<i64>,
        pub waiting_on: Option<ApprovalId>,
        /// With `signature_key`: what makes a repeated trigger the same run.
        pub delivery_key: Option<Vec<u8>>,
        pub signature_key: Option<Vec<u8>>,
    }
    canvas = "canvases" (organization_id: OrganizationId, name: String) {
        pub layout: AsJson<crate::designer::Layout>,
    }
    instance = "instances" (id: i64) {
        pub lease_ends_at: Time,
        pub settled: AsJson<std::collections::HashMap<OrganizationId, i64>>,
    }
}
