//! A stand-in for a Schema Registry, whose answers can be held back. A real one would be one JVM too many.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

const PAUSE: Duration = Duration::from_millis(20);

/// It serves until the process ends.
pub struct Registry {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Subjects and their schemas. An id is a position here, from 1.
    schemas: Vec<(String, Value)>,
    delay: Duration,
    calls: usize,
}

impl Registry {
    pub fn start(host: &str) -> Result<Self> {
        let listener = TcpListener::bind((host, 0))?;
        let registry = Self { url: format!("http://{}", listener.local_addr()?), state: Arc::default() };
        let state = registry.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                // A caller that has died or given up is no failure.
                thread::spawn(move || serve(&stream, &state).ok());
            }
        });
        Ok(registry)
    }

    /// Gives the schema's id.
    pub fn register(&self, subject: &str, schema: Value) -> usize {
        self.state.lock().register(subject, schema)
    }

    /// How long each answer is held back. It applies also to the calls that are waiting.
    pub fn set_delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// How many have come, answered or not.
    pub fn calls(&self) -> usize {
        self.state.lock().calls
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Result<()> {
    let (line, body) = read_request(stream)?;
    let arrived = Instant::now();
    state.lock().calls += 1;
    while arrived.elapsed() < state.lock().delay {
        thread::sleep(PAUSE);
    }
    let (status, answer) = match state.lock().answer(&line, &body)? {
        Ok(found) => ("200 OK", found.to_string()),
        Err(code) => ("404 Not Found", json!({"error_code": code, "message": "not found"}).to_string()),
    };
    let headers =
        format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", answer.len());
    Ok(stream.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{answer}").as_bytes())?)
}

/// Gives its first line and its body.
fn read_request(stream: &TcpStream) -> Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines();
    let (first, mut length) = (lines.next().context("there is no request")??, 0);
    for header in lines {
        match header?.to_lowercase().split_once(':') {
            Some(("content-length", value)) => length = value.trim().parse()?,
            Some(_) => {}
            None => break,
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok((first, body))
}

/// What was found, or Confluent's code for what is missing.
type Answer = Result<Value, u32>;

const NO_PATH: u32 = 404;
const NO_SUBJECT: u32 = 40401;
const NO_SCHEMA: u32 = 40403;

impl State {
    fn answer(&mut self, line: &str, body: &[u8]) -> Result<Answer> {
        let (method, target) = line.split_once(" /").context("the request has no path")?;
        let path: Vec<_> = target.split(['?', ' ']).next().unwrap_or_default().split('/').collect();
        let posted = || -> Result<Value> {
            let body: Value = serde_json::from_slice(body)?;
            Ok(serde_json::from_str(body["schema"].as_str().context("the request has no schema")?)?)
        };
        let id = match (method, &path[..]) {
            ("GET", ["schemas", "ids", id]) => {
                id.parse().ok().filter(|id| (1..=self.schemas.len()).contains(id)).ok_or(NO_SCHEMA)
            }
            ("GET", ["subjects", subject, "versions", "latest"]) => self.latest(subject),
            ("POST", ["subjects", subject]) => self.look_up(subject, &posted()?),
            ("POST", ["subjects", subject, "versions"]) => Ok(self.register(subject, posted()?)),
            _ => Err(NO_PATH),
        };
        Ok(id.map(|id| {
            let (subject, schema) = &self.schemas[id - 1];
            let version = self.schemas[..id].iter().filter(|(other, _)| other == subject).count();
            json!({"id": id, "subject": subject, "version": version, "schema": schema.to_string()})
        }))
    }

    fn latest(&self, subject: &str) -> Result<usize, u32> {
        self.schemas.iter().rposition(|(other, _)| other == subject).map(|index| index + 1).ok_or(NO_SUBJECT)
    }

    fn look_up(&self, subject: &str, schema: &Value) -> Result<usize, u32> {
        self.latest(subject)?;
        let index = self.schemas.iter().position(|known| known.0 == subject && known.1 == *schema);
        index.map(|index| index + 1).ok_or(NO_SCHEMA)
    }

    fn register(&mut self, subject: &str, schema: Value) -> usize {
        self.look_up(subject, &schema).unwrap_or_else(|_| {
            self.schemas.push((subject.to_owned(), schema));
            self.schemas.len()
        })
    }
}

#[cfg(test)]
mod tests {
    use reqwest::blocking::Client;

    use super::*;

    fn call(registry: &Registry, path: &str, schema: Option<&str>) -> Value {
        let (http, url) = (Client::builder().no_proxy().build().unwrap(), format!("{}/{path}", registry.url));
        let request = match schema {
            Some(schema) => http.post(url).json(&json!({"schema": schema})),
            None => http.get(url),
        };
        request.send().unwrap().json().unwrap()
    }

    #[test]
    fn a_schema_is_found_once_it_is_registered() {
        let (registry, long) = (Registry::start("127.0.0.1").unwrap(), Some(r#""long""#));
        assert_eq!(call(&registry, "subjects/s?deleted=false", long)["error_code"], NO_SUBJECT);
        assert_eq!(registry.register("s", json!("int")), 1);
        assert_eq!(call(&registry, "subjects/s", long)["error_code"], NO_SCHEMA);
        assert_eq!(call(&registry, "schemas/ids/2", None)["error_code"], NO_SCHEMA);

        let found = json!({"id": 2, "subject": "s", "version": 2, "schema": long});
        for path in ["subjects/s/versions", "subjects/s/versions", "subjects/s"] {
            assert_eq!(call(&registry, path, long), found);
        }
        for path in ["schemas/ids/2?subject=s", "subjects/s/versions/latest"] {
            assert_eq!(call(&registry, path, None), found);
        }
    }

    #[test]
    fn a_call_hangs_until_the_delay_is_lifted() {
        let registry = Registry::start("127.0.0.1").unwrap();
        registry.set_delay(Duration::MAX);
        thread::scope(|scope| {
            let caller = scope.spawn(|| call(&registry, "schemas/ids/1", None));
            while registry.calls() == 0 {
                thread::sleep(PAUSE);
            }
            thread::sleep(5 * PAUSE);
            let hung = !caller.is_finished();
            registry.set_delay(Duration::ZERO);
            assert!(hung);
        });
    }
}
