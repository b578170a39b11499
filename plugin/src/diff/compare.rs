//! Says what differs between the plans that run and those that would. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use weir_crds::{DeletionPolicy, app::StreamApp};
use weir_plan::{AppNames, Orders, Plan, PlannedTopic, StartAt, StorePlan, SubTopology, TopicRef, TopicRole};

use super::{
    change::{Action, Change, Fate, change},
    drops,
    part::Part,
    prediction::{self, ClusterState, Refusal},
    records,
};
use crate::{graph::topic_label, output::count, reset};

pub fn changes(app: &StreamApp, cluster_state: &ClusterState) -> Result<Vec<Change>, Refusal> {
    let parts = prediction::parts(app, cluster_state)?;
    let both = Comparison { app, cluster_state, parts: &parts };
    Ok([
        both.settings(),
        both.secrets(),
        both.pipelines(),
        both.tasks(),
        both.inputs(),
        both.records(),
        both.stores(),
        both.topics(),
        both.drops(),
    ]
    .into_iter()
    .flatten()
    .collect())
}

/// Each key of either side, with what it was and what it would be.
fn paired<K: Ord, V>(
    before: impl Iterator<Item = (K, V)>,
    after: impl Iterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    let mut pairs: BTreeMap<_, _> = before.map(|(key, value)| (key, (Some(value), None))).collect();
    for (key, value) in after {
        pairs.entry(key).or_insert((None, None)).1 = Some(value);
    }
    pairs.into_iter().map(|(key, (before, after))| (key, before, after))
}

struct Comparison<'a> {
    app: &'a StreamApp,
    cluster_state: &'a ClusterState,
    parts: &'a [Part<'a>],
}

impl Comparison<'_> {
    fn old_plans(&self) -> impl Iterator<Item = &Plan> {
        self.cluster_state.deployments.iter().map(|running| &running.plan)
    }

    fn new_plans(&self) -> impl Iterator<Item = &Plan> {
        self.parts.iter().map(|part| &part.plan)
    }

    fn part(&self, plan: &Plan) -> Option<&Part<'_>> {
        self.parts.iter().find(|part| part.plan.application_id == plan.application_id)
    }

    /// As a task's name has it: `audit__name`.
    fn within(&self, plan: &Plan, name: &str) -> String {
        let topology = plan.application_id.strip_prefix(&format!("{}__", self.app.application_id()));
        topology.map_or(name.to_owned(), |topology| format!("{topology}__{name}"))
    }

    fn settings(&self) -> Vec<Change> {
        let (spec, mut changes) = (&self.app.spec, Vec::new());
        let live = self.cluster_state.live.as_ref().map_or(spec, |live| &live.spec);
        if live.deletion_policy != spec.deletion_policy {
            let effect = match spec.deletion_policy {
                DeletionPolicy::Delete => "Delete: the app's topics will go with it",
                DeletionPolicy::Retain => "Retain: the app's topics will outlive it",
            };
            changes.push(change(Action::Change, "setting", "deletionPolicy", effect));
        }
        let internal = differences(&json!(live.internal_topics), &json!(spec.internal_topics));
        changes.extend(internal.map(|effect| change(Action::Change, "setting", "internalTopics", effect)));
        match &spec.reset {
            Some(due) if self.cluster_state.is_due(self.app, due) => {
                let doubt = if self.cluster_state.live.is_none() {
                    ", unless the earlier app of this id has done it"
                } else {
                    ""
                };
                changes.push(change(Action::Add, "reset", due.sequence, reset::summary(due) + doubt));
            }
            Some(done) if live.reset.as_ref() != Some(done) => {
                changes.push(change(
                    Action::Keep,
                    "reset",
                    done.sequence,
                    "counts as done; only a higher sequence runs",
                ));
            }
            _ => {}
        }
        changes
    }

    fn secrets(&self) -> Vec<Change> {
        let before = self.cluster_state.live.iter().flat_map(|live| &live.spec.secrets);
        let pairs = paired(
            before.map(|secret| (&secret.name, secret)),
            self.app.spec.secrets.iter().map(|secret| (&secret.name, secret)),
        );
        let changed = pairs.filter(|(_, before, after)| before != after).map(|(name, before, after)| {
            let (action, effect) = match (before, after) {
                (None, _) if self.cluster_state.live.is_none() => (Action::Add, "is added"),
                (None, _) => (Action::Add, "is added; the pods are replaced before a plan can use it"),
                (_, None) => (Action::Remove, "is removed; the pods are replaced once no plan uses it"),
                _ => (
                    Action::Change,
                    "is read from elsewhere; the pods are replaced, and a key in use must stay the same",
                ),
            };
            change(action, "secret", name, effect)
        });
        changed.collect()
    }

    fn pipelines(&self) -> Vec<Change> {
        let before = self.cluster_state.live.iter().flat_map(|live| &live.spec.pipelines);
        let pairs = paired(
            before.map(|pipeline| (&pipeline.name, pipeline)),
            self.app.spec.pipelines.iter().map(|pipeline| (&pipeline.name, pipeline)),
        );
        let changed = pairs.filter(|(_, before, after)| before != after).map(|pair| match pair {
            (name, None, _) => change(Action::Add, "pipeline", name, "is added"),
            (name, _, None) => change(Action::Remove, "pipeline", name, "is removed"),
            (name, ..) => change(Action::Change, "pipeline", name, "is edited"),
        });
        changed.collect()
    }

    fn tasks(&self) -> Vec<Change> {
        let before = self.cluster_state.deployments.iter().flat_map(|running| {
            running.tasks.iter().filter_map(|tasks| {
                let own = running.plan.subtopology(&tasks.subtopology)?;
                // One task reads all partitions during a merge, which ends by itself.
                let count = own.orders.merge_until.as_ref().map_or(tasks.count, |until| until.len() as u32);
                Some((
                    &tasks.subtopology,
                    (Some(SubTopology { orders: Orders::default(), ..own.clone() }), count),
                ))
            })
        });
        let after = self.parts.iter().flat_map(|part| {
            part.layout.tasks.iter().map(|(id, tasks)| (id, (part.plan.subtopology(id).cloned(), *tasks)))
        });
        let changed =
            paired(before, after).filter(|(_, before, after)| before != after).map(|(id, before, after)| {
                let name = format!("{}*", id.task(0).to_string().trim_end_matches('0'));
                let (action, effect) =
                    match (before.map_or(0, |(_, tasks)| tasks), after.map_or(0, |(_, tasks)| tasks)) {
                        (0, new) => (Action::Add, format!("{new} new")),
                        (old, 0) => (Action::Remove, format!("{old} removed")),
                        (old, new) if old != new => (Action::Change, format!("{new} in place of {old}")),
                        _ => (Action::Change, "start again with the new steps; no pod restarts".to_owned()),
                    };
                change(action, "tasks", name, effect)
            });
        changed.collect()
    }

    fn inputs(&self) -> Vec<Change> {
        let inputs = |plan: &Plan| -> Vec<_> {
            let sources = plan.subtopologies.iter().flat_map(|part| &part.sources);
            let external =
                sources.filter(|source| plan.channels().all(|channel| channel.topic != source.topic));
            external.map(|source| (self.within(plan, &source.topic), source.start.clone())).collect()
        };
        let changed = paired(self.old_plans().flat_map(inputs), self.new_plans().flat_map(inputs))
            .filter_map(|pair| match pair {
                (name, None, Some(start)) => {
                    let start = match start {
                        StartAt::Earliest => "its earliest record".to_owned(),
                        StartAt::Latest => "its end".to_owned(),
                        StartAt::Time(ms) => Timestamp::from_millisecond(ms).unwrap_or_default().to_string(),
                    };
                    Some(change(
                        Action::Add,
                        "input",
                        name,
                        format!("is read from {start}, unless the group has offsets for it"),
                    ))
                }
                (name, _, None) => Some(change(Action::Remove, "input", name, "is no longer read")),
                _ => None,
            });
        changed.collect()
    }

    fn records(&self) -> Vec<Change> {
        let of_part = |part: &Part<'_>| -> Vec<_> {
            let named = |change: Change| match change.kind {
                "sink" | "repartition" => change,
                _ => Change { name: self.within(&part.plan, &change.name), ..change },
            };
            records::changes(part).into_iter().map(named).collect()
        };
        self.parts.iter().flat_map(of_part).collect()
    }

    fn stores(&self) -> Vec<Change> {
        let (before, after) = (self.stores_of(self.old_plans()), self.stores_of(self.new_plans()));
        let changed = paired(before, after).map(|(name, before, after)| {
            let Some((part, store)) = after.and_then(|(plan, store)| Some((self.part(plan)?, store))) else {
                return change(Action::Remove, "store", name, "is dropped");
            };
            let exists = self.cluster_state.partitions.contains_key(&store.changelog);
            Change { name, ..records::store(part, store, before.is_some(), exists) }
        });
        changed.collect()
    }

    fn stores_of<'p>(
        &self,
        plans: impl Iterator<Item = &'p Plan>,
    ) -> impl Iterator<Item = (String, (&'p Plan, &'p StorePlan))> {
        plans.flat_map(move |plan| {
            plan.stores().map(move |store| (self.within(plan, &store.name), (plan, store)))
        })
    }

    fn topics(&self) -> Vec<Change> {
        let named: BTreeSet<_> =
            self.new_plans().flat_map(|plan| &plan.topics).map(|planned| &planned.topic).collect();
        let pairs = paired(self.old_plans().flat_map(own_topics), self.new_plans().flat_map(own_topics));
        let changed = pairs.filter_map(|(topic, before, after)| {
            let (action, effect, is_deleted) = match (before, after) {
                (before, Some((plan, Some(planned))))
                    if self.part(plan).is_some_and(|part| part.renews(&topic.name))
                        && planned.role != TopicRole::Created
                        && (before.is_some() || self.cluster_state.partitions.contains_key(&topic.name)) =>
                {
                    (Action::Clear, "is deleted at once, and made anew".to_owned(), true)
                }
                (None, Some((plan, planned))) => (Action::Add, self.creation(plan, &topic, planned), false),
                (_, None) if named.contains(&topic) => {
                    (Action::Change, "stays the app's while a pipeline names it".to_owned(), false)
                }
                (_, None) => match self.app.spec.deletion_policy {
                    DeletionPolicy::Delete => {
                        (Action::Remove, "is deleted after the reaper's grace period".to_owned(), true)
                    }
                    DeletionPolicy::Retain => {
                        (Action::Remove, "stays in Kafka, as a retained orphan".to_owned(), false)
                    }
                },
                (Some((_, old)), Some((_, new))) => {
                    (Action::Change, differences(&settings(old?), &settings(new?))?, false)
                }
            };
            let change = change(action, "topic", topic_label(&topic), effect);
            Some(if is_deleted { change.with(Fate::Deleted) } else { change })
        });
        changed.collect()
    }

    fn drops(&self) -> Vec<Change> {
        let pairs = paired(self.old_plans().flat_map(own_topics), self.new_plans().flat_map(own_topics));
        let lines = pairs.filter_map(|(topic, before, after)| {
            let before =
                before.and_then(|(_, old)| Some(drops::declared_by(self.cluster_state.live.as_ref()?, old?)));
            // Another cluster is not asked, so there the last declaration has to do.
            let present = match topic.connection {
                None => self.cluster_state.keeping.get(&topic.name),
                Some(_) => before.as_ref(),
            };
            let after = drops::declared_by(self.app, after?.1?);
            drops::line(&topic_label(&topic), present?, &before.clone().unwrap_or_default(), &after)
        });
        lines.collect()
    }

    fn creation(&self, plan: &Plan, topic: &TopicRef, planned: Option<&PlannedTopic>) -> String {
        if topic.connection.is_none() && self.cluster_state.partitions.contains_key(&topic.name) {
            let remedy = if self.app.spec.internal_topics.adopt {
                ""
            } else {
                " if this app made it; else set internalTopics.adopt"
            };
            return format!("exists, and is taken over{remedy}");
        }
        let partitions = match planned.map(|planned| &planned.create) {
            None => Some(1),
            Some(Some(create)) => create
                .partitions
                .or(self.cluster_state.default_partitions.filter(|_| topic.connection.is_none())),
            Some(None) => {
                self.part(plan).and_then(|part| part.layout.internal_partitions.get(&topic.name).copied())
            }
        };
        partitions.map_or("is created".to_owned(), |partitions| {
            format!("is created with {}", count(partitions, "partition"))
        })
    }
}

/// Those that the app makes. The control topic is in no plan.
fn own_topics(plan: &Plan) -> impl Iterator<Item = (TopicRef, (&Plan, Option<&PlannedTopic>))> {
    let control = TopicRef::local(AppNames(&plan.application_id).control_topic());
    let own = plan.topics.iter().filter(|planned| planned.role != TopicRole::External);
    own.map(move |planned| (planned.topic.clone(), (plan, Some(planned)))).chain([(control, (plan, None))])
}

fn settings(planned: &PlannedTopic) -> Value {
    planned.create.as_ref().map_or_else(|| json!({"config": planned.config}), |create| json!(create))
}

/// `retention.time: 7d -> 1d`, for each field that differs.
fn differences(before: &Value, after: &Value) -> Option<String> {
    fn leaves(path: &str, value: &Value) -> Vec<(String, String)> {
        match value {
            Value::Object(fields) => {
                fields.iter().flat_map(|(name, value)| leaves(&format!("{path}.{name}"), value)).collect()
            }
            leaf => vec![(
                path.trim_start_matches('.').to_owned(),
                leaf.as_str().map_or(leaf.to_string(), str::to_owned),
            )],
        }
    }
    let shown = |value: Option<String>| value.unwrap_or("unset".to_owned());
    let changed = paired(leaves("", before).into_iter(), leaves("", after).into_iter())
        .filter(|(_, old, new)| old != new);
    let changed: Vec<_> =
        changed.map(|(path, old, new)| format!("{path}: {} -> {}", shown(old), shown(new))).collect();
    (!changed.is_empty()).then(|| changed.join(", "))
}
