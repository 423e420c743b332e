use keelwatch_core::ResourceType;
use keelwatch_core::factory::Identity;
use keelwatch_core::storage_watch::{Decoded, Entry};
use keelwatch_fuzz::parts;
use keelwatch_wire::storage::{Codec, Layout};
use serde_json::json;

/// A selection has its own objects, and none of a neighbouring kind or namespace.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [prefix, group, plural, namespace, name, other] = parts(&text, '\n');
    let layout = Layout::new(prefix);
    let all = |plural: &str| Identity::new(ResourceType::new(group, "v1", "Thing", plural));
    let Ok(selection) = layout.select(&all(plural).with_namespace(namespace)) else { return };
    let start = str::from_utf8(selection.range().start()).unwrap();

    let root = prefix.split('/').filter(|it| !it.is_empty());
    assert!(root.zip(start.split('/').skip(1)).all(|(asked, found)| asked == found));
    assert!(start.ends_with(&format!("/{namespace}/")) && !start.contains("//"), "{start}");
    let kind = layout.select(&all(plural)).unwrap();
    assert!(kind.range().contains(start.as_bytes()));
    if let Ok(neighbour) = layout.select(&all(plural).with_namespace(other)) {
        assert_eq!(neighbour.range().contains(start.as_bytes()), other == namespace);
    }

    let key = format!("{start}{name}");
    assert!(selection.range().contains(key.as_bytes()));
    for stored in [name, other] {
        let value = json!({ "metadata": { "namespace": namespace, "name": stored } }).to_string();
        let decoded = selection.decode(&Codec::default(), &Entry::new(&*key, value, 1));
        let belongs = stored == name && !name.is_empty();
        assert_eq!(matches!(decoded, Decoded::Wanted(_)), belongs, "{stored:?} at {key:?}");
    }
}
