//! Tests on a broker.

use std::time::{Duration, Instant};

use weir_kafka::admin::all;
use weir_kafka::control::{ControlReader, with_bytes};
use weir_kafka::{Admin, ClientSettings, NewTopic, ProducerOptions, TransactionalProducer};
use weir_plan::control::{ControlRecord, Owner};
use weir_plan::{AppNames, Ordinal};

use crate::{Claim, Session};

const PATIENCE: Duration = Duration::from_secs(40);

#[test]
fn a_fence_finishes_the_commit_that_a_pod_has_offered_and_no_later_one() {
    let settings =
        ClientSettings::plaintext(&std::env::var("WEIR_TEST_KAFKA").unwrap_or("127.0.0.1:9092".into()));
    let (admin, app) = (Admin::new(&settings).unwrap(), format!("fence-{}", uuid::Uuid::new_v4()));
    let (topic, id) = (AppNames(&app).control_topic(), AppNames(&app).transactional_id(Ordinal(0)));
    let new =
        NewTopic { name: topic.clone(), partitions: Some(1), replication_factor: None, config: [].into() };
    all(admin.create_topics(&[new]).unwrap()).unwrap();
    let started = Instant::now();
    while admin.describe_topic(&topic).unwrap().is_none() {
        assert!(started.elapsed() < PATIENCE, "waiting for {topic} to appear");
    }

    let (application_id, owner) = (app.clone(), Owner::Standalone);
    let claim =
        Claim { application_id, owner, adopt: false, handed_over: false, ordinals: 0, reset_sequence: 0 };
    let mut session = Session::open(&settings, &admin, &claim).unwrap();
    let mut reader = ControlReader::new(&settings, AppNames(&app)).unwrap();
    for revision in [1, 2] {
        let options = ProducerOptions { timeout: 2 * PATIENCE, ..Default::default() };
        let mut pod = TransactionalProducer::initialise(&settings, &admin, &id, options).unwrap();
        let destination = pod.destination(&topic).unwrap();
        pod.begin().unwrap();
        with_bytes(&ControlRecord::QueryRevision(revision), |record| pod.send(destination, record)).unwrap();
        pod.flush().unwrap();

        session.unfinished_commits.entry(Ordinal(0)).or_insert(admin.producer_epoch(&id).unwrap());
        session.fence(Ordinal(0)).unwrap();
        assert_eq!(reader.catch_up(&admin, PATIENCE).unwrap().query_revision, 1);
    }
}
