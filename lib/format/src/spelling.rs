//! Gives equal keys equal bytes, and changes none as long as all come from one producer.

use std::borrow::Cow;

use weir_expr::JsonSpelling;

use crate::codec::Kind;
use crate::{Codec, FormatError, avro};

/// The spelling of the keys that meet in one place. What is seen first decides it.
#[derive(Debug, Default)]
pub struct KeySpelling {
    json: JsonSpelling,
    /// An Avro key has the first of these schemas that can hold it.
    schemas: Vec<u32>,
}

impl KeySpelling {
    /// Learns from keys that are stored, and tells whether they have one spelling.
    pub fn adopt(&mut self, codec: &Codec, stored: &[impl AsRef<[u8]>]) -> Result<bool, FormatError> {
        for key in stored.iter().map(AsRef::as_ref) {
            // It would have had the other schema, if that had come first.
            if *self.respell(codec, key)? != *key
                && let (Kind::Avro(_), Some(id)) = (&codec.kind, avro::schema_id(key))
            {
                self.schemas.retain(|known| *known != id);
                self.schemas.insert(0, id);
            }
        }
        stored
            .iter()
            .try_fold(true, |agree, key| Ok(agree && *self.respell(codec, key.as_ref())? == *key.as_ref()))
    }

    /// A key that cannot be read stays as it is.
    pub fn respell<'a>(&mut self, codec: &Codec, key: &'a [u8]) -> Result<Cow<'a, [u8]>, FormatError> {
        let respelled = match (&codec.kind, avro::schema_id(key)) {
            (Kind::Json, _) => str::from_utf8(key).ok().and_then(|text| self.json.respell(text)),
            (Kind::Avro(codec), Some(id)) => self.reschema(codec, key, id)?,
            (Kind::Avro(_), None) | (Kind::Primitive(_), _) => None,
        };
        Ok(respelled.filter(|respelled| respelled != key).map_or(key.into(), Cow::Owned))
    }

    fn reschema(&mut self, codec: &avro::Codec, key: &[u8], id: u32) -> Result<Option<Vec<u8>>, FormatError> {
        for earlier in self.schemas.iter().take_while(|known| **known != id) {
            match codec.rewrite_key(key, *earlier) {
                Ok(rewritten) => return Ok(Some(rewritten)),
                Err(FormatError::Invalid(_)) => {}
                Err(other) => return Err(other),
            }
        }
        self.schemas.extend((!self.schemas.contains(&id)).then_some(id));
        Ok(None)
    }
}
