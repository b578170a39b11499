//! A store of a sub-topology, ready for use.

use super::codec::StoreCodec;
use crate::Shape;
use crate::destination::Destination;
use crate::message::Coder;

#[derive(Debug)]
pub(crate) struct StoreSpec {
    pub name: String,
    pub codec: StoreCodec,
    pub key: Coder,
    pub value: Coder,
    /// None if it is restored from an input.
    pub changelog: Option<Destination>,
}

impl StoreSpec {
    pub fn shape(&self) -> Shape {
        Shape { key: self.key.format(), value: self.value.format(), window: None }
    }

    /// For messages.
    pub fn row_name(&self) -> String {
        format!("the row of the store {:?}", self.name)
    }
}
