//! Store queries on one process: who may read, what they see, and what they cannot disturb.

use std::{fs, io::Write, net::TcpStream};

use anyhow::{Result, ensure};
use rstest::rstest;
use serde_json::json;
use weir_e2e::{
    Record, eventually, holds_for,
    proxy::{Action, ApiKey, Proxy},
    sidecar::Sidecar,
    stores::ensure_committed,
    wait::PATIENCE,
    wait_until,
};

use super::app::{A_WHILE, App};

pub const KEY: &str = "/state/keys/key-0000000";

pub fn open(mut app: App) -> App {
    app.spec["queryable"] = json!({"open": true});
    app
}

#[test]
fn stores_are_closed_until_the_app_is_queryable_and_then_need_its_token() -> Result<()> {
    let mut app = App::count(1)?;
    app.send(3, 1)?;
    let mut sidecar = app.start()?;
    sidecar.await_ready()?;
    assert_eq!(sidecar.stores()?.expect(KEY, 404)?["reason"], "NotQueryable");
    sidecar.stop()?;

    let secret = json!({"secret": "s", "key": "k"});
    for (queryable, cause) in
        [(json!({}), "either tokenSecret or open"), (json!({"tokenSecret": secret}), "--stores-token-file")]
    {
        app.spec["queryable"] = queryable;
        let mut refused = app.start()?;
        assert!(!refused.await_exit()?.success() && refused.log()?.contains(cause));
    }

    let file = app.scratch().join("token");
    let set_tokens = |tokens: &str| {
        let next = app.scratch().join("next");
        fs::write(&next, tokens).and_then(|()| fs::rename(&next, &file))
    };
    set_tokens("first-secret\n")?;
    let sidecar = app.launch()?.flag("--stores-token-file", &file).start()?;
    let nobody = sidecar.stores()?;
    let (old, new) = (nobody.with_token("first-secret"), nobody.with_token("second-secret"));
    old.await_value(KEY, &json!(3))?;
    for path in ["", KEY, "/state/keys", "/state/windows", "/none/keys?bad", "/state"] {
        nobody.expect(path, 401)?;
        new.expect(path, 401)?;
        nobody.with_header("weir-forwarded", "x").expect(path, 401)?;
    }
    assert_eq!(sidecar.get("/v1/stores")?.headers()["www-authenticate"], "Bearer");

    set_tokens("first-secret\nsecond-secret\n")?;
    new.await_status(KEY, 200)?;
    old.get(KEY)?;
    set_tokens("second-secret")?;
    old.await_status(KEY, 401)?;
    new.get(KEY)?;
    fs::remove_file(&file)?;
    wait_until("the token to be missed", || Ok(new.ask(KEY)?.1.to_string().contains("token file")))?;
    assert!(!sidecar.log()?.contains("-secret"));
    Ok(())
}

#[test]
fn a_write_is_not_shown_while_its_transaction_is_open() -> Result<()> {
    let app = open(App::count(1)?);
    let proxy = Proxy::start(&app.kafka)?;
    let sidecar = app.launch_behind(&proxy)?.env("WEIR_TRANSACTION_TIMEOUT", "5m").start()?;
    let stores = sidecar.stores()?;
    app.send(3, 1)?;
    let before = stores.await_value(KEY, &json!(3))?;

    proxy.on(ApiKey::EndTxn, |_| Ok(Action::DropRequest));
    let commits = proxy.seen(ApiKey::EndTxn).len();
    app.send(4, 2)?;
    wait_until("a commit to be tried", || Ok(proxy.seen(ApiKey::EndTxn).len() > commits))?;
    holds_for(A_WHILE, "the committed answer", || {
        let (now, all) = (stores.get(KEY)?, stores.scan("/state/keys?stale=true")?);
        ensure!(now == before && all.len() == 1 && all[0]["value"] == 3, "it gives {now} and {all:?}");
        Ok(())
    })?;

    proxy.heal();
    let after = stores.await_value(KEY, &json!(5))?;
    let changelog = app.kafka.read_settled(&app.changelog)?;
    [before, after].iter().try_for_each(|answer| ensure_committed(answer, &changelog))
}

/// The first answer that is no refusal must be this count, with the whole guarantee.
fn ensure_current(app: &App, sidecar: &Sidecar, count: i64) -> Result<()> {
    let answer = sidecar.stores()?.get(KEY)?;
    ensure!(answer["value"] == count && answer["positions"][0]["stale"] == false, "it gives {answer}");
    ensure_committed(&answer, &app.kafka.read_settled(&app.changelog)?)
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    BadRecord,
    PartitionsChanged,
    OffsetsLost,
    TopicMissing,
}

#[rstest]
fn a_stopped_task_is_read_at_its_last_commit_also_after_a_kill_and_on_a_new_volume(
    #[values(Mishap::BadRecord, Mishap::PartitionsChanged, Mishap::OffsetsLost, Mishap::TopicMissing)]
    mishap: Mishap,
) -> Result<()> {
    let mut app = open(App::count(1)?);
    let check = json!({"filter": "key != 'bad' || int(key) > 0"});
    app.spec["pipelines"][0]["steps"] = json!([check, app.spec["pipelines"][0]["steps"][0]]);
    let (launch, reason) = (app.launch()?.env("WEIR_FLUSH_INTERVAL", "1h"), format!("{mishap:?}"));
    app.send(3, 1)?;
    app.catch_up()?;
    // The files never get these two.
    let mut sidecar = launch.start()?;
    app.send(2, 1)?;
    sidecar.stores()?.await_value(KEY, &json!(5))?;

    match mishap {
        Mishap::BadRecord => app.kafka.produce(&app.input, [Record::new("bad", "1")])?,
        Mishap::PartitionsChanged => drop(app.kafka.grow_topic(&app.input, 2)?),
        Mishap::TopicMissing => app.kafka.delete_topic(&app.output)?,
        Mishap::OffsetsLost => {
            // The group can be deleted only once its member has left.
            sidecar.stop()?;
            eventually("the group to be deleted", || app.kafka.delete_group(&app.id))?;
            sidecar = launch.start()?;
        }
    }
    for is_volume_lost in [false, true] {
        sidecar.await_problem(&reason)?;
        ensure_current(&app, &sidecar, 5)?;
        sidecar.kill()?;
        if is_volume_lost {
            app.volume.lose()?;
        }
        sidecar = launch.start()?;
    }
    sidecar.await_problem(&reason)?;
    ensure_current(&app, &sidecar, 5)?;
    assert_eq!(sidecar.stores()?.scan("/state/keys?limit=1")?.len(), 1);
    assert!(!sidecar.probe("/readyz")?);
    Ok(())
}

#[test]
fn a_parked_task_that_was_read_goes_on_exactly() -> Result<()> {
    let app = open(App::count(1)?);
    app.send(3, 1)?;
    app.catch_up()?;
    app.kafka.delete_topic(&app.output)?;
    app.send(2, 1)?;
    let mut sidecar = app.start()?;
    sidecar.await_problem("TopicMissing")?;
    ensure_current(&app, &sidecar, 3)?;

    app.kafka.create_topic(&app.output, 1, &[])?;
    sidecar.stores()?.await_value(KEY, &json!(5))?;
    sidecar.stop()?;
    app.ensure_stores_equal_changelog().map(drop)
}

#[test]
fn files_whose_changelog_is_lost_are_read_only_as_stale() -> Result<()> {
    let (app, stale) = (open(App::count(1)?), format!("{KEY}?stale=true"));
    app.send(3, 1)?;
    app.catch_up()?;
    app.kafka.delete_topic(&app.changelog)?;
    let launch = app.launch()?.env("WEIR_STORES_TIMEOUT", "1s");
    let await_refusal = |sidecar: &Sidecar, path: &str, words: &[&str]| {
        eventually("a refusal that says why", || {
            let (status, body) = sidecar.stores()?.ask(path)?;
            assert_eq!(status, 503, "{body}");
            ensure!(words.iter().all(|word| body.to_string().contains(word)), "it gives {body}");
            Ok(())
        })
    };

    let mut sidecar = launch.start()?;
    sidecar.await_problem("ChangelogLost")?;
    let answer = sidecar.stores()?.get(&stale)?;
    assert_eq!((&answer["value"], &answer["positions"][0]["stale"]), (&json!(3), &json!(true)));
    await_refusal(&sidecar, KEY, &["ChangelogLost", "stale=true"])?;
    sidecar.stop()?;
    assert_eq!(app.volume.dump(0)?.rows.len(), 1);

    // An empty store must not pass for the state.
    app.volume.lose()?;
    let mut sidecar = launch.start()?;
    sidecar.await_problem("ChangelogLost")?;
    holds_for(A_WHILE, "the refusal", || await_refusal(&sidecar, &stale, &["ChangelogLost"]))
}

/// Asks for a large value until it is on its way, and reads none of it.
fn stuck_reader(sidecar: &Sidecar) -> Result<TcpStream> {
    weir_e2e::eventually("a large answer to begin", || {
        let (mut stream, mut status) = (TcpStream::connect(sidecar.address()?)?, [0; 12]);
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET /v1/stores/state/keys/large HTTP/1.1\r\nhost: weir\r\n\r\n")?;
        stream.peek(&mut status)?;
        ensure!(status == *b"HTTP/1.1 200", "it begins with {}", status.escape_ascii());
        Ok(stream)
    })
}

#[test]
fn readers_that_take_no_answer_hold_bounded_memory_and_stop_nothing() -> Result<()> {
    const LARGE: &str = "/state/keys/large";
    let mut app = open(App::table(1)?);
    app.spec["pipelines"][0]["from"]["valueFormat"] = "bytes".into();
    // In base64, two such values fill the least allowance for answers.
    app.kafka.produce(&app.input, [Record::new("large", vec![7; 750_000])])?;
    let launch = app.launch()?.env("WEIR_MEMORY_LIMIT", "64Mi").env("WEIR_MAX_CONNECTIONS", "8");

    let mut sidecar = launch.clone().env("WEIR_SEND_TIMEOUT", "1h").start()?;
    let stuck = [stuck_reader(&sidecar)?, stuck_reader(&sidecar)?];
    assert_eq!(sidecar.stores()?.expect(LARGE, 429)?["reason"], "Busy");
    app.send(1000, 10)?;
    app.await_consumed()?;
    sidecar.stores()?.await_value(KEY, &json!("OTkw"))?;

    let idle = (0..8).map(|_| Ok(TcpStream::connect(sidecar.address()?)?)).collect::<Result<Vec<_>>>()?;
    wait_until("a probe to pass", || sidecar.probe("/readyz"))?;
    sidecar.stores()?.await_status(LARGE, 200)?;
    sidecar.stop()?;
    drop((stuck, idle));

    let sidecar = launch.env("WEIR_SEND_TIMEOUT", "200ms").env("WEIR_MAX_CONNECTIONS", "100000").start()?;
    (0..4).map(|_| stuck_reader(&sidecar)).collect::<Result<Vec<_>>>().map(drop)
}
