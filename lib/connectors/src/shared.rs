//! Connections that tools share, and that a reload keeps.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::SetupError;

/// A cache of weak references: a value stays for as long as some tool holds it.
pub(crate) struct Shared<Key, Value>(Mutex<Vec<(Key, Weak<Value>)>>);

impl<Key, Value> Default for Shared<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: PartialEq, Value> Shared<Key, Value> {
    pub(crate) fn get_or_make(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<Arc<Value>, SetupError>,
    ) -> Result<Arc<Value>, SetupError> {
        let mut entries = self.0.lock();
        entries.retain(|(_, value)| value.strong_count() > 0);
        if let Some(value) =
            entries.iter().filter(|(known, _)| *known == key).find_map(|(_, value)| value.upgrade())
        {
            return Ok(value);
        }
        let value = make()?;
        entries.push((key, Arc::downgrade(&value)));
        Ok(value)
    }
}
