//! Holds what is in Kafka against the checker.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use weir_e2e::{Kafka, Record, kafka::Topic};

use crate::{
    ENCODED, INPUT, World,
    checker::{Sink, compare},
};

/// With their ids, so that a topic that was made anew shows too.
pub type Topics = BTreeMap<String, Topic>;

impl World<'_> {
    /// The topics in Kafka, each of which somebody must have asked for.
    pub fn accounted_topics(&self) -> Result<Topics> {
        let mut known =
            BTreeSet::from([INPUT, &Sink::Copies.topic(), ENCODED, "_weir-topics"].map(str::to_owned));
        for topic in self.sandbox.list("managedtopic")? {
            known.insert(topic["spec"]["topicName"].as_str().unwrap_or(topic.name()).to_owned());
        }
        let kafka = &self.sandbox.kafka;
        let names = kafka.topics("")?.into_iter().filter(|name| !name.starts_with("__"));
        let described = names.map(|name| {
            ensure!(known.contains(&name), "a stray topic: {name}");
            Ok((name.clone(), kafka.topic(&name)?))
        });
        described.collect()
    }

    pub fn check_outputs(&self, sent: usize) -> Result<()> {
        let kafka = &self.sandbox.kafka;
        let inputs = kafka.read(INPUT)?;
        ensure!(
            inputs.len() == sent,
            "Kafka holds {} of the {sent} inputs; that is not Weir's doing",
            inputs.len()
        );
        kafka.await_consumed(&self.sandbox.name, INPUT)?;
        for sink in Sink::ALL {
            // If they never all come, the comparison says which is missing.
            kafka.await_records(&sink.topic(), sent).ok();
            check(kafka, sink, &inputs)?;
            self.timeline.note(format!("{}: all {sent} outputs are there, once and in order", sink.topic()));
        }
        let late = kafka.read_settled(&format!("{}-late", self.sandbox.name))?;
        ensure!(late.is_empty(), "{} records were late, the first being {:?}", late.len(), late.first());
        self.timeline.note("no record was late");
        self.prove_the_checker(kafka, &inputs)
    }

    /// Spoils two sinks, so that every run shows that its check could have failed.
    fn prove_the_checker(&self, kafka: &Kafka, inputs: &[Record]) -> Result<()> {
        let last = kafka.read(&Sink::Counts.topic())?.pop().context("there is no output")?;
        kafka.produce(&Sink::Counts.topic(), [last])?;
        let first = kafka.read(&Sink::Pairs.topic())?.into_iter().next().context("there is no output")?;
        let partition = first.partition.unwrap_or(0).try_into()?;
        kafka.delete_records(&Sink::Pairs.topic(), partition, first.offset + 1)?;

        for (sink, planted, word) in [(Sink::Counts, "duplicate", "twice"), (Sink::Pairs, "loss", "lost")] {
            let said = check(kafka, sink, inputs).err().map(|error| format!("{error:#}")).unwrap_or_default();
            ensure!(said.contains(word), "the checker missed a planted {planted}; it said {said:?}");
            self.timeline.note(format!("a planted {planted} is caught: {said}"));
        }
        Ok(())
    }
}

fn check(kafka: &Kafka, sink: Sink, inputs: &[Record]) -> Result<()> {
    let topic = sink.topic();
    compare(&sink.expected(inputs)?, &kafka.read_settled(&topic)?).with_context(|| format!("topic {topic}"))
}
