//! The two ways to run lines of input: each to its end before the next, or all as a backlog in many partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use weir_engine::{Call, Cluster, Produced, Program, Simulation, TaskError};

use super::input::Event;

pub enum Runner {
    Lines { simulation: Box<Simulation>, now_ms: i64 },
    Backlog { cluster: Box<Cluster>, lines: BTreeMap<(String, u32, i64), u64> },
}

/// What has come of some input.
#[derive(Default)]
pub struct Outcome {
    pub written: Vec<Produced>,
    pub notices: Vec<String>,
    pub failure: Option<anyhow::Error>,
}

impl Runner {
    /// `backlog` is the number of partitions and the seed.
    pub fn new(
        program: Arc<Program>,
        backlog: Option<(u32, u64)>,
        now_ms: i64,
        caller: impl FnMut(&Call) -> Result<Bytes, String> + 'static,
    ) -> Result<Self> {
        if let Some((partitions, seed)) = backlog {
            let mut cluster = Box::new(Cluster::new(program, partitions, seed, now_ms)?);
            cluster.call_functions_with(caller);
            return Ok(Self::Backlog { cluster, lines: BTreeMap::new() });
        }
        let mut simulation = Box::new(Simulation::new(program, now_ms)?);
        simulation.call_functions_with(caller);
        simulation.set_time(now_ms)?;
        Ok(Self::Lines { simulation, now_ms })
    }

    /// `None` is the end of the input.
    pub fn take(&mut self, event: Option<Event>, line: u64) -> Outcome {
        match self {
            Self::Lines { simulation, now_ms } => {
                let result = match event {
                    Some(Event::Record(record)) => {
                        record.lend(|topic, record| simulation.pipe(topic, record))
                    }
                    Some(Event::Wait(ms)) => {
                        *now_ms = now_ms.saturating_add_unsigned(ms);
                        simulation.set_time(*now_ms)
                    }
                    None => Ok(Vec::new()),
                };
                let notices =
                    simulation.take_notices().iter().map(|notice| format!("line {line}: {notice}")).collect();
                let failure = result.as_ref().err().map(|error| explain(error.clone(), Some(line)));
                Outcome { written: result.unwrap_or_default(), notices, failure }
            }
            Self::Backlog { cluster, lines } => {
                let result = match event {
                    Some(Event::Record(record)) => record.lend(|topic, record| {
                        let place = cluster.append(topic, record)?;
                        lines.extend(
                            place.map(|(partition, offset)| ((topic.to_owned(), partition, offset), line)),
                        );
                        Ok(())
                    }),
                    Some(Event::Wait(ms)) => cluster.wait(i64::try_from(ms).unwrap_or(i64::MAX)),
                    None => cluster.finish(),
                };
                let failure = result.err().map(|error| {
                    let line = match &error {
                        TaskError::Record { topic, partition, offset, .. } => {
                            lines.get(&(topic.clone(), *partition, *offset))
                        }
                        _ => None,
                    };
                    explain(error, line.copied())
                });
                Outcome { written: cluster.take_written(), notices: cluster.take_notices(), failure }
            }
        }
    }
}

fn explain(error: TaskError, line: Option<u64>) -> anyhow::Error {
    let error = match error {
        TaskError::Unavailable(cause) => anyhow!("{cause}; give it with --schema SUBJECT=FILE"),
        error => error.into(),
    };
    match line {
        Some(line) => error.context(format!("line {line}")),
        None => error,
    }
}
