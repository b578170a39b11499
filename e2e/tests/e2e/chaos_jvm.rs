//! A short round of `make chaos`, and what its check of the topics relies on.

use std::process::Command;

use anyhow::{Result, ensure};
use weir_e2e::{binary, broker::Broker, cluster::run, eventually, wait_until};

/// Switching a node off would hit the other tests, so only `make chaos` does that.
#[test]
fn a_round_of_faults_loses_and_repeats_nothing() -> Result<()> {
    let flags = "--seed=1 --minutes=0 --longest=3 --brokers=1 --rate=200 --skip=switch-off-node";
    let timeline = run(Command::new(binary("weir-chaos")?).args(flags.split(' ')), "")?;
    let faults = [
        "KillBroker",
        "RestartBroker",
        "TrimChangelog",
        "LongStop",
        "SlowRegistry",
        "EditTable",
        "EditStream",
        "InterruptEdit",
        "RollBack: back",
    ];
    let checks = [
        "decoded: all",
        "tagged: all",
        "kept, sums: they hold",
        "a planted duplicate is caught",
        "a planted loss is caught",
        "a planted mix of plans is caught",
        "a planted wrong total is caught",
        "Seed 1 passed",
    ];
    for line in faults.into_iter().chain(checks) {
        ensure!(timeline.contains(line), "{line:?} is not in {timeline}");
    }
    Ok(())
}

#[test]
fn a_topic_is_the_same_after_its_leaders_move() -> Result<()> {
    let broker = Broker::start_killable("127.0.0.1", 3, &[])?;
    let kafka = broker.kafka();
    let topic = eventually("all three brokers", || kafka.create_topic("moved", 3, &[]))?;
    let leaders = kafka.leaders("moved")?;

    broker.kill(3)?;
    wait_until("a leader to move", || Ok(kafka.leaders("moved")? != leaders))?;
    assert_eq!(kafka.topic("moved")?, topic);
    Ok(())
}
