//! A short round of `make chaos`.

use std::process::Command;

use anyhow::{Result, ensure};
use weir_e2e::{binary, cluster::run};

/// Switching a node off would hit the other tests, so only `make chaos` does that.
#[test]
fn a_round_of_faults_loses_and_repeats_nothing() -> Result<()> {
    let flags = "--seed=1 --minutes=0 --longest=3 --brokers=1 --rate=200 --skip=switch-off-node";
    let timeline = run(Command::new(binary("weir-chaos")?).args(flags.split(' ')), "")?;
    for line in ["KillBroker", "a planted duplicate is caught", "a planted loss is caught", "Seed 1 passed"] {
        ensure!(timeline.contains(line), "{line:?} is not in {timeline}");
    }
    Ok(())
}
