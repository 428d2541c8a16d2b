use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! random_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(into = "String", try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(Uuid);

        impl $name {
            /// Random throughout, so that a short prefix is already unique.
            pub fn random() -> Self {
                Self(Uuid::new_v4())
            }

            /// The prefix that people are shown and asked to type.
            pub fn short(&self) -> String {
                self.to_string()[..8].to_owned()
            }
        }

        impl Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.simple().fmt(f)
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = uuid::Error;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

random_id!(
    /// One attempt, as 32 hex digits.
    RunId
);
random_id!(
    /// What someone asked for. It groups its runs.
    RequestId
);
random_id!(
    /// The worst-case cost of one model call, held until the call is settled.
    ReservationId
);
random_id!(OrgId);
random_id!(TeamId);
random_id!(UserId);
random_id!(PrincipalId);
random_id!(RepoId);
random_id!(TokenId);
random_id!(
    /// A connection to an MCP server.
    McpId
);
random_id!(
    /// A place that callbacks may be sent to.
    EndpointId
);
random_id!(
    /// One callback, through all its attempts.
    DeliveryId
);

impl OrgId {
    /// Every home has this one.
    pub const DEFAULT: Self = Self(Uuid::from_u128(1));
}

impl TeamId {
    /// Every home has this one, in the default organization.
    pub const DEFAULT: Self = Self(Uuid::from_u128(2));
}

impl UserId {
    /// The first administrator, who is also whoever uses the home without a server.
    pub const FIRST: Self = Self(Uuid::from_u128(3));
}
