use alloc::string::String;
use core::fmt;

use crate::Printable;
use crate::gvk::api_version;

/// One version of a kind of object, as an API server serves it.
///
/// It displays as kubectl spells it.
///
/// ```
/// use keelwatch_core::ResourceType;
///
/// let deployments = ResourceType::new("apps", "v1", "Deployment", "deployments");
/// assert_eq!(deployments.api_version(), "apps/v1");
/// assert_eq!(deployments.to_string(), "deployments.v1.apps");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceType {
    group: String,
    version: String,
    kind: String,
    plural: String,
}

impl ResourceType {
    /// A resource. The group of the core API is empty.
    pub fn new(
        group: impl Into<String>,
        version: impl Into<String>,
        kind: impl Into<String>,
        plural: impl Into<String>,
    ) -> Self {
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
        }
    }

    /// The API group, such as `apps`.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The API version within the group, such as `v1`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The `kind` of its objects, such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its name in URLs and RBAC rules, such as `deployments`.
    pub fn plural(&self) -> &str {
        &self.plural
    }

    /// The `apiVersion` of its objects, such as `apps/v1`.
    pub fn api_version(&self) -> String {
        api_version(&self.group, &self.version)
    }
}

impl fmt::Display for ResourceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable::new(&self.plural).fmt(f)?;
        if !self.group.is_empty() {
            write!(f, ".{}.{}", Printable::new(&self.version), Printable::new(&self.group))?;
        }
        Ok(())
    }
}
