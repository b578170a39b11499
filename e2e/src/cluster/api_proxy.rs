//! Stands between one operator and the API server, so that a test can make the server misbehave for it alone.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Sandbox, http::fetch};

pub enum Reply {
    Pass,
    /// Answers with a `Status` of this code.
    Fail(u16),
    /// Changes the JSON that a GET returns. It does not suit a watch.
    Edit(fn(&mut Value)),
}

/// It gets a request's method and its path with the query.
type Rule = Box<dyn FnMut(&str, &str) -> Reply + Send>;

struct State {
    rule: Rule,
    seen: Vec<String>,
}

pub struct ApiProxy {
    kubeconfig: NamedTempFile,
    state: Arc<Mutex<State>>,
}

impl Sandbox {
    pub fn api_proxy(&self) -> Result<ApiProxy> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let kubeconfig = NamedTempFile::new()?;
        let config = json!({
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
        });
        serde_json::to_writer(&kubeconfig, &config)?;
        let state = Arc::new(Mutex::new(State { rule: Box::new(|_, _| Reply::Pass), seen: Vec::new() }));
        let (upstream, shared) = (self.api.address.clone(), Arc::downgrade(&state));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (upstream, Some(state)) = (upstream.clone(), shared.upgrade()) else { return };
                thread::spawn(move || serve(client, &upstream, &state));
            }
        });
        Ok(ApiProxy { kubeconfig, state })
    }
}

impl ApiProxy {
    pub(super) fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }

    /// Lets `rule` decide about each new request, in place of any earlier rule.
    pub fn intercept(&self, rule: impl FnMut(&str, &str) -> Reply + Send + 'static) {
        self.state.lock().rule = Box::new(rule);
    }

    pub fn heal(&self) {
        self.intercept(|_, _| Reply::Pass);
    }

    /// Every request so far, as `METHOD path`.
    pub fn seen(&self) -> Vec<String> {
        self.state.lock().seen.clone()
    }

    /// The requests so far that could change something, but for the renewals of the Lease.
    pub fn writes(&self) -> Vec<String> {
        self.seen()
            .into_iter()
            .filter(|request| !request.starts_with("GET") && !request.contains("/leases"))
            .collect()
    }
}

/// One request on each connection, so that the end of a response needs no parsing.
fn serve(mut client: TcpStream, upstream: &str, state: &Mutex<State>) -> Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().context("no request")?.split(' ');
    let (method, path) = words.next().zip(words.next()).context("no method and path")?;
    let reply = {
        let mut state = state.lock();
        state.seen.push(format!("{method} {path}"));
        (state.rule)(method, path)
    };
    let (code, body) = match reply {
        Reply::Pass => {
            let mut server = TcpStream::connect(upstream)?;
            server.write_all(format!("{}\r\nconnection: close\r\n\r\n", head.join("\r\n")).as_bytes())?;
            let mut to_server = server.try_clone()?;
            thread::spawn(move || {
                io::copy(&mut reader, &mut to_server).and(to_server.shutdown(Shutdown::Both))
            });
            io::copy(&mut server, &mut client)?;
            return Ok(client.shutdown(Shutdown::Both)?);
        }
        Reply::Fail(code) => {
            (code, json!({"kind": "Status", "status": "Failure", "message": "made to fail", "code": code}))
        }
        Reply::Edit(edit) => {
            let mut body = serde_json::from_str(&fetch(upstream, path)?)?;
            edit(&mut body);
            (200, body)
        }
    };
    let body = body.to_string();
    let headers =
        format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    Ok(client.write_all(format!("HTTP/1.1 {code} \r\n{headers}\r\n\r\n{body}").as_bytes())?)
}
