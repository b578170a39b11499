//! `weir-sidecar test`: the real engine on lines of JSON, with no broker.

mod headers;
mod input;
mod output;
mod runner;
mod schemas;
mod secrets;

use std::fs;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use weir_crds::manifest::{decode_text, read_stream_app};
use weir_engine::{Call, Environment, Program, TaskError};
use weir_format::{FormatError, SchemaRegistry};

use crate::{
    function::{CallError, Functions},
    settings::Addresses,
};
use input::{Event, Inputs};
use runner::{Outcome, Runner};
use schemas::Schemas;

const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The StreamApp manifest
    #[arg(short = 'f', long = "file", value_name = "APP.yaml")]
    manifest: PathBuf,

    /// Lines of {"topic", "key", "value", "timestamp", "headers"}; without it, or with -, standard input
    #[arg(value_name = "INPUT.jsonl")]
    input: Option<PathBuf>,

    /// The Avro schema of a topic's keys or values, as in orders-value=order.avsc, or of a record's subject
    #[arg(long = "schema", value_name = "SUBJECT=FILE")]
    schemas: Vec<NamedFile>,

    /// The key of one of spec.secrets. Every byte of the file counts
    #[arg(long = "secret", value_name = "NAME=FILE")]
    secrets: Vec<NamedFile>,

    /// The wall clock, which only `wait` lines move [default: the present]
    #[arg(long, value_name = "RFC3339")]
    now: Option<Timestamp>,

    /// Give every input this many partitions, and run the lines up to each `wait` as one backlog
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    partitions: Option<u32>,

    /// Decides which task does what next, in such a run [default: 0]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,

    #[command(flatten)]
    functions: Addresses,

    /// How long to wait for a function that is not listening yet, or asks for a retry
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    function_wait: weir_crds::Duration,
}

#[derive(Clone, Debug)]
struct NamedFile {
    name: String,
    path: PathBuf,
}

impl FromStr for NamedFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
        parts
            .map(|(name, path)| Self { name: name.into(), path: path.into() })
            .ok_or("write a name, =, and a file")
    }
}

pub fn run(args: Args) -> Result<()> {
    let mut session =
        Session::new(&args).with_context(|| args.manifest.display().to_string()).map_err(revealed)?;
    let result = match args.input.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => fs::File::open(path)
            .map_err(anyhow::Error::from)
            .and_then(|file| session.feed(io::BufReader::new(file)))
            .with_context(|| path.display().to_string()),
        None => session.feed(io::stdin().lock()).context("standard input"),
    };
    match result {
        // A reader such as `head` has seen enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        result => result.map_err(revealed),
    }
}

/// Whoever runs this has the input, and there is no other log.
fn revealed(error: anyhow::Error) -> anyhow::Error {
    let links = error.chain().map(|link| match (link.downcast_ref::<TaskError>(), link.downcast_ref()) {
        (Some(error), _) => error.withheld().unwrap_or_else(|| error.to_string()),
        (_, Some(FormatError::Invalid(cause))) => cause.revealed().to_owned(),
        _ => link.to_string(),
    });
    anyhow!(links.collect::<Vec<_>>().join(": "))
}

fn call_patiently(functions: &Functions, call: &Call, wait: Duration) -> Result<bytes::Bytes, String> {
    let began = Instant::now();
    loop {
        match functions.call_and_wait(call) {
            Err(CallError::Unavailable(_)) if began.elapsed() < wait => std::thread::sleep(RETRY_PAUSE),
            outcome => {
                return outcome
                    .map_err(|error| error.withheld().map_or_else(|| error.to_string(), str::to_owned));
            }
        }
    }
}

struct Session {
    runner: Runner,
    inputs: Inputs,
    registry: Arc<dyn SchemaRegistry>,
}

impl Session {
    fn new(args: &Args) -> Result<Self> {
        let mut app = read_stream_app(&fs::read(&args.manifest)?)?;
        let application_id = app.application_id();
        // Checked as written, since what follows may change its formats.
        app.parts()
            .try_for_each(|part| weir_plan::compile(&part.spec, &part.application_id(), None).map(drop))?;
        // One simulation runs all topologies.
        app.spec.pipelines.iter_mut().for_each(|pipeline| pipeline.topology = None);
        app.spec.suspended_topologies.clear();

        let schemas = Schemas::new(&args.schemas, &app.spec.pipelines)?;
        if schemas.replace_unknown_avro(&mut app.spec.pipelines)? {
            eprintln!("note: Avro whose schema is not known is treated as JSON; give schemas with --schema");
        }
        weir_plan::check_against(&app.spec, &application_id, &schemas.given)?;
        let plan = weir_plan::compile(&app.spec, &application_id, None)?;
        if let Some(name) =
            plan.function_calls().map(|call| &call.function).find(|name| !args.functions.has(name))
        {
            bail!("start the function {name}, and give its address: --function {name}=127.0.0.1:50051");
        }
        let (registry, secrets) = (schemas.registry.clone(), secrets::read(&args.secrets, &app.spec, &plan)?);
        let environment = Environment { registry: Some(registry.clone()), secrets, ..Environment::default() };
        let program = Program::new(&plan, environment)?;
        let (functions, wait) = (Functions::new(args.functions.clone()), args.function_wait.to_std());
        let is_backlog = args.partitions.is_some() || args.seed.is_some();
        let runner = Runner::new(
            Arc::new(program),
            is_backlog.then(|| (args.partitions.unwrap_or(1), args.seed.unwrap_or(0))),
            args.now.unwrap_or_else(Timestamp::now).as_millisecond(),
            move |call| call_patiently(&functions, call, wait),
        )?;
        Ok(Self { runner, inputs: Inputs::new(&app.spec.pipelines, &schemas)?, registry })
    }

    fn feed(&mut self, mut reader: impl BufRead) -> Result<()> {
        // UTF-16 cannot be split at newline bytes, so it is converted whole.
        if matches!(reader.fill_buf()?, [0xfe | 0xff, ..]) {
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes)?;
            return self.feed_utf8(decode_text(&bytes)?.as_bytes());
        }
        self.feed_utf8(reader)
    }

    fn feed_utf8(&mut self, reader: impl BufRead) -> Result<()> {
        let mut out = io::stdout().lock();
        let mut number = 0;
        for chunk in reader.split(b'\n') {
            let chunk = chunk?;
            // A carriage return ends a line, alone or before a newline.
            for line in chunk.strip_suffix(b"\r").unwrap_or(&chunk).split(|byte| *byte == b'\r') {
                number += 1;
                if let Some(event) = self.parse(line).with_context(|| format!("line {number}"))? {
                    self.take(Some(event), number, &mut out)?;
                }
            }
        }
        self.take(None, number, &mut out)
    }

    fn parse(&mut self, line: &[u8]) -> Result<Option<Event>> {
        let line =
            str::from_utf8(line).map_err(|_| anyhow!("the text is not UTF-8; save the file as UTF-8"))?;
        // Files that were joined have a byte order mark in the middle.
        let line = line.trim_start_matches('\u{feff}').trim();
        (!line.is_empty()).then(|| self.inputs.parse(line)).transpose()
    }

    fn take(&mut self, event: Option<Event>, number: u64, out: &mut impl Write) -> Result<()> {
        let Outcome { written, notices, failure } = self.runner.take(event, number);
        for notice in notices {
            eprintln!("note: {notice}");
        }
        for record in written.iter().filter(|record| !record.internal) {
            writeln!(out, "{}", output::line(record, &self.registry)?)?;
        }
        failure.map_or(Ok(()), Err)
    }
}
