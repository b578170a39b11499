//! A record's key on its way to a store.

use std::borrow::Cow;

use super::Run;
use crate::fault::Result;
use crate::graph::{Keyed, Node};
use crate::message::{Datum, Message};

impl Run<'_> {
    #[inline]
    pub fn keyed_step(&mut self, node: &Node, keyed: Keyed, message: &Message<'_>) -> Result {
        // What a store releases has its key from there.
        let (Datum::Encoded { bytes, coder, value }, false) = (message.key, self.is_releasing) else {
            return node.step.process(self, node, message);
        };
        let (group, effects) = (&self.graph.copartition_groups[keyed.group], &mut *self.effects);
        let member = self.times.current.filter(|_| keyed.is_first).and_then(|input| group.member_of[input]);
        let Cow::Owned(bytes) = effects.keys[keyed.group].meet(&effects.state, group, member, bytes)? else {
            return node.step.process(self, node, message);
        };
        let key = Datum::Encoded { bytes: &bytes, coder, value };
        node.step.process_respelled(self, node, message, key)
    }
}
