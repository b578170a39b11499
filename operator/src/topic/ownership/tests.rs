use std::collections::BTreeMap;

use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::ledger::{Entry, Record};

/// One topic name, and the resources that want it.
struct Scene {
    ledger: LedgerState,
    log: Vec<Entry>,
    resources: BTreeMap<String, ManagedTopic>,
    applied: u32,
}

fn id() -> TopicId {
    TopicId(uuid::Uuid::from_u128(7))
}

impl Scene {
    /// `shop/a` has adopted the topic.
    fn new(policy: &str) -> Self {
        let mut scene = Self {
            ledger: LedgerState::new("east"),
            log: Vec::new(),
            resources: BTreeMap::new(),
            applied: 0,
        };
        scene.apply("shop/a", json!({"adopt": true, "deletionPolicy": policy}));
        scene.settle("shop/a", Terms::default()).unwrap();
        scene
    }

    fn apply(&mut self, key: &str, mut spec: Value) {
        let (namespace, name) = key.split_once('/').unwrap();
        spec["topicName"] = "orders".into();
        self.applied += 1;
        let metadata = json!({"namespace": namespace, "name": name, "uid": self.applied.to_string()});
        let resource = self.resources.entry(key.to_owned()).or_insert_with(|| ManagedTopic {
            metadata: serde_json::from_value(metadata).unwrap(),
            spec: Default::default(),
            status: None,
        });
        resource.spec = serde_json::from_value(spec).unwrap();
    }

    fn record(&mut self, claim: Claim) {
        let entry = Entry { installation: "east".to_owned(), at: 0, record: Record::Claim(claim) };
        self.ledger.apply(self.log.len() as i64, entry.clone());
        self.log.push(entry);
    }

    /// All records have one key, so compaction leaves the last.
    fn restart(&mut self) {
        let (offset, last) = self.log.iter().enumerate().next_back().unwrap();
        self.ledger = LedgerState::new("east");
        self.ledger.read(offset as i64, last.key().as_bytes(), &serde_json::to_vec(last).unwrap());
    }

    fn claim(&self) -> Claim {
        self.ledger.own_claim(id()).unwrap().record.clone()
    }

    fn delete(&mut self, key: &str, is_released: bool) {
        let (Some(resource), claim) = (self.resources.remove(key), self.claim()) else { return };
        if is_released && claim.state == ClaimState::Claimed && claim.owner == Owner::of(&resource) {
            self.record(release(&resource, &claim, true));
        }
    }

    fn decide(&self, key: &str, is_there: bool, terms: Terms) -> Ownership {
        let exists = |owner: &Owner| self.resources.values().any(|it| Owner::of(it) == *owner);
        let inputs = Inputs { ledger: &self.ledger, cluster_uid: "cluster", now: 0, exists: &exists, terms };
        let keys = BTreeSet::new();
        let found = is_there.then_some(Found { id: id(), untouched: false, keys: &keys });
        decide(&self.resources[key], found, &inputs)
    }

    fn settle(&mut self, key: &str, terms: Terms) -> Result<(), Reason> {
        for _ in 0..4 {
            match self.decide(key, true, terms) {
                Ownership::Record(claim) => self.record(*claim),
                Ownership::Refused(problem) => return Err(problem.reason),
                Ownership::Owned(_) => return Ok(()),
                Ownership::Create => break,
            }
        }
        panic!("{key} does not settle");
    }
}

#[test]
fn a_second_namespace_that_applies_edits_and_deletes_at_random_never_gets_a_word_in_the_ledger() {
    let mut taken_by_adoption = 0;
    for seed in 0..300 {
        let (mut scene, mut rng) = (Scene::new("Retain"), fastrand::Rng::with_seed(seed));
        for _ in 0..100 {
            let key = ["shop/a", "shop/b", "other/a", "other/b"][rng.usize(..4)];
            let (before, is_other) = (scene.claim(), key.starts_with("other"));
            match rng.u8(..10) {
                0..3 => {
                    let policy = if rng.bool() { "Delete" } else { "Retain" };
                    let incarnation = if is_other { rng.u8(..4) } else { 0 };
                    let spec =
                        json!({"adopt": rng.bool(), "deletionPolicy": policy, "incarnation": incarnation});
                    scene.apply(key, spec);
                }
                3..5 => scene.delete(key, rng.bool()),
                5 => scene.restart(),
                _ if scene.resources.contains_key(key) => {
                    let outcome = scene.settle(key, Terms { is_internal: rng.bool(), ..Default::default() });
                    assert!(!is_other || outcome.is_err(), "seed {seed}: {key} owns the topic");
                }
                _ => {}
            }
            let after = scene.claim();
            assert!(!is_other || after == before, "seed {seed}: {key} wrote {after:?}");
            if !after.owner.has_name_of(&before.owner) {
                assert!(scene.resources[key].spec.adopt, "seed {seed}: {key} did not adopt");
                taken_by_adoption += 1;
            }
        }
    }
    assert!(taken_by_adoption > 0);
}

#[rstest]
#[case::consented(true, true, Ok(()))]
#[case::without_adopt(true, false, Err(Reason::TopicExists))]
#[case::without_a_handover(false, true, Err(Reason::TopicExists))]
fn a_topic_moves_by_a_handover_and_an_adoption(
    #[case] is_handed_over: bool,
    #[case] adopt: bool,
    #[case] want: Result<(), Reason>,
) {
    let (mut scene, terms) = (Scene::new("Delete"), Terms { is_handed_over, ..Default::default() });
    scene.apply("other/a", json!({"adopt": adopt}));
    assert_eq!(scene.settle("other/a", terms), Err(Reason::Conflict));
    scene.delete("shop/a", true);
    assert_eq!(scene.settle("other/a", terms), want);
}

#[rstest]
#[case::retained("Retain", false, ClaimState::Claimed, false)]
#[case::under_delete("Delete", false, ClaimState::Cleared, true)]
#[case::internal("Retain", true, ClaimState::Cleared, false)]
fn what_a_raised_incarnation_records(
    #[case] policy: &str,
    #[case] is_internal: bool,
    #[case] state: ClaimState,
    #[case] when_unused: bool,
) {
    let mut scene = Scene::new(policy);
    scene.apply("shop/a", json!({"deletionPolicy": policy, "incarnation": 1}));
    let _ = scene.settle("shop/a", Terms { is_internal, ..Default::default() });
    assert_eq!((scene.claim().state, scene.claim().when_unused), (state, when_unused));
}

#[test]
fn a_wipe_that_waits_can_be_called_off_and_ceases_to_wait_once_its_app_is_known() {
    let mut scene = Scene::new("Delete");
    let mut edit = |incarnation: u64, is_internal| {
        scene.apply("shop/a", json!({"deletionPolicy": "Delete", "incarnation": incarnation}));
        (scene.settle("shop/a", Terms { is_internal, ..Default::default() }), scene.claim().when_unused)
    };
    assert_eq!(edit(1, false), (Err(Reason::Recreating), true));
    assert_eq!(edit(0, false), (Ok(()), false));
    assert_eq!(edit(1, false), (Err(Reason::Recreating), true));
    assert_eq!(edit(1, true), (Err(Reason::Recreating), false));
}

#[test]
fn a_reserved_name_stays_with_its_owner_who_cannot_delete_it() {
    let (mut scene, terms) = (Scene::new("Delete"), Terms { is_reserved: true, ..Default::default() });
    scene.apply("shop/a", json!({"deletionPolicy": "Delete", "incarnation": 1}));
    assert_eq!((scene.settle("shop/a", terms), scene.claim().policy), (Ok(()), DeletionPolicy::Retain));
    scene.delete("shop/a", false);
    scene.apply("shop/b", json!({"adopt": true}));
    assert_eq!(scene.settle("shop/b", terms), Err(Reason::NameNotAllowed));
    scene.apply("shop/a", json!({}));
    assert_eq!(scene.settle("shop/a", terms), Ok(()));
}

#[test]
fn a_namesake_does_not_take_the_name_while_the_topic_is_away() {
    let mut scene = Scene::new("Delete");
    scene.apply("other/a", json!({}));
    let owner = scene.claim().owner;
    let decision = scene.decide("other/a", false, Terms { incumbent: Some(&owner), ..Default::default() });
    assert_eq!(decision, Ownership::Refused(conflict(&scene.resources["other/a"], &owner)));
}

#[test]
fn the_advice_to_adopt_names_the_field_of_an_app_only_for_its_topics() {
    let mut resource = ManagedTopic::new("a", Default::default());
    let holder = Owner::of(&ManagedTopic::new("b", Default::default()));
    assert!(conflict(&resource, &holder).message.ends_with("set spec.adopt"));

    let app = json!({"apiVersion": "weir.dev/v1alpha1", "kind": "StreamApp", "name": "shop", "uid": "1"});
    resource.owner_references_mut().push(serde_json::from_value(app).unwrap());
    assert!(conflict(&resource, &holder).message.ends_with("(for an app, internalTopics.adopt)"));
}
