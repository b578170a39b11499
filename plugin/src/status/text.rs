//! Status for a terminal. No I/O.

use std::collections::BTreeSet;

use weir_crds::{
    Duration,
    app::{EditPhase, EditStatus, Holder},
    condition::READY,
};
use weir_plan::report::{Problem, RestoreReport, TaskState};

use super::{
    app::{AppDetail, PodDetail, TaskDetail},
    overview::{AppSummary, NotReady, Overview},
};
use crate::output::{count, or_dash, paragraphs, plain, table};

const BAR_WIDTH: u128 = 20;
/// An outage makes every topic unready, and the cause is among the first.
const NOT_READY_SHOWN: usize = 20;

pub fn overview(overview: &Overview, namespace: Option<&str>) -> String {
    let qualified = |own: Option<&String>, name: &str| match own.filter(|_| namespace.is_none()) {
        Some(own) => format!("{own}/{name}"),
        None => name.to_owned(),
    };
    let row = |app: &AppSummary| {
        [
            if namespace.is_none() { app.namespace.clone() } else { String::new() },
            app.name.clone(),
            ready(app).to_owned(),
            app.readiness.reason.clone(),
            format!("{}/{}", app.ready_replicas, app.replicas),
            or_dash(app.task_counts.map(|tasks| format!("{}/{}", tasks.running, tasks.total))),
            or_dash(app.lag),
        ]
    };
    let mut apps =
        table(["NAMESPACE", "APP", "READY", "REASON", "PODS", "TASKS", "LAG"], overview.apps.iter().map(row));
    if apps.is_empty() {
        apps = namespace.map_or("No apps.\n".to_owned(), |name| format!("No apps in namespace {name}.\n"));
    }
    let stuck = overview.apps.iter().filter(|app| app.readiness.ready != Some(true)).map(|app| {
        let name = qualified(Some(&app.namespace), &app.name);
        line(&format!("streamapp {name}"), &app.readiness.reason, &app.readiness.message)
    });
    let others = not_ready(&overview.not_ready, |other| qualified(other.namespace.as_ref(), &other.name));
    paragraphs([apps, section("Not ready", others.into_iter().chain(stuck)), errors(&overview.errors)])
}

pub fn app(app: &AppDetail) -> String {
    let warnings = app.warnings.iter().map(|warning| {
        line(&warning.time.strftime("%H:%M:%SZ").to_string(), &warning.reason, &warning.message)
    });
    paragraphs([
        heading(app),
        table(
            ["POD", "STATUS", "RESTARTS", "TASKS", "STANDBYS", "NODE"],
            app.pods.iter().map(|pod| pod_row(pod, app)),
        ),
        table(["TASK", "POD", "STATE", "LAG", "INPUTS", "RESTORE"], app.tasks.iter().map(task_row)),
        section("Problems", problems(app)),
        section("Holding windows open", holders(app)),
        section("Not ready", not_ready(&app.not_ready, |other| other.name.clone())),
        section("Warnings of the last hour", warnings),
        errors(&app.errors),
    ])
}

fn ready(app: &AppSummary) -> &'static str {
    app.readiness.ready.map_or("Unknown", |ready| if ready { "True" } else { "False" })
}

fn heading(app: &AppDetail) -> String {
    let summary = &app.summary;
    let verdict = |status: &str, reason: &str, message: &str| {
        let why: Vec<_> = [reason, message].into_iter().filter(|part| !part.is_empty()).collect();
        format!("{status} ({})", why.join(": "))
    };
    let mut rows = vec![
        ["App:".to_owned(), format!("{}/{}", summary.namespace, summary.name)],
        ["Ready:".to_owned(), verdict(ready(summary), &summary.readiness.reason, &summary.readiness.message)],
    ];
    let unmet = app.conditions.iter().filter(|other| other.type_ != READY && other.status != "True");
    rows.extend(
        unmet.map(|other| {
            [format!("{}:", other.type_), verdict(&other.status, &other.reason, &other.message)]
        }),
    );
    rows.extend(app.edit.map(|own| ["Edit:".to_owned(), edit(own)]));
    rows.push(["Tasks:".to_owned(), tasks(app)]);
    rows.push(["Lag:".to_owned(), or_dash(summary.lag)]);
    let losses =
        [("Late:", app.late_records, "went to onLate"), ("Null keys:", app.null_key_records, "dropped")];
    for (label, records, fate) in losses {
        let records = records.filter(|records| *records > 0);
        rows.extend(
            records.map(|records| [label.to_owned(), format!("{} {fate}", count(records, "record"))]),
        );
    }
    table([""; 2], rows)
}

fn edit(EditStatus { phase, tasks_left, records_left, rows_done }: EditStatus) -> String {
    let figure = match phase {
        EditPhase::Draining | EditPhase::Replaying => format!("{} left", count(records_left, "offset")),
        EditPhase::Recomputing => format!("{} done", count(rows_done, "row")),
    };
    format!("{phase:?} ({} left, {figure})", count(tasks_left, "task"))
}

fn holders(app: &AppDetail) -> Vec<String> {
    let holders: BTreeSet<_> = app.tasks.iter().flat_map(|task| &task.held_by).collect();
    let describe = |holder: &Holder| {
        let state =
            app.tasks.iter().find(|task| task.active && task.name == holder.task).map(|task| task.state);
        let state = state.map_or("NotRunning".to_owned(), |state| format!("{state:?}"));
        line(
            &format!("task {}", holder.task),
            &state,
            &format!("no progress on {}:{}", holder.topic, holder.partition),
        )
    };
    holders.into_iter().map(describe).collect()
}

fn tasks(app: &AppDetail) -> String {
    let active = || app.tasks.iter().filter(|task| task.active);
    let states: BTreeSet<_> = active().map(|task| task.state).collect();
    let tally = |state| {
        format!(
            "{} {}",
            active().filter(|task| task.state == state).count(),
            format!("{state:?}").to_lowercase()
        )
    };
    let mut parts: Vec<_> = states.into_iter().map(tally).collect();
    let total = app.summary.task_counts.map_or(0, |tasks| tasks.total as usize);
    let missing = total.saturating_sub(active().count());
    let all_answer = app.pods.iter().all(|pod| pod.error.is_none());
    parts.extend(
        (missing > 0).then(|| format!("{missing} {}", if all_answer { "on no pod" } else { "unknown" })),
    );
    or_dash((!parts.is_empty()).then(|| parts.join(", ")))
}

fn pod_row(pod: &PodDetail, app: &AppDetail) -> [String; 6] {
    let held = |active| {
        let tasks = app.tasks.iter().filter(|task| task.pod == pod.name && task.active == active);
        or_dash(pod.error.is_none().then(|| tasks.count()))
    };
    [
        pod.name.clone(),
        pod.status.clone(),
        pod.restarts.to_string(),
        held(true),
        held(false),
        or_dash(pod.node.as_ref()),
    ]
}

fn task_row(task: &TaskDetail) -> [String; 6] {
    let inputs: Vec<_> =
        task.inputs.iter().map(|input| format!("{}:{}", input.topic, input.partition)).collect();
    let restore = match task.restore {
        Some(restore) if task.state == TaskState::Standby && restore.remaining == 0 => "caught up".to_owned(),
        Some(restore) => progress(restore),
        None => String::new(),
    };
    [
        task.name.clone(),
        task.pod.clone(),
        format!("{:?}", task.state),
        or_dash(task.lag),
        inputs.join(","),
        restore,
    ]
}

/// It is full only when nothing is left.
fn progress(RestoreReport { restored, remaining, estimated_ms_left }: RestoreReport) -> String {
    let (done, total) = (u128::from(restored), u128::from(restored) + u128::from(remaining));
    let share = |whole: u128| (done * whole).checked_div(total).unwrap_or(0);
    let bar: String = (0..BAR_WIDTH).map(|cell| if cell < share(BAR_WIDTH) { '#' } else { '.' }).collect();
    let time =
        estimated_ms_left.map(|ms| format!(", about {}", Duration::from_secs(ms.div_ceil(1_000).max(1))));
    format!("[{bar}] {:>3}%  {} left{}", share(100), count(remaining, "offset"), time.unwrap_or_default())
}

fn problems(app: &AppDetail) -> Vec<String> {
    let told = |subject: String, problem: &Problem| line(&subject, problem.reason.as_str(), &problem.message);
    let mut lines = Vec::new();
    for pod in &app.pods {
        let subject = format!("pod {}", pod.name);
        lines.extend(
            pod.error.iter().map(|error| line(&subject, "", &format!("its tasks cannot be read: {error}"))),
        );
        lines.extend(pod.problem.iter().map(|problem| told(subject.clone(), problem)));
    }
    for task in &app.tasks {
        let rebuilding = task.rebuilt.iter().filter(|_| task.state == TaskState::Restoring);
        let own = task.problem.iter().chain(rebuilding);
        lines.extend(own.map(|problem| told(format!("task {} on {}", task.name, task.pod), problem)));
    }
    lines
}

fn not_ready(all: &[NotReady], name: impl Fn(&NotReady) -> String) -> Vec<String> {
    let shown = all.iter().take(NOT_READY_SHOWN);
    let lines = shown
        .map(|one| line(&format!("{} {}", one.kind.to_lowercase(), name(one)), &one.reason, &one.message));
    let more = all.len().checked_sub(NOT_READY_SHOWN).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("and {more} more; -o json lists all"))).collect()
}

fn line(subject: &str, reason: &str, message: &str) -> String {
    [subject, reason, message].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn errors(errors: &[String]) -> String {
    section("Not shown", errors.iter().cloned())
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let body: String = lines.into_iter().map(|line| format!("  {}\n", plain(&line))).collect();
    if body.is_empty() { body } else { format!("{title}:\n{body}") }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use k8s_openapi::api::core::v1::Pod;
    use rstest::rstest;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::status::app::detail;

    #[rstest]
    #[case(0, 0, None, "[....................]   0%  0 offsets left")]
    #[case(1, 3, Some(61_001), "[#####...............]  25%  3 offsets left, about 1m2s")]
    #[case(u64::MAX, 1, Some(0), "[###################.]  99%  1 offset left, about 1s")]
    #[case(5, 0, None, "[####################] 100%  0 offsets left")]
    fn a_bar_is_full_only_at_the_end(
        #[case] restored: u64,
        #[case] remaining: u64,
        #[case] estimated_ms_left: Option<u64>,
        #[case] text: &str,
    ) {
        assert_eq!(progress(RestoreReport { restored, remaining, estimated_ms_left }), text);
    }

    #[rstest]
    #[case("Draining", "Draining (1 task left, 40 offsets left)")]
    #[case("Recomputing", "Recomputing (1 task left, 7 rows done)")]
    #[case("Replaying", "Replaying (1 task left, 40 offsets left)")]
    fn an_edit_shows_the_figure_of_its_phase(#[case] phase: &str, #[case] line: &str) {
        let edit = json!({"phase": phase, "tasksLeft": 1, "recordsLeft": 40, "rowsDone": 7});
        let object = from_value(json!({"metadata": {"name": "a"}, "status": {"edit": edit}})).unwrap();
        let text = app(&detail(&object, Vec::new()));
        assert!(text.contains(&format!("\nEdit:    {line}\n")), "{text}");
    }

    fn task(partition: u32, state: &str, grant: Option<u64>, more: Value) -> Value {
        let mut task = json!({
            "id": {"subtopology": 0, "partition": partition}, "name": format!("0_{partition}"), "state": state, "grant": grant,
            "topicPartitions": [{"topic": "in", "partition": partition, "committedOffset": 3, "endOffset": 10}],
        });
        task.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        task
    }

    #[test]
    fn an_app_shows_what_its_pods_say_and_which_pod_is_silent() {
        let object = json!({"metadata": {"namespace": "n", "name": "a"}, "status": {"tasks": {"total": 4}, "lag": 99}});
        let waiting = json!({"containerStatuses": [{"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
        let pods = [("a-0", json!({"phase": "Running"})), ("a-1", waiting)].map(|(name, status)| {
            from_value::<Pod>(json!({"metadata": {"name": name}, "status": status})).unwrap()
        });
        let tasks = [
            task(10, "Restoring", Some(1), json!({"restore": {"restored": 1, "remaining": 1}})),
            task(2, "Halted", Some(1), json!({"problem": {"reason": "BadRecord", "message": "bad\nbytes"}})),
            task(3, "Standby", None, json!({"restore": {"restored": 9, "remaining": 0}})),
        ];
        let report = json!({"applicationId": "a", "processId": "00000000-0000-0000-0000-000000000000", "ordinal": 0,
            "podUid": "", "ready": false, "draining": false, "tasks": tasks, "storedTasks": []});
        let (object, report) = (from_value(object).unwrap(), from_value(report).unwrap());
        assert_eq!(detail(&object, vec![(&pods[0], Ok(Clone::clone(&report)))]).summary.lag, Some(14));

        let text = app(&detail(&object, vec![(&pods[0], Ok(report)), (&pods[1], Err(anyhow!("refused")))]));
        let expected = "\
App:     n/a
Ready:   Unknown (the operator has not looked at this spec; if that lasts, check that it runs)
Tasks:   1 restoring, 1 halted, 2 unknown
Lag:     99

POD   STATUS             RESTARTS   TASKS   STANDBYS   NODE
a-0   NotReady           0          2       1          -
a-1   CrashLoopBackOff   4          -       -          -

TASK   POD   STATE       LAG   INPUTS   RESTORE
0_2    a-0   Halted      7     in:2
0_3    a-0   Standby     -     in:3     caught up
0_10   a-0   Restoring   7     in:10    [##########..........]  50%  1 offset left

Problems:
  pod a-1: its tasks cannot be read: refused
  task 0_2 on a-0: BadRecord: bad\\nbytes
";
        assert_eq!(text, expected);
    }
}
