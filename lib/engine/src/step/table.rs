//! `table`: the latest value of each key.

use weir_plan::op;

use super::{Processor, Timed};
use crate::Header;
use crate::builder::{Builder, Built};
use crate::fault::{Result, unless_bad};
use crate::graph::{Needs, Node};
use crate::message::{Datum, Message, OwnedDatum};
use crate::run::{CHANGELOG_EXTRA, OnExpiry, Run, Update};
use crate::state::{Due, Row, Timer};

#[derive(Debug)]
pub(crate) struct Table {
    pub store: usize,
}

impl Processor for Table {
    type Op = op::Table;

    fn new(op: &Self::Op, builder: &Builder<'_>, _: usize) -> Built<Self> {
        Ok(Self { store: builder.store(&op.store)? })
    }

    fn needs(&mut self, wanted: &Needs) -> Needs {
        Needs { old: false, ..wanted.clone() }
    }

    fn process(&self, run: &mut Run<'_>, node: &Node, message: &Message<'_>) -> Result {
        let store = self.store;
        let spec = &run.graph.stores[store];
        let Some(key) = spec.key.encode(message.key)? else { return run.drop_keyless() };
        let needs_before = node.wanted.old || node.timer.is_some();
        let before = if needs_before {
            run.live_row(store, &key, (message.timestamp, false), self.on_expiry(node))?
        } else {
            None
        };
        let mut bytes = spec.value.encode(message.value).map_err(|fault| fault.within("value"));
        if let (Ok(Some(value)), Some(changelog), true) = (&bytes, &spec.changelog, node.takes_rows) {
            let fits = changelog.check_size(1 + key.len() + value.len() + CHANGELOG_EXTRA, &[]);
            bytes = fits.and(bytes);
        }
        let bytes = run.or_leave_out(node, message, bytes)?.flatten();
        run.put_row(store, &key, before.as_ref(), message.timestamp, bytes.as_deref())?;

        let value = bytes.as_ref().map_or(Datum::Null, |_| message.value);
        let value = spec.value.as_stored(value, bytes.as_deref(), &node.wanted.value)?;
        let old = before.as_ref().filter(|_| node.wanted.old).map(Row::value);
        let old = unless_bad(spec.value.decode(old, &node.wanted.value))?.unwrap_or(OwnedDatum::NULL);
        run.forward_row(node, &Message { value: value.datum(), old: old.datum(), window: None, ..*message })?;
        run.release_due(node, &[])
    }
}

impl Timed for Table {
    fn timer(&self, builder: &Builder<'_>) -> Option<Timer> {
        Timer::new(builder.kind(self.store), self.store, self.store, None)
    }

    fn release(&self, run: &mut Run<'_>, node: &Node, due: &Due, _: &[Header<'_>]) -> Result<bool> {
        run.expire_due(self.store, due, self.on_expiry(node))
    }
}

impl Table {
    fn on_expiry(&self, node: &Node) -> impl OnExpiry {
        move |run: &mut Run<'_>, key: &[u8], update: &Update<'_>| {
            run.forward_stored(node, self.store, key, update, &[])
        }
    }
}
