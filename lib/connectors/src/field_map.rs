//! A tool's `map`: our names for fields, and the upstream's.

use std::collections::BTreeMap;

use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::{Json, Object};
use serde_json::Value;

use super::{ConnectorError, SetupError};

#[derive(Debug, Default)]
pub(super) struct FieldMap {
    theirs_by_ours: BTreeMap<String, String>,
    ours_by_theirs: BTreeMap<String, String>,
}

impl FieldMap {
    pub(super) fn new(map: &BTreeMap<String, String>) -> Result<Self, SetupError> {
        let mut ours_by_theirs = BTreeMap::new();
        for (ours, theirs) in map {
            if let Some(other) = ours_by_theirs.insert(theirs.clone(), ours.clone()) {
                return Err(SetupError::MappedTwice {
                    first: other,
                    second: ours.clone(),
                    theirs: theirs.clone(),
                });
            }
        }
        Ok(Self { theirs_by_ours: map.clone(), ours_by_theirs })
    }

    /// The name under which an argument is sent.
    pub(super) fn outward<'a>(&'a self, name: &'a str) -> Result<&'a str, ConnectorError> {
        match (self.theirs_by_ours.get(name), self.ours_by_theirs.get(name)) {
            (Some(theirs), _) => Ok(theirs),
            // Policy judged the field under our name; under theirs it would reach the upstream unchecked.
            (None, Some(ours)) => Err(ConnectorError::invalid(format!("write `{ours}`, not `{name}`"))),
            (None, None) => Ok(name),
        }
    }

    /// All the arguments, under the upstream's names.
    pub(super) fn outward_args(&self, args: &Object) -> Result<Value, ConnectorError> {
        args.iter().map(|(name, value)| Ok((self.outward(name)?, value.clone()))).collect()
    }

    /// A result under our names, at every depth, so that `hide` finds them.
    ///
    /// It copies tokens and builds no tree, so that every number keeps its digits.
    pub(super) fn inward(&self, result: Json) -> Json {
        if self.ours_by_theirs.is_empty() {
            return result;
        }
        let mut renamed = String::with_capacity(result.get().len());
        for token in tokens(result.get()) {
            let is_key = token.kind == TokenKind::Key;
            match is_key.then(|| self.ours_by_theirs.get(&*token.unquoted())).flatten() {
                Some(ours) => renamed.push_str(Json::of(ours).get()),
                None => renamed.push_str(token.text),
            }
        }
        Json::parse(&renamed).unwrap_or(result)
    }
}
