//! What store queries put on the wire.

use std::{
    fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::json;
use weir_e2e::{eventually, free_port, secured::Authority, sidecar::Launch, stores::StoreClient};

use super::{
    app::App,
    stand_in::{StandIn, launch_pod, uid},
    store_reads::{KEY, open},
};

const TOKEN: &str = "the-readers-token";

type Heard = Arc<Mutex<Vec<u8>>>;

/// Passes connections on, and keeps the bytes of both directions.
fn tap(address: &str, target: String) -> Result<Heard> {
    fn relay(mut from: TcpStream, mut to: TcpStream, heard: &Heard) -> io::Result<()> {
        let mut bytes = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            heard.lock().extend(&bytes[..length]);
            to.write_all(&bytes[..length])?;
        }
        to.shutdown(Shutdown::Both)
    }
    let (listener, heard) = (TcpListener::bind(address)?, Heard::default());
    let kept = heard.clone();
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (near, _) = listener.accept()?;
            let Ok(far) = TcpStream::connect(&target) else { continue };
            for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                let heard = heard.clone();
                thread::spawn(move || relay(from, to, &heard));
            }
        }
    });
    Ok(kept)
}

/// Pod 0 has the task, and pod 1 reaches it through a tap.
struct Pair {
    app: App,
    _operator: StandIn,
    peers: String,
    owner_address: String,
    heard: Heard,
}

impl Pair {
    fn new() -> Result<Self> {
        let app = App::count(1)?;
        let operator = StandIn::take_over(&app)?;
        operator.grant_first(0, 0)?;
        app.send(3, 1)?;
        fs::write(app.scratch().join("token"), TOKEN)?;
        let peers = format!("127.{}.{}.1{{ordinal}}:{}", fastrand::u8(1..), fastrand::u8(..), free_port());
        let owner_address = peers.replace("{ordinal}", "9");
        let heard = tap(&peers.replace("{ordinal}", "0"), owner_address.clone())?;
        Ok(Self { app, _operator: operator, peers, owner_address, heard })
    }

    fn launch(&self, ordinal: u32) -> Result<Launch> {
        let app = &self.app;
        let launch = launch_pod(app, ordinal, &uid(ordinal), app.kafka.bootstrap(), &app.new_volume())?
            .flag("--stores-token-file", app.scratch().join("token"))
            .env("WEIR_STORES_TIMEOUT", "2s");
        Ok(if ordinal == 0 { launch.env("WEIR_LISTEN", &self.owner_address) } else { launch })
    }

    fn heard(&self) -> String {
        String::from_utf8_lossy(&self.heard.lock()).into_owned()
    }
}

#[test]
fn neither_token_nor_answer_passes_between_pods_in_the_clear_also_after_a_restart() -> Result<()> {
    let pair = Pair::new()?;
    let other = pair.launch(1)?.env("WEIR_PEERS", &pair.peers).start()?;
    let stores = other.stores()?.with_token(TOKEN);
    // Each process has another key.
    for _ in 0..2 {
        let mut owner = pair.launch(0)?.env("WEIR_PEERS", &pair.peers).start()?;
        assert_eq!(stores.await_value(KEY, &json!(3))?["positions"][0]["pod"], 0);
        owner.kill()?;
    }
    let heard = pair.heard();
    assert!(!heard.is_empty() && !heard.contains(TOKEN) && !heard.contains("key-0000000"), "{heard}");
    Ok(())
}

#[test]
fn a_pod_that_has_published_no_key_is_sent_nothing() -> Result<()> {
    let pair = Pair::new()?;
    // Without peers it makes no key, as an earlier release does not.
    let owner = pair.launch(0)?.start()?;
    owner.stores()?.with_token(TOKEN).await_value(KEY, &json!(3))?;
    let mut other = pair.launch(1)?.env("WEIR_PEERS", &pair.peers).start()?;
    other.await_report("it to have read the grant", |report| report.ready.then_some(()))?;

    let (status, answer) = other.stores()?.with_token(TOKEN).ask(KEY)?;
    assert_eq!((status, pair.heard().as_str()), (503, ""), "{answer}");
    assert!(answer.to_string().contains("pod 0: it has published no key"), "{answer}");
    Ok(())
}

#[test]
fn readers_get_tls_from_files_that_rotate() -> Result<()> {
    let mut app = open(App::count(1)?);
    app.spec["queryable"]["tls"] = json!({"secret": "s"});
    app.send(3, 1)?;
    let mut refused = app.start()?;
    assert!(!refused.await_exit()?.success() && refused.log()?.contains("--stores-tls-cert"));

    let (cert, key) = (app.scratch().join("tls.crt"), app.scratch().join("tls.key"));
    let issue = || -> Result<String> {
        let authority = Authority::create()?;
        let pair = authority.issue("stores", Some("127.0.0.1"))?;
        fs::write(&cert, pair.cert)?;
        fs::write(&key, pair.key)?;
        Ok(authority.own.cert)
    };
    let first = issue()?;
    let mut sidecar =
        app.launch()?.flag("--stores-tls-cert", &cert).flag("--stores-tls-key", &key).start()?;
    sidecar.await_ready()?;
    let old = StoreClient::over_tls(&sidecar.address()?, &first)?;
    old.await_value(KEY, &json!(3))?;

    StoreClient::over_tls(&sidecar.address()?, &issue()?)?.await_value(KEY, &json!(3))?;
    eventually("the old certificate to be gone", || {
        ensure!(old.ask(KEY).is_err(), "it is still shown");
        Ok(())
    })
}
