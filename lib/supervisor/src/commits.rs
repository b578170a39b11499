//! The two rules that the committer applies between transactions, where it cannot wait for the supervisor.

use weir_plan::commit::{CommitGuard, ProducerEpoch};

use crate::binding::Offsets;

/// Splits one commit into transactions, none of them empty. Tasks that were in a failed transaction commit one at a
/// time. So the one that cannot write is found and parked, and a missing sink does not stop the pod.
pub fn transactions<T>(
    tasks: impl Iterator<Item = T>,
    offsets: Offsets,
    is_suspect: impl FnMut(&T) -> bool,
) -> impl Iterator<Item = (Vec<T>, Offsets)> {
    let (suspects, others): (Vec<_>, Vec<_>) = tasks.partition(is_suspect);
    let alone = suspects.into_iter().map(|suspect| (vec![suspect], Offsets::new()));
    let all = std::iter::once((others, offsets)).chain(alone);
    all.filter(|(tasks, offsets)| !tasks.is_empty() || !offsets.is_empty())
}

/// Why nothing more may begin under this epoch, if that is so. librdkafka keeps one epoch across transactions, so a
/// late request to commit, whoever sends it, would commit half of the next one.
pub fn spent_epoch(
    epoch: ProducerEpoch,
    guard: &CommitGuard,
    was_sent_twice: bool,
    is_pending_on_disk: bool,
) -> Option<&'static str> {
    let causes = [
        (was_sent_twice, "a commit request was sent twice"),
        (!guard.may_begin(epoch), "the operator may send a slow commit again"),
        (is_pending_on_disk, "the note of the last commit cannot be cleared"),
    ];
    causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
}
