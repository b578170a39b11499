//! A function that fails, under `weir-sidecar run -f`. Its task shares a worker with one that has no function.

use std::fs;

use anyhow::Result;
use rstest::rstest;
use tempfile::TempDir;
use weir_e2e::{
    Kafka, Record,
    check::await_exact_counts,
    function::{serve, socket_in},
    load::records,
    process::Process,
    report::State,
    sidecar::{Launch, Sidecar},
    unique,
};

use super::handlers;

const CALLING_TASK: &str = "0_0";

struct App {
    id: String,
    kafka: Kafka,
    dir: TempDir,
}

impl App {
    fn new(handler: &str, timeout: &str) -> Result<Self> {
        let app = Self { id: unique("functions"), kafka: Kafka::shared(), dir: tempfile::tempdir()? };
        let manifest = "kind: StreamApp\nmetadata: {name: APP}\nspec:
          functions: [{name: f, image: unused, timeout: TIMEOUT}]
          pipelines:
            - name: calling
              from: {topic: APP-in}
              steps:
                - function:
                    name: f
                    handler: HANDLER
                    stores: [{store: counts, valueFormat: long}]
                    timers: {store: timers}
                    valueFormat: long
              to: {topic: APP-out}
            - {name: neighbour, from: {topic: APP-other}, to: {topic: APP-copied}}";
        let manifest =
            manifest.replace("APP", &app.id).replace("HANDLER", handler).replace("TIMEOUT", timeout);
        fs::write(app.dir.path().join("app.yaml"), manifest)?;
        fs::write(app.dir.path().join("broken"), "")?;
        for topic in ["in", "out", "other", "copied"] {
            app.kafka.create_topic(&app.topic(topic), 1, &[])?;
        }
        Ok(app)
    }

    fn topic(&self, name: &str) -> String {
        format!("{}-{name}", self.id)
    }

    fn function(&self, args: &[&str]) -> Result<Process> {
        serve(handlers(self.dir.path()).args(args), &socket_in(self.dir.path()))
    }

    /// With so little memory, a few thousand records fill a task's queue.
    fn sidecar(&self, volume: &str) -> Result<Sidecar> {
        let dir = self.dir.path();
        Launch::standalone(&dir.join("app.yaml"), self.kafka.bootstrap(), &dir.join(volume))
            .flag("--function", format!("f={}", socket_in(dir)))
            .flag("--workers", "1")
            .flag("--memory-limit", "64Mi")
            .start()
    }

    /// Has 100 records counted, and then sends one with this value and `more` behind it.
    fn lead_up_to(&self, value: &str, more: usize) -> Result<()> {
        self.kafka.produce(&self.topic("in"), records(100, 7))?;
        self.kafka.await_consumed(&self.id, &self.topic("in"))?;
        self.kafka.produce(&self.topic("in"), [Record::new("k", value)].into_iter().chain(records(more, 7)))
    }

    fn assert_only_the_calling_task_stands_at(&self, offset: i64) -> Result<()> {
        self.kafka.produce(&self.topic("other"), records(50, 7))?;
        self.kafka.await_records(&self.topic("copied"), 50)?;
        assert_eq!(self.kafka.committed_offsets(&self.id, &self.topic("in"))?, [Some(offset)]);
        Ok(())
    }

    fn mend(&self) -> Result<()> {
        Ok(fs::remove_file(self.dir.path().join("broken"))?)
    }

    fn await_exact_counts(&self) -> Result<()> {
        await_exact_counts(&self.kafka, &self.id, &self.topic("in"), &self.topic("out")).map(drop)
    }
}

fn await_parked(sidecar: &mut Sidecar, reason: &str, words: &str) -> Result<()> {
    sidecar.await_report(&format!("{reason}: {words}"), |report| {
        let task = report.task(CALLING_TASK).ok().filter(|task| task.state == State::Parked)?;
        let problem = task.problem.as_ref()?;
        (problem.reason == reason && problem.message.contains(words) && !report.ready).then_some(())
    })
}

#[rstest]
#[case::crash("exit", "30s", "FunctionUnavailable", "unavailable", "does not answer at unix:")]
#[case::outage(
    "retry",
    "30s",
    "FunctionUnavailable",
    "unavailable",
    "it asks for a retry: [see the sidecar's log]"
)]
#[case::hang("hang", "2s", "FunctionTimedOut", "timed_out", "at offset 100 of")]
fn a_failing_function_stalls_only_its_task_says_why_and_loses_nothing(
    #[case] value: &str,
    #[case] timeout: &str,
    #[case] reason: &str,
    #[case] outcome: &str,
    #[case] words: &str,
) -> Result<()> {
    let app = App::new("count", timeout)?;
    let (mut function, mut sidecar) = (app.function(&[])?, app.sidecar("volume")?);
    app.lead_up_to(value, 100)?;
    await_parked(&mut sidecar, reason, words)?;
    if value == "retry" {
        sidecar.await_log("Retry: the database is down")?;
    }
    app.assert_only_the_calling_task_stands_at(100)?;
    let metrics = sidecar.get("/metrics")?.text()?;
    assert!(metrics.contains(&format!(r#"weir_function_calls_total{{function="f",outcome="{outcome}"}}"#)));

    app.mend()?;
    if value == "exit" {
        function.await_exit()?;
        function = app.function(&[])?;
    }
    app.await_exact_counts()?;
    sidecar.await_ready()?;
    function.stop()
}

#[test]
fn a_function_that_answers_nonsense_shows_before_any_record_and_loses_nothing() -> Result<()> {
    let app = App::new("count", "30s")?;
    let (mut nonsense, mut sidecar) = (app.function(&["nonsense"])?, app.sidecar("volume")?);
    await_parked(&mut sidecar, "FunctionFailed", "no Reply message")?;
    app.kafka.produce(&app.topic("in"), records(100, 7))?;
    app.assert_only_the_calling_task_stands_at(0)?;
    nonsense.kill()?;
    let _function = app.function(&[])?;
    app.await_exact_counts()
}

#[test]
fn a_call_that_never_ends_holds_up_neither_other_tasks_nor_a_stop() -> Result<()> {
    let app = App::new("count", "1h")?;
    let (function, mut sidecar) = (app.function(&[])?, app.sidecar("volume")?);
    app.lead_up_to("hang", 20_000)?;
    function.await_log("hanging")?;
    app.assert_only_the_calling_task_stands_at(100)?;
    sidecar.stop()?;

    app.mend()?;
    let _sidecar = app.sidecar("empty volume")?;
    app.await_exact_counts()
}

#[test]
fn under_stop_an_exception_halts_the_task_at_its_record_and_the_log_has_its_words() -> Result<()> {
    let app = App::new("count", "30s")?;
    let (_function, mut sidecar) = (app.function(&[])?, app.sidecar("volume")?);
    app.kafka.produce(&app.topic("in"), ["x", "x", "raise", "x"].map(|value| Record::new("k", value)))?;
    let message = sidecar.await_problem("BadRecord")?.message;
    assert!(
        message.contains("offset 2") && message.contains("function f: [see the sidecar's log]"),
        "{message}"
    );
    assert!(!message.contains("customer"), "{message}");
    sidecar.await_log("function f: ValueError: no such customer")?;
    app.assert_only_the_calling_task_stands_at(2)?;
    assert_eq!(app.kafka.read_settled(&app.topic("out"))?.len(), 2);
    Ok(())
}

#[test]
fn a_wall_clock_timer_outlives_the_engine_and_its_volume_and_fires_once() -> Result<()> {
    let app = App::new("remind", "30s")?;
    let (_function, mut sidecar) = (app.function(&[])?, app.sidecar("volume")?);
    app.kafka.produce(&app.topic("in"), [Record::new("first", "2000")])?;
    app.kafka.await_consumed(&app.id, &app.topic("in"))?;
    sidecar.kill()?;
    let mut sidecar = app.sidecar("second volume")?;
    app.kafka.await_records(&app.topic("out"), 1)?;

    // If the first timer were still there, it would fire before the second.
    sidecar.kill()?;
    let _sidecar = app.sidecar("third volume")?;
    app.kafka.produce(&app.topic("in"), [Record::new("second", "0")])?;
    let rings = app.kafka.await_records(&app.topic("out"), 2)?;
    assert_eq!(rings.iter().map(Record::key_text).collect::<Vec<_>>(), ["first", "second"]);
    assert!(rings[0].value_long()? >= 0, "it rang early");
    Ok(())
}
