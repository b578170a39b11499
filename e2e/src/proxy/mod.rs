//! A proxy in front of one plaintext Kafka broker, which misbehaves on request.
//!
//! It advertises itself in place of the broker, so clients never go round it. As a broker does, it
//! serves one request of a connection at a time. It expects an answer to each, so not `acks=0`.

mod action;
mod advertise;
mod failure;
mod request;

use std::{
    collections::BTreeMap,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

pub use action::Action;
use anyhow::{Result, ensure};
pub use kafka_protocol::{ResponseError, messages::ApiKey};
use parking_lot::Mutex;
pub use request::Request;

use crate::{
    Kafka,
    kafka::wire::{connect, read_frame, write_frame},
};

type Rule = Box<dyn FnMut(&Request) -> Result<Action> + Send>;

pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    broker: String,
    rule: Option<Rule>,
    seen: Vec<Request>,
    clients: BTreeMap<usize, TcpStream>,
    cut: bool,
    closed: bool,
}

impl Proxy {
    pub fn start(broker: &Kafka) -> Result<Self> {
        Self::start_on("127.0.0.1", broker)
    }

    /// Pods reach it if `host` is the hub's address.
    pub fn start_on(host: &str, broker: &Kafka) -> Result<Self> {
        let listener = TcpListener::bind((host, 0))?;
        let state = State { broker: broker.bootstrap().to_owned(), ..State::default() };
        let proxy = Self { address: listener.local_addr()?, state: Arc::new(Mutex::new(state)) };
        let state = proxy.state.clone();
        thread::spawn(move || accept(&listener, &state));
        Ok(proxy)
    }

    /// What to give a client as its bootstrap server.
    pub fn bootstrap(&self) -> String {
        self.address.to_string()
    }

    /// Lets `rule` decide the fate of each request, in place of any earlier rule.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Result<Action> + Send + 'static) {
        self.state.lock().rule = Some(Box::new(rule));
    }

    /// [`Proxy::intercept`] for one kind of request. The others pass.
    pub fn on(&self, api: ApiKey, mut rule: impl FnMut(&Request) -> Result<Action> + Send + 'static) {
        self.intercept(move |request| if request.api == api { rule(request) } else { Ok(Action::Pass) });
    }

    /// Closes every connection, and each new one, as if the broker had gone.
    pub fn cut(&self) {
        let mut state = self.state.lock();
        state.cut = true;
        state.disconnect();
    }

    /// Ends a cut and drops the rule.
    pub fn heal(&self) {
        let mut state = self.state.lock();
        state.cut = false;
        state.rule = None;
    }

    /// Puts another broker behind the same address.
    pub fn redirect(&self, broker: &Kafka) {
        let mut state = self.state.lock();
        state.broker = broker.bootstrap().to_owned();
        state.disconnect();
    }

    /// The requests of this kind so far, but for Produce and Fetch, which are not kept.
    pub fn seen(&self, api: ApiKey) -> Vec<Request> {
        self.state.lock().seen.iter().filter(|request| request.api == api).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.state.lock().closed = true;
        // Wakes the listener's thread.
        TcpStream::connect(self.address).ok();
    }
}

impl State {
    fn disconnect(&self) {
        for client in self.clients.values() {
            client.shutdown(Shutdown::Both).ok();
        }
    }

    fn decide(&mut self, request: &Request) -> Result<Action> {
        if !matches!(request.api, ApiKey::Produce | ApiKey::Fetch) {
            self.seen.push(request.clone());
        }
        let action = self.rule.as_mut().map_or(Ok(Action::Pass), |rule| rule(request));
        action.inspect_err(|error| eprintln!("the proxy's rule failed on {:?}: {error:#}", request.api))
    }
}

fn accept(listener: &TcpListener, state: &Arc<Mutex<State>>) {
    for (number, client) in listener.incoming().flatten().enumerate() {
        if state.lock().closed {
            return;
        }
        let state = state.clone();
        thread::spawn(move || {
            // Whatever went wrong, the client sees a closed connection and tries again.
            serve(number, client, &state).ok();
            state.lock().clients.remove(&number);
        });
    }
}

fn serve(number: usize, mut client: TcpStream, state: &Mutex<State>) -> Result<()> {
    client.set_nodelay(true)?;
    let own_address = client.local_addr()?;
    let mut broker = {
        let mut state = state.lock();
        ensure!(!state.cut, "the proxy is cut");
        state.clients.insert(number, client.try_clone()?);
        connect(&state.broker)?
    };
    loop {
        let request = Request::parse(read_frame(&mut client)?)?;
        let action = state.lock().decide(&request)?;
        let Some(response) = action.perform(&request, &client, &mut broker)? else { return Ok(()) };
        write_frame(&mut client, &advertise::rewrite(&request, response, own_address)?)?;
    }
}
