//! Says what differs between the plans that run and those that would. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use weir_crds::{DeletionPolicy, app::StreamApp};
use weir_plan::{AppNames, Plan, PlannedTopic, StartAt, StorePlan, TopicRef, TopicRole};

use super::foresee::{self, Facts, Part, Refusal};
use crate::{graph::topic_label, output::count, reset};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Add,
    Change,
    Remove,
    Clear,
    Keep,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub action: Action,
    pub kind: &'static str,
    pub name: String,
    pub effect: String,
    /// A topic is deleted with its records.
    pub loses_data: bool,
}

fn change(action: Action, kind: &'static str, name: impl ToString, effect: impl ToString) -> Change {
    Change { action, kind, name: name.to_string(), effect: effect.to_string(), loses_data: false }
}

pub fn changes(app: &StreamApp, facts: &Facts) -> Result<Vec<Change>, Refusal> {
    let parts = foresee::parts(app, facts)?;
    let edit = Edit { app, facts, parts: &parts };
    Ok([edit.settings(), edit.pipelines(), edit.tasks(), edit.inputs(), edit.stores(), edit.topics()]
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

struct Edit<'a> {
    app: &'a StreamApp,
    facts: &'a Facts,
    parts: &'a [Part<'a>],
}

impl Edit<'_> {
    fn old_plans(&self) -> impl Iterator<Item = &Plan> {
        self.facts.deployments.iter().map(|running| &running.plan)
    }

    fn new_plans(&self) -> impl Iterator<Item = &Plan> {
        self.parts.iter().map(|part| &part.plan)
    }

    fn part(&self, plan: &Plan) -> Option<&Part<'_>> {
        self.parts.iter().find(|part| part.plan.application_id == plan.application_id)
    }

    fn clears(&self, plan: &Plan) -> bool {
        self.part(plan).is_some_and(|part| part.clears)
    }

    /// As a task's name has it: `audit__name`.
    fn within(&self, plan: &Plan, name: &str) -> String {
        let topology = plan.application_id.strip_prefix(&format!("{}__", self.app.application_id()));
        topology.map_or(name.to_owned(), |topology| format!("{topology}__{name}"))
    }

    fn settings(&self) -> Vec<Change> {
        let (spec, mut changes) = (&self.app.spec, Vec::new());
        let live = self.facts.live.as_ref().map_or(spec, |live| &live.spec);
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
            Some(due) if self.facts.is_due(self.app, due) => {
                let doubt = if self.facts.live.is_none() {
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

    fn pipelines(&self) -> Vec<Change> {
        let before = self.facts.live.iter().flat_map(|live| &live.spec.pipelines);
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
        let before = self.facts.deployments.iter().flat_map(|running| {
            running.tasks.iter().map(|tasks| {
                (&tasks.subtopology, (running.plan.subtopology(&tasks.subtopology), tasks.count))
            })
        });
        let after = self.parts.iter().flat_map(|part| {
            part.layout.tasks.iter().map(|(id, tasks)| (id, (part.plan.subtopology(id), *tasks)))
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

    fn stores(&self) -> Vec<Change> {
        let (before, after) = (self.stores_of(self.old_plans()), self.stores_of(self.new_plans()));
        let changed = paired(before, after).map(|(name, before, after)| {
            let (action, effect) = match (before, after) {
                (_, None) => (Action::Remove, "is dropped".to_owned()),
                (None, Some((plan, store))) => (Action::Add, self.first_contents(plan, store)),
                (_, Some((plan, _))) if self.clears(plan) => (Action::Clear, "is emptied".to_owned()),
                _ => (Action::Keep, "keeps its state".to_owned()),
            };
            change(action, "store", name, effect)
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

    fn first_contents(&self, plan: &Plan, store: &StorePlan) -> String {
        let running = self.part(plan).filter(|part| !part.clears).and_then(|part| part.running);
        let has_changelog = self.facts.partitions.contains_key(&store.changelog) && !self.clears(plan);
        if store.changelog_is_source || has_changelog {
            format!("is filled from {}", store.changelog)
        } else if running.is_some() {
            "starts empty; records that were read already are not in it".to_owned()
        } else {
            "starts empty".to_owned()
        }
    }

    fn topics(&self) -> Vec<Change> {
        let named: BTreeSet<_> =
            self.new_plans().flat_map(|plan| &plan.topics).map(|planned| &planned.topic).collect();
        let pairs = paired(self.old_plans().flat_map(own_topics), self.new_plans().flat_map(own_topics));
        let changed = pairs.filter_map(|(topic, before, after)| {
            let (action, effect, loses_data) = match (before, after) {
                (before, Some((plan, Some(planned))))
                    if self.clears(plan)
                        && planned.role != TopicRole::Created
                        && (before.is_some() || self.facts.partitions.contains_key(&topic.name)) =>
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
            Some(Change { loses_data, ..change(action, "topic", topic_label(&topic), effect) })
        });
        changed.collect()
    }

    fn creation(&self, plan: &Plan, topic: &TopicRef, planned: Option<&PlannedTopic>) -> String {
        if topic.connection.is_none() && self.facts.partitions.contains_key(&topic.name) {
            let remedy = if self.app.spec.internal_topics.adopt {
                ""
            } else {
                " if this app made it; else set internalTopics.adopt"
            };
            return format!("exists, and is taken over{remedy}");
        }
        let partitions = match planned.map(|planned| &planned.create) {
            None => Some(1),
            Some(Some(create)) => {
                create.partitions.or(self.facts.default_partitions.filter(|_| topic.connection.is_none()))
            }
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
