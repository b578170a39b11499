//! The topics and stores of a task whose keys must agree.

use weir_format::Codec;

#[derive(Debug)]
pub(crate) struct CopartitionGroup {
    pub members: Vec<Member>,
    /// For each input of the graph, its position among the members.
    pub member_of: Vec<Option<usize>>,
    /// Those that hold records' keys, each with a member that fills it.
    pub stores: Vec<(usize, usize)>,
    pub key: Codec,
    /// Equal keys reach one task, whatever their bytes.
    pub by_value: bool,
    pub is_restored_from_input: bool,
}

/// A topic whose records take part.
#[derive(Debug)]
pub(crate) struct Member {
    pub topic: String,
    pub is_internal: bool,
    pub pipelines: Vec<String>,
}
