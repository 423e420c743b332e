//! Works out how much memory a value takes, by watching it being deserialized.
//!
//! A library cannot ask the allocator, and users' types share no trait that would tell. But serde
//! shows the size of every element and whether it owns anything. What is skipped costs nothing.
//!
//! On the way it can tell each list its length, which serde_json does not. Otherwise a `Vec` has room
//! for at least four elements, and a Pod takes a tenth more.

use std::cell::Cell;
use std::fmt;
use std::mem::needs_drop;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, IgnoredAny, MapAccess,
    SeqAccess, VariantAccess, Visitor,
};

/// The value of `json`, which must be valid, and about how many bytes it takes in an `Arc`.
/// To `count_lists` takes a second look at each.
pub(crate) fn weigh<T: DeserializeOwned>(
    json: &str,
    count_lists: bool,
) -> serde_json::Result<(T, usize)> {
    let total = Cell::new(allocation(2 * size_of::<usize>() + size_of::<T>()));
    let scale =
        Scale { total, json: if count_lists { json } else { "" }, after_string: Cell::new("") };
    let inner = &mut serde_json::Deserializer::from_str(json);
    let value = T::deserialize(Source { inner, scale: &scale, room: size_of::<T>() })?;
    Ok((value, scale.total.get()))
}

struct Scale<'a> {
    total: Cell<usize>,
    json: &'a str,
    /// The JSON from the end of the string that was read last, unless a list has come since.
    after_string: Cell<&'a str>,
}

impl<'a> Scale<'a> {
    fn add(&self, bytes: usize) {
        self.total.set(self.total.get().saturating_add(bytes));
    }

    /// Only the strings that serde_json lends tell how far it has come.
    #[inline]
    fn pass(&self, string: &str) {
        let start = string.as_ptr().addr().wrapping_sub(self.json.as_ptr().addr());
        self.after_string
            .set(self.json.get(start.wrapping_add(string.len())..).unwrap_or_default());
    }

    /// The JSON from the list that begins now, if that is the value of a plain key.
    fn take_list(&self) -> Option<&'a str> {
        self.after_string.take().strip_prefix("\":").filter(|rest| rest.starts_with('['))
    }
}

/// Of the list that `json` begins with.
fn length_of(json: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<Vec<IgnoredAny>>();
    Some(values.next()?.ok()?.len())
}

/// With a header and rounding, as the usual allocators have.
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

/// A `BTreeMap`, whose nodes have room for 11 entries and are left with 7 by keys that come in order.
fn map(count: usize, entry: usize) -> usize {
    let nodes = if count <= 11 { count.min(1) } else { count / 6 + 1 };
    nodes * allocation(11 * entry + 16)
}

/// A deserializer whose value goes into `room` bytes. A larger one must be in a `Box`.
struct Source<'a, D> {
    inner: D,
    scale: &'a Scale<'a>,
    room: usize,
}

/// A visitor, a seed, or the access to an enum.
struct Part<'a, T> {
    inner: T,
    scale: &'a Scale<'a>,
    /// The items of a struct or a tuple lie within it.
    is_collection: bool,
}

impl<'a, T> Part<'a, T> {
    fn new(inner: T, scale: &'a Scale<'a>) -> Self {
        Self { inner, scale, is_collection: false }
    }
}

/// The access to a sequence or a map.
struct Items<'a, A> {
    inner: A,
    scale: &'a Scale<'a>,
    count: usize,
    /// The JSON from the start of a list.
    list: Option<&'a str>,
    /// Its length, once that has been asked for.
    length: Cell<Option<usize>>,
    key_bytes: usize,
    /// The least seen, since a struct with a flattened field passes for a map too.
    value_bytes: usize,
}

macro_rules! deserialize {
    ($is_collection:literal: $($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* inner: V) -> Result<V::Value, D::Error> {
            if size_of::<V::Value>() > self.room && self.room == size_of::<usize>() {
                self.scale.add(allocation(size_of::<V::Value>()));
            }
            let is_collection = $is_collection && needs_drop::<V::Value>();
            self.inner.$method($($name,)* Part { inner, scale: self.scale, is_collection })
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Source<'_, D> {
    type Error = D::Error;

    deserialize!(true: deserialize_any() deserialize_seq() deserialize_map());
    deserialize!(false:
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_identifier()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    );

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.scale.after_string.take();
        self.inner.deserialize_ignored_any(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! visit {
    ($($method:ident($type:ty))*; $($text_method:ident($text_type:ty))*) => {
        $(#[inline]
        fn $method<E: Error>(self, value: $type) -> Result<V::Value, E> {
            self.inner.$method(value)
        })*
        $(#[inline]
        fn $text_method<E: Error>(self, text: $text_type) -> Result<V::Value, E> {
            self.add_text(text.len());
            self.inner.$text_method(text)
        })*
    };
}

impl<'de, V: Visitor<'de>> Part<'_, V> {
    fn add_text(&self, bytes: usize) {
        if needs_drop::<V::Value>() {
            self.scale.add(allocation(bytes));
        }
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Part<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    visit!(
        visit_bool(bool) visit_char(char) visit_f32(f32) visit_f64(f64)
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128);
        visit_str(&str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    );

    #[inline]
    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<V::Value, E> {
        self.scale.pass(text);
        self.add_text(text.len());
        self.inner.visit_borrowed_str(text)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    #[inline]
    fn visit_some<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Source { inner, scale: self.scale, room: size_of::<V::Value>() })
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<V::Value, D::Error> {
        let room = size_of::<V::Value>();
        self.inner.visit_newtype_struct(Source { inner, scale: self.scale, room })
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let mut items = Items { list: self.scale.take_list(), ..Items::new(access, self.scale) };
        let value = self.inner.visit_seq(&mut items);
        if self.is_collection && items.count > 0 {
            let grown = items.count.next_power_of_two().max(4);
            self.scale.add(allocation(items.length.get().unwrap_or(grown) * items.value_bytes));
        }
        value
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let mut items = Items::new(access, self.scale);
        let value = self.inner.visit_map(&mut items);
        if self.is_collection && items.count > 0 {
            self.scale.add(map(items.count, items.key_bytes + items.value_bytes));
        }
        value
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(Part::new(access, self.scale))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Part<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Source { inner, scale: self.scale, room: size_of::<S::Value>() })
    }
}

impl<'a, A> Items<'a, A> {
    fn new(inner: A, scale: &'a Scale<'a>) -> Self {
        Self {
            inner,
            scale,
            count: 0,
            list: None,
            length: Cell::new(None),
            key_bytes: 0,
            value_bytes: usize::MAX,
        }
    }

    fn count<T>(&mut self) {
        self.count += 1;
        self.value_bytes = self.value_bytes.min(size_of::<T>());
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Items<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let element = self.inner.next_element_seed(Part::new(seed, self.scale));
        if matches!(element, Ok(Some(_))) {
            self.count::<S::Value>();
        }
        element
    }

    fn size_hint(&self) -> Option<usize> {
        self.length.set(self.length.get().or_else(|| length_of(self.list?)));
        self.length.get()?.checked_sub(self.count)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Items<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.key_bytes = size_of::<S::Value>();
        self.inner.next_key_seed(Part::new(seed, self.scale))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.count::<S::Value>();
        self.inner.next_value_seed(Part::new(seed, self.scale))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Part<'a, A> {
    type Error = A::Error;
    type Variant = Part<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, variant) = self.inner.variant_seed(seed)?;
        Ok((name, Part::new(variant, self.scale)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Part<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(Part::new(seed, self.scale))
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, A::Error> {
        self.inner.tuple_variant(len, Part::new(visitor, self.scale))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        self.inner.struct_variant(fields, Part::new(visitor, self.scale))
    }
}
