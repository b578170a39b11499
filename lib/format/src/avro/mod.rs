//! Avro in the Schema Registry's framing: a zero byte, the schema's id, then the datum.
//!
//! `apache-avro` parses schemas. Data is read and written here, to skip unused fields and to bound
//! the depth and the work that a record can ask for.

mod decimal;
mod declared;
mod defaults;
mod header;
mod key;
mod misfit;
mod read;
mod resolve;
mod schema;
mod shape;
#[cfg(test)]
mod tests;
mod time;
mod typed;
mod write;

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use weir_crds::pipeline::SubjectStrategy;
use weir_expr::{Style, Usage, Value, write_json};

use crate::{Cause, FormatError, Header, Part, RegisteredSchema, SchemaRegistry};
use declared::Declared;
use header::SchemaRef;
use misfit::Misfit;
use resolve::Resolution;
use schema::Schema;
pub use shape::shape_of;
pub use typed::JsonToAvro;
use write::Origin;

const MAGIC: u8 = 0;
const FRAME_BYTES: usize = 5;

pub(super) struct Codec {
    registry: Arc<dyn SchemaRegistry>,
    topic: String,
    part: Part,
    /// The one that goes by the topic.
    subject: String,
    declared: Option<Arc<Declared>>,
    reader: Option<Arc<Schema>>,
    /// With its id. Fetched at the first write and then kept, so equal values give equal bytes.
    latest: OnceLock<(u32, Schema)>,
    writers: Cache<u32, Arc<WriterSchema>>,
    guids: Cache<u128, u32>,
}

/// A schema that records were written with.
struct WriterSchema {
    schema: Schema,
    /// To the reader's schema, if there is one.
    resolution: Option<Resolution>,
}

type Cache<K, V> = RwLock<HashMap<K, V, foldhash::fast::RandomState>>;

#[inline]
fn cached<K: Eq + Hash, V: Clone>(
    cache: &Cache<K, V>,
    key: K,
    fetch: impl FnOnce() -> Result<V, FormatError>,
) -> Result<V, FormatError> {
    if let Some(known) = cache.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
        return Ok(known.clone());
    }
    let fetched = fetch()?;
    cache.write().unwrap_or_else(PoisonError::into_inner).insert(key, fetched.clone());
    Ok(fetched)
}

impl Codec {
    pub fn new(
        topic: &str,
        part: Part,
        registry: Option<&Arc<dyn SchemaRegistry>>,
    ) -> Result<Self, FormatError> {
        let registry = registry.cloned().ok_or_else(|| {
            FormatError::Unavailable(format!(
                "{topic} holds Avro, so the connection needs schemaRegistry.url"
            ))
        })?;
        let subject = match part {
            Part::Key => format!("{topic}-key"),
            Part::Value => format!("{topic}-value"),
        };
        Ok(Self {
            registry,
            topic: topic.to_owned(),
            part,
            subject,
            declared: None,
            reader: None,
            latest: OnceLock::new(),
            writers: Cache::default(),
            guids: Cache::default(),
        })
    }

    pub fn with_schema(&self, text: &str, strategy: SubjectStrategy) -> Result<Self, FormatError> {
        let declared = Declared::new(self.parse(text)?, text, strategy, &self.topic, &self.subject)?;
        let fresh = Self::new(&self.topic, self.part, Some(&self.registry))?;
        Ok(Self { declared: Some(Arc::new(declared)), reader: self.reader.clone(), ..fresh })
    }

    pub fn with_reader(&self, text: &str) -> Result<Self, FormatError> {
        let fresh = Self::new(&self.topic, self.part, Some(&self.registry))?;
        Ok(Self { declared: self.declared.clone(), reader: Some(Arc::new(self.parse(text)?)), ..fresh })
    }

    fn parse(&self, text: &str) -> Result<Schema, FormatError> {
        Schema::parse(text, &[]).map_err(|cause| not_avro(&self.subject, &cause))
    }

    pub fn reads_id_from(&self, header: &[u8]) -> bool {
        header == header::name(self.part)
    }

    pub fn framed(&self, bytes: &[u8], headers: &[Header<'_>]) -> Result<Option<Vec<u8>>, FormatError> {
        let id = match header::find(self.part, headers)? {
            None => return Ok(None),
            Some(SchemaRef::Id(id)) => id,
            Some(SchemaRef::Guid(guid)) => {
                cached(&self.guids, guid, || self.registry.id_of_guid(guid, &self.subject))?
            }
        };
        Ok(Some([&frame(id), bytes].concat()))
    }

    pub fn decode(&self, bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<(), FormatError> {
        self.read(bytes, usage, into).map(drop)
    }

    #[inline]
    fn read(&self, bytes: &[u8], usage: &Usage, into: &mut Value) -> Result<Arc<WriterSchema>, FormatError> {
        let id = schema_id(bytes).ok_or_else(|| {
            FormatError::Invalid(
                "invalid Avro: it does not start with a zero byte and a schema id; check the format".into(),
            )
        })?;
        let (writer, datum) = (self.writer(id)?, &bytes[FRAME_BYTES..]);
        let read = match &writer.resolution {
            None => read::read(&writer.schema, datum, usage, into)
                .map_err(|cause| Cause::public(format_args!("invalid Avro for schema {id}: {cause}"))),
            Some(resolution) => resolution.read(&writer.schema, datum, usage, into).map_err(|misfit| {
                Cause::new(
                    "cannot read Avro of schema {} with the reader's schema: {}",
                    [Cause::public(id), misfit.into()],
                )
            }),
        };
        read.map(|()| writer).map_err(FormatError::Invalid)
    }

    /// Leaves out each field that has its default, so a key is the same before and after its schema gains one.
    pub fn decode_key(&self, bytes: &[u8]) -> Result<Value, FormatError> {
        self.read_key(bytes).map(|(_, essence)| essence)
    }

    /// The whole key, and its essence.
    fn read_key(&self, bytes: &[u8]) -> Result<(Value, Value), FormatError> {
        let mut value = Value::Null;
        let writer = self.read(bytes, &Usage::Whole, &mut value)?;
        let schema = self.reader.as_deref().unwrap_or(&writer.schema);
        let essence = key::essence(schema, schema.root, &value);
        Ok((value, essence))
    }

    /// The same key under another schema. `Invalid` if that cannot hold it.
    pub fn rewrite_key(&self, bytes: &[u8], id: u32) -> Result<Vec<u8>, FormatError> {
        let canonical = |key: &Value| {
            let mut json = Vec::new();
            write_json(key, Style::Canonical, &mut json).map(|()| json)
        };
        // From the whole key, since the other schema may have other defaults.
        let ((value, essence), mut rewritten) = (self.read_key(bytes)?, frame(id).to_vec());
        write::write(&self.writer(id)?.schema, &value, Origin::Key(self.reader.as_deref()), &mut rewritten)
            .map_err(|misfit| unfit(id, &self.subject, misfit))?;
        match canonical(&self.decode_key(&rewritten)?)? == canonical(&essence)? {
            true => Ok(rewritten),
            false => Err(unfit(id, &self.subject, "it would be another key".into())),
        }
    }

    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), FormatError> {
        let (id, subject, schema) = match self.declared.as_deref() {
            None => self.latest().map(|(id, schema)| (*id, &self.subject, schema))?,
            Some(declared) => match declared.only_subject() {
                Some(subject) => (subject.id(&*self.registry)?, &subject.name, &declared.schema),
                None => return self.encode_branch(declared, value, out),
            },
        };
        out.extend(frame(id));
        write::write(schema, value, Origin::Expression, out).map_err(|misfit| unfit(id, subject, misfit))
    }

    /// Writes one record of a union, under that record's own schema.
    fn encode_branch(
        &self,
        declared: &Declared,
        value: &Value,
        out: &mut Vec<u8>,
    ) -> Result<(), FormatError> {
        let start = out.len();
        out.extend(frame(0));
        write::write(&declared.schema, value, Origin::Expression, out).map_err(|misfit| {
            let topic = Cause::public(&self.topic);
            FormatError::Invalid(Cause::new(
                "the value does not fit the schema for {}: {}",
                [topic, misfit.into()],
            ))
        })?;
        let id = declared.split(out, start + FRAME_BYTES)?.id(&*self.registry)?;
        out[start..start + FRAME_BYTES].copy_from_slice(&frame(id));
        Ok(())
    }

    fn latest(&self) -> Result<&(u32, Schema), FormatError> {
        if let Some(latest) = self.latest.get() {
            return Ok(latest);
        }
        let registered = self.registry.latest(&self.subject)?;
        usable(&registered).map(|schema| self.latest.get_or_init(|| (registered.id, schema)))
    }

    #[inline]
    fn writer(&self, id: u32) -> Result<Arc<WriterSchema>, FormatError> {
        cached(&self.writers, id, || {
            if id.cast_signed() < 0 {
                return Err(FormatError::Invalid("invalid Avro: the schema id is negative".into()));
            }
            let schema = usable(&self.registry.by_id(id, &self.subject)?)?;
            let resolution = self.reader.clone().map(|reader| Resolution::new(&schema, reader));
            Ok(Arc::new(WriterSchema { schema, resolution }))
        })
    }
}

fn frame(id: u32) -> [u8; FRAME_BYTES] {
    let [a, b, c, d] = id.to_be_bytes();
    [MAGIC, a, b, c, d]
}

pub(crate) fn schema_id(bytes: &[u8]) -> Option<u32> {
    let [MAGIC, id @ ..] = *bytes.first_chunk::<FRAME_BYTES>()? else { return None };
    Some(u32::from_be_bytes(id))
}

/// A schema that cannot be used is no record's fault, so it never makes one a dead letter.
fn usable(registered: &RegisteredSchema) -> Result<Schema, FormatError> {
    Schema::parse(&registered.text, &registered.references).map_err(|cause| {
        FormatError::Unavailable(format!("schema {} cannot be used: {cause}", registered.id))
    })
}

fn not_avro(subject: &str, cause: &str) -> FormatError {
    FormatError::Invalid(Cause::public(format_args!("the schema for {subject} is not valid Avro: {cause}")))
}

#[cold]
fn unfit(id: u32, subject: &str, misfit: Misfit) -> FormatError {
    FormatError::Invalid(Cause::new(
        "the value does not fit schema {} of {}: {}",
        [Cause::public(id), Cause::public(subject), misfit.into()],
    ))
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").field("subject", &self.subject).finish_non_exhaustive()
    }
}
