use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

use crate::head::Head;
use crate::reserved;
use crate::slices::{member, position_in};

/// A change made to every object before it is stored, usually to save memory.
///
/// Informers are shared only if their transforms are the same one: a clone is, but a second
/// transform made from the same closure is not.
///
/// ```
/// use keelwatch_wire::Transform;
///
/// let without_status = Transform::new(|object| {
///     if let Some(fields) = object.as_object_mut() {
///         fields.remove("status");
///     }
/// });
/// assert_eq!(without_status.id(), without_status.clone().id());
/// ```
#[derive(Clone)]
pub struct Transform {
    id: u64,
    edit: Edit,
}

#[derive(Clone)]
pub(crate) enum Edit {
    DropManagedFields,
    Custom(Arc<dyn Fn(&mut Value) + Send + Sync>),
}

impl Transform {
    /// Applies `edit` to each object. It should give equal results for equal objects.
    ///
    /// If it panics, or changes the name, namespace, UID or version, that object is unreadable.
    pub fn new(edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), edit: Edit::Custom(Arc::new(edit)) }
    }

    /// Removes `metadata.managedFields`, without the cost of decoding the object.
    pub fn drop_managed_fields() -> Self {
        Self { id: 0, edit: Edit::DropManagedFields }
    }

    /// Tells this transform from all others in the process.
    #[doc(hidden)]
    pub fn id(&self) -> u64 {
        self.id
    }

    pub(crate) fn edit(&self) -> &Edit {
        &self.edit
    }
}

pub(crate) fn edited_by(edit: &dyn Fn(&mut Value), json: &str) -> Result<String, String> {
    let mut object = reserved::parse(json)
        .map_err(|error| format!("it cannot be decoded for the transform: {error}"))?;
    catch_unwind(AssertUnwindSafe(|| edit(&mut object))).map_err(|_| "the transform panicked")?;
    Ok(object.to_string())
}

/// `None` if there are none. `head` must be that of `json`.
pub(crate) fn without_managed_fields(json: &str, head: &Head<'_>) -> Option<String> {
    let value =
        head.has_managed_fields().then(|| member(json, ["metadata", "managedFields"]))??;
    let start = position_in(json, value);
    let (before, after) = (&json[..start], &json[start + value.len()..]);
    let before_colon = before.trim_ascii_end().trim_end_matches(':').trim_ascii_end();
    Some(match before_colon.strip_suffix(r#""managedFields""#).map(str::trim_ascii_end) {
        Some(rest) if rest.ends_with(',') => [rest.trim_end_matches(','), after].concat(),
        Some(rest) => [rest, after.trim_ascii_start().trim_start_matches(',')].concat(),
        // The key is spelled with escapes.
        None => [before, "null", after].concat(),
    })
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transform").field(&self.id).finish()
    }
}
