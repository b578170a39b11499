//! Fencing a transactional id.

use kafka_protocol::messages::{
    DescribeTransactionsRequest, InitProducerIdRequest, ProducerId, TransactionalId,
};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::coordinator::Coordinated;
use super::{Admin, unanswered};
use crate::error::Result;
use crate::retry::Deadline;
use crate::wire::{check, text};

/// No transaction is ever opened under the epoch that a fence takes.
const TRANSACTION_TIMEOUT_MS: i32 = 1_000;

/// Names one initialisation of a transactional id. Every fence changes it, and it never comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerEpoch {
    producer_id: i64,
    epoch: i16,
}

impl Admin {
    /// The only one under which the id can commit now.
    pub fn producer_epoch(&self, transactional_id: &str) -> Result<ProducerEpoch> {
        let deadline = Deadline::after(self.timeout);
        let request = DescribeTransactionsRequest::default()
            .with_transactional_ids(vec![TransactionalId(text(transactional_id))]);
        let outcome = deadline.retry(|| {
            let coordinator = self.coordinator(Coordinated::Transaction, transactional_id, &deadline)?;
            let mut states = self.wire.call(&coordinator, 0, &request, &deadline)?.transaction_states;
            let state = states.pop().ok_or_else(unanswered)?;
            check(state.error_code, None)?;
            Ok(ProducerEpoch { producer_id: state.producer_id.0, epoch: state.producer_epoch })
        });
        outcome.map_err(|error| error.context(format_args!("describing {transactional_id}")))
    }

    /// Ends the epoch of whoever holds this id. On success its open transaction has been aborted
    /// or committed, and it can commit no other.
    ///
    /// librdkafka's own init waits half a second whenever it meets an open transaction.
    pub fn fence(&self, transactional_id: &str) -> Result<()> {
        self.check_cluster()?;
        let deadline = Deadline::after(self.timeout);
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(TransactionalId(text(transactional_id))))
            .with_transaction_timeout_ms(TRANSACTION_TIMEOUT_MS)
            .with_producer_id(ProducerId(-1))
            .with_producer_epoch(-1);
        let mut known = None;
        let outcome = deadline.retry(|| {
            let coordinator = known.take().map_or_else(
                || self.coordinator(Coordinated::Transaction, transactional_id, &deadline),
                Ok,
            )?;
            let outcome = check(self.wire.call(&coordinator, 4, &request, &deadline)?.error_code, None);
            // The coordinator says this while it writes the markers of the transaction that we ended.
            if outcome.as_ref().is_err_and(|error| error.code() == Some(Code::ConcurrentTransactions)) {
                known = Some(coordinator);
            }
            outcome
        });
        outcome.map_err(|error| {
            let error = error.needing(format_args!("Write on transactional id {transactional_id}"));
            error.context(format_args!("fencing {transactional_id}"))
        })
    }
}
