//! Fencing a transactional id, and finishing the commit that its last holder asked for.

use kafka_protocol::messages::{
    DescribeTransactionsRequest, EndTxnRequest, InitProducerIdRequest, ProducerId, TransactionalId,
};
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_plan::commit::ProducerEpoch;

use super::coordinator::CoordinatorType;
use super::{Admin, unanswered};
use crate::error::Result;
use crate::retry::Deadline;
use crate::wire::{check, text};

/// No transaction is ever opened under the epoch that a fence takes.
const TRANSACTION_TIMEOUT_MS: i32 = 1_000;

impl Admin {
    /// The only one under which the id can commit now.
    pub fn producer_epoch(&self, transactional_id: &str) -> Result<ProducerEpoch> {
        let deadline = Deadline::after(self.timeout);
        let request = DescribeTransactionsRequest::default()
            .with_transactional_ids(vec![TransactionalId(text(transactional_id))]);
        let outcome = deadline.retry(|| {
            let coordinator = self.coordinator(CoordinatorType::Transaction, transactional_id, &deadline)?;
            let mut states = self.wire.call(&coordinator, 0, &request, &deadline)?.transaction_states;
            let state = states.pop().ok_or_else(unanswered)?;
            check(state.error_code, None)?;
            Ok(ProducerEpoch { producer_id: state.producer_id.0, epoch: state.producer_epoch })
        });
        outcome.map_err(|error| error.context(format_args!("describing {transactional_id}")))
    }

    /// Commits whatever is open under this epoch. So its writer must have sent a whole transaction, and be
    /// certain to begin no other. It succeeds too if the epoch has ended, and nothing can be done.
    pub fn finish_commit(&self, transactional_id: &str, epoch: ProducerEpoch) -> Result<()> {
        const OVER: [Code; 4] = [
            Code::ProducerFenced,
            Code::InvalidProducerEpoch,
            Code::InvalidProducerIdMapping,
            Code::InvalidTransactionalState,
        ];
        self.check_cluster()?;
        let deadline = Deadline::after(self.timeout);
        let request = EndTxnRequest::default()
            .with_transactional_id(TransactionalId(text(transactional_id)))
            .with_producer_id(ProducerId(epoch.producer_id))
            .with_producer_epoch(epoch.epoch)
            .with_committed(true);
        let outcome = deadline.retry(|| {
            let coordinator = self.coordinator(CoordinatorType::Transaction, transactional_id, &deadline)?;
            match check(self.wire.call(&coordinator, 3, &request, &deadline)?.error_code, None) {
                Err(error) if error.code().is_some_and(|code| OVER.contains(&code)) => Ok(()),
                outcome => outcome,
            }
        });
        outcome.map_err(|error| {
            let error = error.needing(format_args!("Write on transactional id {transactional_id}"));
            error.context(format_args!("finishing the last commit of {transactional_id}"))
        })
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
                || self.coordinator(CoordinatorType::Transaction, transactional_id, &deadline),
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
