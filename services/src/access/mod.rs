//! Who is calling, and what they may do: tenants, people, agents and their credentials.

mod accounts;
mod agents;
mod bearer;
mod caller;
mod environments;
mod identities;
mod invitations;
mod key_makers;
mod keys;
mod members;
mod organizations;
mod owners;
mod passwords;
mod rights;
mod sessions;
mod steps;
mod tokens;

pub use accounts::{Account, AccountInput, Registration, SignedIn, User};
pub use agents::{Agent, AgentInput, AgentMode};
pub(crate) use agents::{AgentProfile, LiveAgent};
pub(crate) use bearer::{Access, Bearer, EXPIRED, Tokens, VerifiedToken};
pub use caller::{Caller, Claims, FOREIGN_TENANT};
pub(crate) use caller::{CredentialId, Identity};
pub(crate) use environments::FIRST_ENVIRONMENT;
pub use environments::{Environment, EnvironmentInput, Stage};
pub(crate) use identities::Vouched;
pub use invitations::{Invitation, InvitationInput, IssuedInvitation};
pub(crate) use keys::keep_or_replace_key;
pub use keys::{ApiKey, IssuedKey, KeyInput};
pub(crate) use members::LiveMember;
pub use members::{Member, MemberInput};
pub(crate) use organizations::check_organization_name;
pub use organizations::{Organization, OrganizationInput};
pub use owners::Record;
pub(crate) use passwords::Passwords;
pub use rights::{Right, Role};
pub use sessions::{SessionStore, SessionUser};
pub(crate) use steps::StepIdentity;
pub use tokens::{IssuedToken, TokenInfo, TokenInput, TokenScope};

/// A credential leaves in one reply, the one that issues it.
pub(crate) fn reveal<S: serde::Serializer>(secret: &secrecy::SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secrecy::ExposeSecret::expose_secret(secret))
}
