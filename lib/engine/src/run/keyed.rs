//! A record's key on its way to a store.

use std::borrow::Cow;

use super::Run;
use crate::fault::Result;
use crate::message::{Datum, Message};
use crate::program::graph::{Node, Step};
use crate::program::meetings::Keyed;

impl Run<'_> {
    #[inline]
    pub(super) fn keyed_step(&mut self, node: &Node, keyed: Keyed, message: &Message<'_>) -> Result {
        // What a store releases has its key from there.
        let (Datum::Encoded { bytes, coder, value }, false) = (message.key, self.is_releasing) else {
            return self.run_step(node, message);
        };
        let (meeting, effects) = (&self.graph.meetings[keyed.meeting], &mut *self.effects);
        let member =
            self.horizon.current.filter(|_| keyed.is_first).and_then(|input| meeting.member_of[input]);
        let Cow::Owned(bytes) = effects.keys[keyed.meeting].meet(&effects.state, meeting, member, bytes)?
        else {
            return self.run_step(node, message);
        };
        let key = Datum::Encoded { bytes: &bytes, coder, value };
        match &node.step {
            Step::Lookup(join) => self.look_up(node, join, message, key),
            _ => self.run_step(node, &Message { key, ..*message }),
        }
    }
}
