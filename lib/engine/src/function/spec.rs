//! What a function's step asks and expects of it.

use crate::message::Coder;

#[derive(Debug)]
pub(crate) struct Function {
    /// Among the graph's functions.
    pub index: usize,
    pub name: String,
    pub handler: String,
    pub timeout_ms: u64,
    pub key: Coder,
    pub value: Coder,
    pub output_key: Option<Coder>,
    pub output_value: Coder,
    pub stores: Vec<usize>,
    pub timers: Option<usize>,
}
