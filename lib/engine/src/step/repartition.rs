//! Sends each record to the partition of its key, or of an expression.

use weir_expr::Usage;
use weir_plan::op;

use super::Processor;
use crate::Shape;
use crate::builder::{Builder, Built};
use crate::fault::Result;
use crate::formula::Formula;
use crate::graph::{Channel, Needs, Node};
use crate::message::{Coder, Message};
use crate::run::{Run, record_of};

#[derive(Debug)]
pub(crate) struct Repartition {
    channel: Channel,
    by: Option<(Formula, Coder)>,
    keep_null_keys: bool,
}

impl Processor for Repartition {
    type Op = op::Repartition;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self {
            channel: builder.channel(&op.channel)?,
            by: builder.identity(&op.by)?,
            keep_null_keys: op.keep_null_keys,
        })
    }

    fn needs(&mut self, _: &Needs) -> Needs {
        Needs::default().and(self.by.as_ref().map(|(by, _)| by), &Usage::Unused)
    }

    fn process(&self, run: &mut Run<'_>, _: &Node, message: &Message<'_>) -> Result {
        let Self { channel, by, keep_null_keys } = self;
        let key = channel.key.encode(message.key).map_err(|fault| fault.within("key"))?;
        if key.is_none() && !keep_null_keys {
            return run.drop_keyless();
        }
        run.note_sent(channel, message);
        let value = channel.value.encode(message.value).map_err(|fault| fault.within("value"))?;
        let partition = match by {
            None => channel.partition(&channel.key, key.as_deref())?,
            Some((by, coder)) => {
                channel.partition(coder, coder.encode(by.apply(message, &[])?.datum())?.as_deref())?
            }
        };
        run.produce(
            &channel.to,
            partition,
            Shape::OPAQUE,
            &record_of(message, key.as_deref(), value.as_deref()),
        )
    }
}
