use std::borrow::Borrow;
use std::hash::{DefaultHasher, Hasher};

use kube::Resource;
use serde::{Deserialize, Serialize};

/// A digest of every field of some objects, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contents {
    /// How many there are.
    pub count: usize,
    /// Of all but `managedFields`.
    pub rest: u64,
    /// Of `managedFields`.
    pub managed_fields: u64,
}

impl Contents {
    /// Takes in more objects.
    pub fn add<K: Resource + Clone + Serialize>(
        &mut self,
        objects: impl IntoIterator<Item: Borrow<K>>,
    ) {
        for object in objects {
            let mut object = object.borrow().clone();
            let managed_fields = object.meta_mut().managed_fields.take();
            self.count += 1;
            self.rest = self.rest.wrapping_add(hash(&object));
            self.managed_fields = self.managed_fields.wrapping_add(hash(&managed_fields));
        }
    }
}

fn hash(value: &impl Serialize) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(value).unwrap());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn of(maps: &[(&str, &str, &str)]) -> Contents {
        let mut contents = Contents::default();
        contents.add::<ConfigMap>(maps.iter().map(|(name, manager, value)| {
            let metadata = json!({ "name": name, "managedFields": [{ "manager": manager }] });
            let map = json!({ "metadata": metadata, "data": { "key": value } });
            serde_json::from_value::<ConfigMap>(map).unwrap()
        }));
        contents
    }

    #[test]
    fn any_field_counts_but_order_does_not() {
        let (a, b) = (("a", "m", "1"), ("b", "m", "1"));
        assert_eq!(of(&[a, b]), of(&[b, a]));
        assert_ne!(of(&[a, b]).rest, of(&[a, ("b", "m", "2")]).rest);
        let remanaged = of(&[a, ("b", "n", "1")]);
        assert_eq!(remanaged.rest, of(&[a, b]).rest);
        assert_ne!(remanaged.managed_fields, of(&[a, b]).managed_fields);
    }
}
