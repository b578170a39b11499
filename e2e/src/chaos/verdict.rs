//! Holds what is in Kafka against the checker.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use weir_e2e::{Record, eventually, kafka::Topic};

use crate::{
    ENCODED, INPUT, ROWS, World,
    checker::{Sink, compare, untag},
    tables::{Rows, TableSink},
};

/// The dead letters of the table.
const BAD_ROWS: &str = "bad-rows";

/// With their ids, so that a topic that was made anew shows too.
pub type Topics = BTreeMap<String, Topic>;

impl World<'_> {
    /// The topics in Kafka, each of which somebody must have asked for.
    pub fn accounted_topics(&self) -> Result<Topics> {
        let mut known =
            BTreeSet::from([INPUT, ROWS, &Sink::Copies.topic(), ENCODED, "_weir-topics"].map(str::to_owned));
        known.extend(self.managed_topics()?);
        // The app's policy is Retain, so one that an edit has released stays.
        known.extend(self.edited_repartitions());
        let kafka = &self.sandbox.kafka;
        let names = kafka.topics("")?.into_iter().filter(|name| !name.starts_with("__"));
        let described = names.map(|name| {
            ensure!(known.contains(&name), "a stray topic: {name}");
            Ok((name.clone(), kafka.topic(&name)?))
        });
        described.collect()
    }

    /// Edits may have added a repartition, and only that of the last plan may still have a resource.
    pub fn check_topics(&self, first: &Topics) -> Result<()> {
        let (mut now, edited) = (self.accounted_topics()?, self.edited_repartitions());
        now.retain(|name, _| first.contains_key(name) || !edited.contains(name));
        ensure!(now == *first, "the topics were {first:?}, and are {now:?}");
        let used = self.edits.last().repartition_topic(&self.sandbox.name);
        eventually("the repartitions of earlier plans to be released", || {
            let held = &self.managed_topics()? & &edited;
            ensure!(held.iter().eq([&used]), "the app has {held:?}, and uses {used}");
            Ok(())
        })?;
        self.timeline.note(format!("the same {} topics, and no stray one", first.len()));
        Ok(())
    }

    fn managed_topics(&self) -> Result<BTreeSet<String>> {
        let topics = self.sandbox.list("managedtopic")?;
        Ok(topics
            .iter()
            .map(|topic| topic["spec"]["topicName"].as_str().unwrap_or(topic.name()).to_owned())
            .collect())
    }

    fn edited_repartitions(&self) -> BTreeSet<String> {
        self.edits.editions().iter().map(|edition| edition.repartition_topic(&self.sandbox.name)).collect()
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
            self.check(sink, &inputs)?;
            self.timeline.note(format!("{}: all {sent} outputs are there, once and in order", sink.topic()));
        }
        let late = kafka.read_settled(&format!("{}-late", self.sandbox.name))?;
        ensure!(late.is_empty(), "{} records were late, the first being {:?}", late.len(), late.first());
        self.timeline.note("no record was late");
        // Again, since a change that was applied twice might have come after the last look.
        self.check_tables()?;
        let bad = kafka.read_settled(BAD_ROWS)?.len();
        ensure!(bad > 0, "no bad row has reached {BAD_ROWS}");
        self.timeline.note(format!("{bad} dead letters of bad rows"));
        self.prove_the_checker(&inputs)
    }

    /// The table's input must have stopped.
    pub fn check_tables(&self) -> Result<()> {
        self.sandbox.kafka.await_consumed(&self.sandbox.name, ROWS)?;
        // Changes may still be on their way through the repartition.
        eventually("the table's results to be those of the last plan", || {
            TableSink::ALL.into_iter().try_for_each(|sink| self.check_table(sink))
        })?;
        self.timeline.note("kept, sums: they hold what the last plan gives");
        Ok(())
    }

    /// Spoils sinks, so that every run shows that its checks could have failed.
    fn prove_the_checker(&self, inputs: &[Record]) -> Result<()> {
        let kafka = &self.sandbox.kafka;
        let caught = |planted: &str, word: &str, verdict: Result<()>| {
            let said = verdict.err().map(|error| format!("{error:#}")).unwrap_or_default();
            ensure!(said.contains(word), "the checker missed a planted {planted}; it said {said:?}");
            self.timeline.note(format!("a planted {planted} is caught: {said}"));
            Ok(())
        };
        let repeat_last = |sink: Sink| {
            let last = kafka.read(&sink.topic())?.pop().context("there is no output")?;
            kafka.produce(&sink.topic(), [last])?;
            caught("duplicate", "twice", self.check(sink, inputs))
        };
        repeat_last(Sink::Counts)?;
        repeat_last(Sink::Tagged)?;

        let first = kafka.read(&Sink::Pairs.topic())?.into_iter().next().context("there is no output")?;
        let partition = first.partition.unwrap_or(0).try_into()?;
        kafka.delete_records(&Sink::Pairs.topic(), partition, first.offset + 1)?;
        caught("loss", "lost", self.check(Sink::Pairs, inputs))?;

        kafka.produce(&Sink::Tagged.topic(), [Record::new("planted", "0 0 1")])?;
        caught("mix of plans", "mixed", self.check(Sink::Tagged, inputs))?;

        let first_row = |sink| self.expected_rows(sink)?.pop_first().context("there is no row");
        let (group, total) = first_row(TableSink::Sums)?;
        let wrong = Record::new(group, (total.parse::<u64>()? + 1).to_string());
        kafka.produce(&TableSink::Sums.topic(), [wrong])?;
        caught("wrong total", "wrong", self.check_table(TableSink::Sums))?;

        kafka.produce(&TableSink::Kept.topic(), [Record::tombstone(first_row(TableSink::Kept)?.0)])?;
        caught("loss of a row", "lost", self.check_table(TableSink::Kept))
    }

    fn check(&self, sink: Sink, inputs: &[Record]) -> Result<()> {
        let topic = sink.topic();
        let mut outputs = self.sandbox.kafka.read_settled(&topic)?;
        if matches!(sink, Sink::Tagged) {
            untag(&mut outputs, self.edits.last().tag).with_context(|| format!("topic {topic}"))?;
        }
        compare(&sink.expected(inputs)?, &outputs).with_context(|| format!("topic {topic}"))
    }

    fn check_table(&self, sink: TableSink) -> Result<()> {
        let (topic, expected) = (sink.topic(), self.expected_rows(sink)?);
        let outputs = self.sandbox.kafka.read_settled(&topic)?;
        sink.compare(&expected, &outputs)
            .with_context(|| format!("topic {topic}, under {:?}", self.edits.last()))
    }

    fn expected_rows(&self, sink: TableSink) -> Result<Rows> {
        sink.expected(self.edits.last(), &self.sandbox.kafka.read(ROWS)?)
    }
}
