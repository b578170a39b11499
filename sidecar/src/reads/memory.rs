//! The memory that answers may take while they are put together and sent.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::catalog::answer::{Reason, Refusal};

#[derive(Clone)]
pub struct AnswerBudget {
    free: Arc<Semaphore>,
    total: u32,
}

impl AnswerBudget {
    pub fn new(bytes: usize) -> Self {
        let total = u32::try_from(bytes).unwrap_or(u32::MAX);
        Self { free: Arc::new(Semaphore::new(total as usize)), total }
    }

    pub fn share(&self) -> Share {
        Share { allowance: self.clone(), held: Vec::new() }
    }
}

/// It goes back when it is dropped.
pub struct Share {
    allowance: AnswerBudget,
    held: Vec<OwnedSemaphorePermit>,
}

impl Share {
    /// It never waits, or two pods could each hold what the other needs. An answer that is larger
    /// than the whole allowance passes when it is alone.
    pub fn grow(&mut self, bytes: usize) -> Result<(), Refusal> {
        let AnswerBudget { free, total } = &self.allowance;
        let held: usize = self.held.iter().map(OwnedSemaphorePermit::num_permits).sum();
        let more = bytes.min(*total as usize - held) as u32;
        let permit = free.clone().try_acquire_many_owned(more).map_err(|_| {
            Refusal::new(
                Reason::Busy,
                "answers that are still being sent fill the pod's memory for them; try again",
            )
        })?;
        self.held.push(permit);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_together_stay_within_the_allowance() {
        let allowance = AnswerBudget::new(100);
        let (mut first, mut second) = (allowance.share(), allowance.share());
        first.grow(60).unwrap();
        assert_eq!(second.grow(41).unwrap_err().reason, Reason::Busy);
        first.grow(1000).unwrap();
        assert!(second.grow(1).is_err());
        drop(first);
        second.grow(100).unwrap();
    }
}
