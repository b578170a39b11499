//! The tools that the other tests trust.

use std::time::Duration;

use anyhow::Result;
use weir_e2e::{
    Kafka, Record, load,
    proxy::{Action, ApiKey, Proxy, ResponseError},
    unique,
};

#[test]
fn a_reader_sees_neither_aborted_nor_open_transactions() -> Result<()> {
    let (kafka, topic) = (Kafka::shared(), unique("harness"));
    kafka.create_topic(&topic, 1, &[])?;
    let writer = kafka.transactional_writer(&topic, Duration::from_secs(60))?;
    writer.begin()?;
    writer.write(&topic, [Record::new("aborted", "")])?;
    writer.abort()?;
    writer.begin()?;
    writer.write(&topic, [Record::new("committed", "")])?;
    writer.commit()?;
    writer.begin()?;
    writer.write(&topic, [Record::new("open", "")])?;

    let records = kafka.read(&topic)?;
    assert_eq!(records.iter().map(Record::key_text).collect::<Vec<_>>(), ["committed"]);
    assert_eq!((kafka.stable_offsets(&topic)?, kafka.end_offsets(&topic)?), (vec![4], vec![5]));
    Ok(())
}

#[test]
fn clients_stay_behind_the_proxy_and_meet_its_faults() -> Result<()> {
    let (kafka, topic) = (Kafka::shared(), unique("harness"));
    kafka.create_topic(&topic, 2, &[])?;
    let proxy = Proxy::start(&kafka)?;
    let proxied = Kafka::at(proxy.bootstrap());

    let mut faults = vec![Action::DropResponse, Action::Repeat, Action::DropRequest];
    proxy.on(ApiKey::Produce, move |_| Ok(faults.pop().unwrap_or(Action::Pass)));
    proxied.produce(&topic, load::records(100, 10))?;
    assert_eq!(proxied.read(&topic)?.len(), 100);

    proxy.on(ApiKey::ListOffsets, |request| request.fail(ResponseError::OffsetNotAvailable));
    assert!(format!("{:#}", proxied.end_offsets(&topic).unwrap_err()).contains("OffsetNotAvailable"));
    proxy.cut();
    assert!(proxied.describe(&topic).is_err());
    proxy.heal();
    assert_eq!(proxied.end_offsets(&topic)?, kafka.end_offsets(&topic)?);
    Ok(())
}
