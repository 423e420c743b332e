use std::path::Component;

use keelwatch_controllers::mirror::fuzzing::path_of;
use keelwatch_core::registrar::Held;
use keelwatch_core::{Gvk, Key};
use keelwatch_fuzz::parts;

/// Each object has a file of its own inside the folder, even where case is ignored.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [group, version, kind, namespace, name, other_namespace, other_name] = parts(&text, '\n');
    let keys = [Key::namespaced(namespace, name), Key::namespaced(other_namespace, other_name)];
    let [one, other] = keys.clone().map(|key| {
        let depth = 2 + usize::from(key.namespace().is_some());
        let path = path_of(&Held::new(Gvk::new(group, version, kind), key));
        assert_eq!(path.components().count(), depth, "{path:?}");
        for part in path.components() {
            let Component::Normal(part) = part else { panic!("{path:?} leaves the folder") };
            let part = part.to_str().unwrap();
            assert!(part.len() <= 255 && !part.starts_with(['.', '-']), "{path:?}");
            assert!(part.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~".contains(&it)));
        }
        path.to_str().unwrap().to_ascii_lowercase()
    });
    assert_eq!(one == other, keys[0] == keys[1], "{one} and {other}");
}
