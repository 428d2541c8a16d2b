//! A map that knows which of its rows must be stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use lockwork_core::{Code, Error, Record, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) fn unreadable(record: &Record, why: impl Display) -> Error {
    Error::new(
        Code::StoreUnavailable,
        format!("one of the store's {} cannot be read: {why}", record.kind),
        "upgrade Lockwork if a newer one wrote it, or restore the store from a backup",
    )
}

/// A clone shares all that neither side changes.
#[derive(Clone)]
pub(crate) struct Table<K, V> {
    rows: Arc<BTreeMap<K, Arc<V>>>,
    changed: BTreeSet<K>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: Arc::default(), changed: BTreeSet::new() }
    }
}

impl<K: Clone + Ord + Display + FromStr<Err: Display>, V: Clone + Serialize + DeserializeOwned>
    Table<K, V>
{
    pub fn get(&self, key: &K) -> Option<&V> {
        self.rows.get(key).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, value)| (key, &**value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.rows.values().map(Arc::as_ref)
    }

    /// Returns the row, for the answer.
    pub fn put(&mut self, key: K, value: V) -> V {
        self.changed.insert(key.clone());
        self.preset(key, value.clone());
        value
    }

    pub fn remove(&mut self, key: K) {
        Arc::make_mut(&mut self.rows).remove(&key);
        self.changed.insert(key);
    }

    /// Adds a row that is not to be stored.
    pub fn preset(&mut self, key: K, value: V) {
        Arc::make_mut(&mut self.rows).insert(key, Arc::new(value));
    }

    pub fn load(&mut self, record: &Record) -> Result<()> {
        let key = record.key.parse().map_err(|why| unreadable(record, why))?;
        match serde_json::from_str(&record.body).map_err(|why| unreadable(record, why))? {
            Some(value) => self.preset(key, value),
            None => drop(Arc::make_mut(&mut self.rows).remove(&key)),
        }
        Ok(())
    }

    pub fn take_changes(&mut self, kind: &str) -> Result<Vec<Record>> {
        let record = |key: K| {
            let body = serde_json::to_string(&self.rows.get(&key)).map_err(Error::internal)?;
            Ok(Record { kind: kind.to_owned(), key: key.to_string(), body })
        };
        std::mem::take(&mut self.changed).into_iter().map(record).collect()
    }
}

impl<V> Table<String, V> {
    /// The rows of one name's numbered series, oldest first. See [`numbered`].
    pub fn series(&self, name: &str) -> impl DoubleEndedIterator<Item = &V> + use<'_, V> {
        self.rows.range(numbered(name, 0)..=numbered(name, u32::MAX)).map(|(_, value)| &**value)
    }
}

/// A key that sorts by its number.
pub(crate) fn numbered(name: &str, number: u32) -> String {
    format!("{}@{number:010}", name.to_ascii_lowercase())
}
