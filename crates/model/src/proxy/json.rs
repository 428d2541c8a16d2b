//! A request's JSON as a tree of places in its text, made in one pass that copies no string.
//!
//! Unlike a `Value` it keeps duplicate keys and escapes, so they can be judged, and it lets a value
//! be replaced while every other byte stays.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// More than a million tokens can hold, and few enough that the tree stays small.
const MAX_VALUES: usize = 500_000;

pub(super) enum Json<'a> {
    Object(Vec<Field<'a>>),
    Array(Vec<Json<'a>>),
    /// A field's string, number, boolean or null, as it is written.
    Plain(&'a str),
    /// The same in an array, where nothing needs its text.
    Element,
}

pub(super) struct Field<'a> {
    /// As it is written, without its quotes.
    pub key: &'a str,
    pub value: Json<'a>,
}

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let json = Reader { text, values: &Cell::new(0) }.deserialize(&mut parser)?;
        parser.end().map(|()| json)
    }

    pub fn fields(&self) -> &[Field<'a>] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().find(|field| field.key == key).map(|field| &field.value)
    }

    pub fn plain(&self) -> Option<&'a str> {
        if let Self::Plain(text) = self { Some(text) } else { None }
    }

    /// A string as it is written, without its quotes.
    pub fn text(&self) -> Option<&'a str> {
        self.plain()?.strip_prefix('"')?.strip_suffix('"')
    }

    /// Null or an empty list, which ask for nothing.
    pub fn is_nothing(&self) -> bool {
        matches!(self, Self::Plain("null")) || matches!(self, Self::Array(all) if all.is_empty())
    }
}

/// Where `part`, which is a slice of `text`, stands in it.
pub(super) fn span(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

#[derive(Clone, Copy)]
struct Reader<'a, 'c> {
    text: &'a str,
    values: &'c Cell<usize>,
}

impl Reader<'_, '_> {
    fn count<E: de::Error>(self) -> Result<(), E> {
        self.values.update(|values| values + 1);
        if self.values.get() > MAX_VALUES {
            return Err(E::custom(format_args!("it has over {MAX_VALUES} values")));
        }
        Ok(())
    }

    /// Looks ahead, since serde can tell what a value is only by decoding it.
    fn nests_after(self, key: &str) -> bool {
        let rest = &self.text.as_bytes()[span(self.text, key).end..];
        let first = rest.iter().find(|byte| **byte != b':' && !byte.is_ascii_whitespace());
        matches!(first, Some(b'{' | b'['))
    }
}

impl<'a> DeserializeSeed<'a> for Reader<'a, '_> {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<Json<'a>, D::Error> {
        self.count()?;
        parser.deserialize_any(self)
    }
}

macro_rules! elements {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Json::Element)
        }
    )*};
}

impl<'a> Visitor<'a> for Reader<'a, '_> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        let mut fields = Vec::new();
        while let Some(quoted) = object.next_key::<&RawValue>()?.map(RawValue::get) {
            let value = if self.nests_after(quoted) {
                object.next_value_seed(self)?
            } else {
                self.count()?;
                Json::Plain(object.next_value::<&RawValue>()?.get())
            };
            fields.push(Field { key: &quoted[1..quoted.len() - 1], value });
        }
        Ok(Json::Object(fields))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Json<'a>, A::Error> {
        let elements = std::iter::from_fn(|| array.next_element_seed(self).transpose());
        elements.collect::<Result<_, _>>().map(Json::Array)
    }

    elements!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}
