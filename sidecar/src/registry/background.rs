//! The registry as tasks see it. They ask under the engine's lock, so each call is made on a thread of its own.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;
use uuid::Uuid;
use weir_format::{FormatError, RegisteredSchema, SchemaRegistry};

use super::{Client, Miss, Question, answers::Answers};
use crate::{settings::Timers, threads};

pub struct Background {
    client: Arc<Client>,
    answers: Arc<Mutex<Answers>>,
}

impl Background {
    pub fn new(client: Arc<Client>, timers: Timers) -> Self {
        Self { client, answers: Arc::new(Mutex::new(Answers::new(timers))) }
    }

    fn ask(&self, question: Question) -> Result<RegisteredSchema, FormatError> {
        let (answer, calls) = self.answers.lock().ask(&question, Instant::now());
        if calls {
            let (client, answers, asked) = (self.client.clone(), self.answers.clone(), question.clone());
            let call = move || {
                let reply = client.call(&asked);
                answers.lock().take_reply(&asked, reply, Instant::now());
            };
            if let Err(error) = threads::spawn("registry", call) {
                let miss = Miss::Failed(format!("cannot start a thread to {question}: {error}"));
                self.answers.lock().take_reply(&question, Err(miss), Instant::now());
            }
        }
        answer
    }
}

impl SchemaRegistry for Background {
    fn by_id(&self, id: u32, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.ask(Question::ById { id, subject: subject.to_owned() })
    }

    fn id_of_guid(&self, guid: u128, subject: &str) -> Result<u32, FormatError> {
        let question = Question::ByGuid { guid: Uuid::from_u128(guid), subject: subject.to_owned() };
        self.ask(question).map(|schema| schema.id)
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.ask(Question::Latest { subject: subject.to_owned() })
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError> {
        let question = Question::Register { subject: subject.to_owned(), schema: schema.to_owned() };
        self.ask(question).map(|schema| schema.id)
    }
}
