//! The one table of what each role may do.

use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

/// Each role holds every right of the roles before it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    EnumIter,
    DeriveActiveEnum,
)]
#[serde(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Analyst,
    Operator,
    Admin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter)]
pub enum Right {
    /// Environments, connections, tools, agents and policies. Never a secret.
    ReadConfiguration,
    /// Who called which tool, and how it ended.
    ReadRuns,
    /// The audit log, and with it the arguments and results of calls.
    ReadAudit,
    /// Ask what the gate would decide.
    Explain,
    ActAsAgent,
    /// Test a connection and list its tools again.
    OperateConnections,
    /// Throw a kill switch. Clearing one is a change of configuration.
    Halt,
    ChangeConfiguration,
    /// Members, API keys and agents' tokens.
    ManageAccess,
}

impl Right {
    pub fn least_role(self) -> Role {
        match self {
            Self::ReadConfiguration | Self::ReadRuns => Role::Viewer,
            Self::ReadAudit | Self::Explain => Role::Analyst,
            Self::ActAsAgent | Self::OperateConnections | Self::Halt => Role::Operator,
            Self::ChangeConfiguration | Self::ManageAccess => Role::Admin,
        }
    }
}

impl Role {
    pub fn holds(self, right: Right) -> bool {
        self >= right.least_role()
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::try_from_value(&name.to_lowercase()).map_err(|_| "a role is viewer, analyst, operator or admin")
    }
}

#[cfg(test)]
mod tests {
    use sea_orm::Iterable;

    use super::*;

    #[test]
    fn the_grid_of_roles_and_rights() {
        let row = |right| {
            let roles: Vec<_> = Role::iter().filter(|role| role.holds(right)).map(|role| role.to_string()).collect();
            format!("{right:?}: {}", roles.join(", "))
        };
        insta::assert_snapshot!(Right::iter().map(row).collect::<Vec<_>>().join("\n"), @"
        ReadConfiguration: viewer, analyst, operator, admin
        ReadRuns: viewer, analyst, operator, admin
        ReadAudit: analyst, operator, admin
        Explain: analyst, operator, admin
        ActAsAgent: operator, admin
        OperateConnections: operator, admin
        Halt: operator, admin
        ChangeConfiguration: admin
        ManageAccess: admin
        ");
    }
}
