//! The partition counts that follow from a plan and its inputs.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Plan, PlanError, SubTopology, SubTopologyId, TopicRef};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub tasks: BTreeMap<SubTopologyId, u32>,
    /// For each changelog and repartition topic.
    pub internal_partitions: BTreeMap<String, u32>,
}

type Counts<'a> = BTreeMap<&'a str, u32>;

impl Plan {
    /// `external_partitions` must have every input. A repartition topic that it has too keeps that count,
    /// so that the state behind it outlives the growth of a stateless input.
    pub fn layout(&self, external_partitions: &BTreeMap<String, u32>) -> Result<Layout, PlanError> {
        let mut counts = self.given_counts(external_partitions)?;
        let groups = self.partition_groups();
        for group in &groups {
            let given = group.iter().filter_map(|topic| Some((*topic, *counts.get(topic)?)));
            if let Some(count) = common_count(given)? {
                counts.extend(group.iter().map(|topic| (*topic, count)));
            }
        }
        self.derive_counts(&groups, &mut counts);

        let mut layout = Layout::default();
        for subtopology in &self.subtopologies {
            let tasks = task_count(subtopology, &counts);
            let is_merged = subtopology.orders.merge_until.is_some();
            layout.tasks.insert(subtopology.id.clone(), if is_merged { 1 } else { tasks });
            let logged = subtopology.stores.iter().filter(|store| !store.changelog_is_source);
            layout.internal_partitions.extend(logged.map(|store| (store.changelog.clone(), tasks)));
        }
        for channel in self.channels() {
            let count = counts.get(channel.topic.as_str()).copied().unwrap_or(1);
            layout.internal_partitions.insert(channel.topic.clone(), count);
        }
        Ok(layout)
    }

    fn given_counts(&self, known: &BTreeMap<String, u32>) -> Result<Counts<'_>, PlanError> {
        let mut counts = Counts::new();
        for source in self.subtopologies.iter().flat_map(|subtopology| &subtopology.sources) {
            let channel = self.channels().find(|channel| channel.topic == source.topic);
            let asked = channel.and_then(|channel| channel.partitions);
            match asked.or(known.get(&source.topic).copied()).filter(|count| *count > 0) {
                Some(count) => counts.extend([(source.topic.as_str(), count)]),
                None if channel.is_some() => {}
                None => return Err(PlanError::InputMissing(source.topic.clone())),
            }
        }
        Ok(counts)
    }

    /// The topics that must have one count, with overlapping sets united.
    fn partition_groups(&self) -> Vec<BTreeSet<&str>> {
        let alone = self.channels().map(|channel| BTreeSet::from([channel.topic.as_str()]));
        let joined = self.copartitioned.iter().map(|set| set.iter().map(String::as_str).collect());
        let mut groups: Vec<BTreeSet<&str>> = Vec::new();
        for set in alone.chain(joined) {
            let overlapping: Vec<_> = groups.extract_if(.., |group| !group.is_disjoint(&set)).collect();
            groups.push(overlapping.into_iter().flatten().chain(set).collect());
        }
        groups
    }

    /// A group of repartition topics alone takes the task count of its largest writer. That can depend on
    /// another such group, so the counts are raised until they rest.
    fn derive_counts<'a>(&self, groups: &[BTreeSet<&'a str>], counts: &mut Counts<'a>) {
        let free: Vec<_> =
            groups.iter().filter(|group| !group.iter().any(|topic| counts.contains_key(topic))).collect();
        let mut raised = true;
        while std::mem::take(&mut raised) {
            for group in &free {
                let writes = |output: &TopicRef| group.contains(output.name.as_str());
                let writers = self.subtopologies.iter().filter(|writer| writer.outputs.iter().any(writes));
                let count = writers.map(|writer| task_count(writer, counts)).max().unwrap_or(1);
                for topic in *group {
                    raised |= counts.insert(topic, count) != Some(count);
                }
            }
        }
    }
}

fn task_count(subtopology: &SubTopology, counts: &Counts<'_>) -> u32 {
    let sources = subtopology.sources.iter().filter_map(|source| counts.get(source.topic.as_str()));
    sources.max().copied().unwrap_or(1)
}

fn common_count<'a>(mut given: impl Iterator<Item = (&'a str, u32)>) -> Result<Option<u32>, PlanError> {
    let Some((left, left_count)) = given.next() else { return Ok(None) };
    match given.find(|(_, count)| *count != left_count) {
        None => Ok(Some(left_count)),
        Some((right, right_count)) => Err(PlanError::NotCopartitioned {
            left: left.into(),
            left_count,
            right: right.into(),
            right_count,
        }),
    }
}
