//! Fencing a transactional id.

use kafka_protocol::messages::{InitProducerIdRequest, ProducerId, TransactionalId};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Admin;
use super::coordinator::Coordinated;
use crate::error::Result;
use crate::retry::Deadline;
use crate::wire::{check, text};

/// No transaction is ever opened under the epoch that a fence takes.
const TRANSACTION_TIMEOUT_MS: i32 = 1_000;

impl Admin {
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
