//! A record's bytes to values and back. Each format has a module, and [`Codec`] chooses among them.
#![cfg_attr(not(test), deny(clippy::disallowed_macros, clippy::disallowed_methods, clippy::disallowed_types))]

mod avro;
mod cause;
mod codec;
mod error;
mod json;
mod primitive;
mod registry;
mod spelling;
#[cfg(test)]
mod tests;

pub use avro::{JsonToAvro, shape_of};
pub use cause::{Cause, printable};
pub use codec::Codec;
pub use error::{FormatError, Pending};
pub use registry::{MemoryRegistry, RegisteredSchema, SchemaRegistry};
pub use spelling::KeySpelling;

/// A name and a value.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}
