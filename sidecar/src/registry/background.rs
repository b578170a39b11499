//! The registry as tasks see it. They ask under the engine's lock, so each call is made on a thread of its own.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use uuid::Uuid;
use weir_format::{FormatError, RegisteredSchema, SchemaRegistry};

use super::{Client, Request, RequestError, cache::ReplyCache};
use crate::{settings::Timers, threads};

pub struct Background {
    client: Arc<Client>,
    answers: Arc<Mutex<ReplyCache>>,
}

impl Background {
    pub fn new(client: Arc<Client>, timers: Timers) -> Self {
        Self { client, answers: Arc::new(Mutex::new(ReplyCache::new(timers))) }
    }

    fn ask(&self, request: Request) -> Result<RegisteredSchema, FormatError> {
        let (answer, calls) = self.answers.lock().ask(&request, Instant::now());
        if calls {
            let (client, answers, asked) = (self.client.clone(), self.answers.clone(), request.clone());
            let call = move || {
                let reply = client.call(&asked);
                answers.lock().take_reply(&asked, reply, Instant::now());
            };
            if let Err(error) = threads::spawn("registry", call) {
                let miss = RequestError::Failed(format!("cannot start a thread to {request}: {error}"));
                self.answers.lock().take_reply(&request, Err(miss), Instant::now());
            }
        }
        answer
    }
}

impl SchemaRegistry for Background {
    fn by_id(&self, id: u32, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.ask(Request::ById { id, subject: subject.to_owned() })
    }

    fn id_of_guid(&self, guid: u128, subject: &str) -> Result<u32, FormatError> {
        let request = Request::ByGuid { guid: Uuid::from_u128(guid), subject: subject.to_owned() };
        self.ask(request).map(|schema| schema.id)
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.ask(Request::Latest { subject: subject.to_owned() })
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError> {
        let request = Request::Register { subject: subject.to_owned(), schema: schema.to_owned() };
        self.ask(request).map(|schema| schema.id)
    }
}
