//! Maps and sets that iterate in an order decided by their history, never by their hashes.

pub(crate) use foldhash::fast::FixedState as Hasher;

pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, Hasher>;
pub(crate) type Set<K> = indexmap::IndexSet<K, Hasher>;

/// Gives back the memory of a map that has emptied after a burst, in amortised constant time.
pub(crate) fn trim<K, V>(map: &mut Map<K, V>) {
    if map.capacity() > 64 && map.len() < map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
}
