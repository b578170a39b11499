//! `attachable`: the place at which queries read a pipeline.

use weir_crds::pipeline::Format;

use super::Compiler;
use super::facts::{Facts, StoreKeys, StoreRole};
use crate::builder::flow::{Data, Flow, RequestedFormat};
use crate::builder::graph::NewStore;
use crate::builder::path::{Path, Result};
use crate::{Attachment, Encoding, Op, StoreKind};

impl Compiler<'_> {
    pub(super) fn attach(&mut self, path: &Path, flow: Flow) -> Result<()> {
        let flow = flow.into_stream(path)?;
        let store = format!("weir-queries-{}", self.pipelines[path.pipeline].name);
        let bytes = Data::Encoded(Encoding::new(Format::Bytes, &store));
        let new = NewStore::of(&store, StoreKind::KeyValue { ttl: None }, &flow);
        self.graph.store(path, NewStore { key: &bytes, value: &bytes, rekeyed: false, ..new }, None)?;
        let [key, value] =
            [&flow.key, &flow.value].map(|data| data.encoding(RequestedFormat::default(), &store));
        let attachment = Attachment { store, key, value, windowed: flow.windowed, suffix: flow.suffix };
        self.graph.append(path, flow, Op::Attach(attachment)).map(drop)
    }
}

impl Attachment {
    pub(super) fn facts(&self) -> Facts<'_> {
        Facts {
            stores: vec![StoreRole::Bookkeeping.of(&self.store, StoreKeys::Unrelated)],
            ..Facts::stateless()
        }
    }
}
