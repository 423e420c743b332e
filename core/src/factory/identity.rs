use alloc::string::String;
use core::fmt;

use crate::{Printable, ResourceType};

/// Everything that decides what an informer holds. Requests for equal identities share one.
///
/// ```
/// use keelwatch_core::ResourceType;
/// use keelwatch_core::factory::Identity;
///
/// let identity = Identity::new(ResourceType::new("", "v1", "Pod", "pods"))
///     .with_namespace("shop")
///     .with_labels("app=cart");
/// assert_eq!(identity.to_string(), "pods in shop with labels app=cart");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Identity {
    resource: ResourceType,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    metadata_only: bool,
    transform: Option<u64>,
}

impl Identity {
    /// All objects of `resource`, whole, in all namespaces.
    pub fn new(resource: ResourceType) -> Self {
        Self {
            resource,
            namespace: None,
            labels: None,
            fields: None,
            metadata_only: false,
            transform: None,
        }
    }

    /// Only objects in `namespace`.
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Only objects that match this label selector, and any given before. A blank one matches all.
    pub fn with_labels(mut self, selector: &str) -> Self {
        narrow(&mut self.labels, selector);
        self
    }

    /// Only objects that match this field selector, and any given before. A blank one matches all.
    pub fn with_fields(mut self, selector: &str) -> Self {
        narrow(&mut self.fields, selector);
        self
    }

    /// Only the objects' metadata.
    pub fn with_metadata_only(mut self, metadata_only: bool) -> Self {
        self.metadata_only = metadata_only;
        self
    }

    /// Objects as changed on arrival by the transform that the caller knows by this number.
    #[doc(hidden)]
    pub fn with_transform(mut self, transform: Option<u64>) -> Self {
        self.transform = transform;
        self
    }

    /// The resource.
    pub fn resource(&self) -> &ResourceType {
        &self.resource
    }

    /// The one namespace, or `None` for all.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The label selector.
    pub fn labels(&self) -> Option<&str> {
        self.labels.as_deref()
    }

    /// The field selector.
    pub fn fields(&self) -> Option<&str> {
        self.fields.as_deref()
    }

    /// Whether only metadata is wanted.
    pub fn is_metadata_only(&self) -> bool {
        self.metadata_only
    }
}

fn narrow(selector: &mut Option<String>, more: &str) {
    if !more.trim().is_empty() {
        *selector = Some(selector.take().map_or(more.into(), |so_far| so_far + "," + more));
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.resource.fmt(f)?;
        let parts = [
            ("in", self.namespace()),
            ("with labels", self.labels()),
            ("with fields", self.fields()),
        ];
        for (words, part) in parts {
            if let Some(part) = part {
                write!(f, " {words} {}", Printable::new(part))?;
            }
        }
        if self.metadata_only {
            f.write_str(" (metadata only)")?;
        }
        Ok(())
    }
}
