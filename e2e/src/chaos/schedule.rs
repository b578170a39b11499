//! The faults of a seed. It fixes what is done, to which pod and for how long; what the app happens
//! to be doing at that moment differs from run to run.

use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    Kill,
    DeletePod,
    ForceDeletePod,
    Freeze,
    EmptyVolume,
    CorruptVolume,
    SwitchOffNode,
    CutFromKafka,
    CutFromOperator,
    KillBroker,
    RestartBroker,
    KillOperator,
    Scale,
    Rollout,
    TrimChangelog,
    LongStop,
    SlowRegistry,
    EditTable,
    EditStream,
    InterruptEdit,
    RollBack,
}

impl Kind {
    /// An edit is over in seconds, so only a fault that follows at once meets it.
    fn leaves_calm(self) -> bool {
        !matches!(self, Self::EditTable | Self::EditStream | Self::RollBack)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// Picks the pod, the broker, the changelog, the edit or the number of replicas.
    pub pick: usize,
    /// How long it lasts, if it is of a kind that lasts.
    pub lasts: Duration,
    /// Until the next one. It is often too short for the app to have recovered.
    pub calm: Duration,
}

/// Endless rounds, each with every one of `kinds` once.
pub fn rounds(seed: u64, kinds: &[Kind], longest: Duration) -> impl Iterator<Item = Vec<Fault>> {
    let mut rng = Rng::with_seed(seed);
    let mut kinds = kinds.to_vec();
    std::iter::repeat_with(move || {
        rng.shuffle(&mut kinds);
        let fault = |&kind: &Kind| Fault {
            kind,
            pick: rng.u16(..).into(),
            lasts: longest.mul_f64(rng.f64()),
            calm: if kind.leaves_calm() { longest.mul_f64(rng.f64() / 3.0) } else { Duration::ZERO },
        };
        kinds.iter().map(fault).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(seed: u64) -> Vec<Vec<Fault>> {
        rounds(seed, Kind::value_variants(), Duration::from_secs(15)).take(3).collect()
    }

    #[test]
    fn the_seed_decides_the_faults() {
        assert_eq!(of(1), of(1));
        assert_ne!(of(1), of(2));
    }

    #[test]
    fn every_round_has_every_kind() {
        for round in of(7) {
            let mut kinds: Vec<_> = round.iter().map(|fault| fault.kind).collect();
            kinds.sort();
            assert_eq!(kinds, Kind::value_variants());
        }
    }
}
