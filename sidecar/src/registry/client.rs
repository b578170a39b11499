//! A Schema Registry, over Confluent's HTTP API. Every call blocks.
//!
//! Only a definite answer about a record's own schema id blames the record. An outage, a refused
//! login or a wrong URL makes the task wait, so that none of them turns good records into dead letters.
//!
//! `schema_registry_converter` gives the types. Its calls can send neither `subject` nor, for a reference, `deleted`.

use std::{collections::BTreeSet, error::Error, time::Duration};

use anyhow::Context;
use reqwest::{Certificate, StatusCode, Url, blocking, header::CONTENT_TYPE};
use schema_registry_converter::schema_registry_common::{RawError, RawRegisteredSchema};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use uuid::Uuid;
use weir_format::{FormatError, RegisteredSchema, SchemaRegistry};
use weir_kafka::settings::{SchemaRegistrySettings, is_https, public_url};

use super::{Reply, Request, RequestError};

const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;

const MAX_REFERENCES: usize = 1000;

/// Records outlive the soft deletion of their schemas.
const DELETED_TOO: (&str, &str) = ("deleted", "true");

pub struct Client {
    settings: SchemaRegistrySettings,
    http: blocking::Client,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    /// `code` is the registry's own, if it gave one.
    #[error("it answers {status} {words:.300}")]
    Refused { status: StatusCode, code: Option<u32>, words: String },
    #[error("{0:.300}")]
    Other(String),
}

impl CallError {
    fn code(&self) -> Option<u32> {
        if let Self::Refused { code, .. } = self { *code } else { None }
    }

    fn is_client_error(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if status.is_client_error())
    }
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        let root_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        Self::Other(root_cause.map_or_else(|| error.to_string(), ToString::to_string))
    }
}

impl Client {
    /// Sends nothing yet. Like every call on the result, it must not run on an async thread.
    pub fn new(settings: &SchemaRegistrySettings, timeout: Duration) -> anyhow::Result<Self> {
        // No redirect may take a login or a schema out of TLS.
        let mut http = blocking::Client::builder().timeout(timeout).https_only(is_https(&settings.url));
        if let Some(ca) = &settings.ca {
            let roots =
                Certificate::from_pem_bundle(ca.as_bytes()).context("the Schema Registry's CA is not PEM")?;
            http = http.tls_certs_only(roots);
        }
        Ok(Self {
            settings: settings.clone(),
            http: http.build().context("making the Schema Registry's client")?,
        })
    }

    pub(super) fn call(&self, request: &Request) -> Reply {
        let url = public_url(&self.settings.url);
        let reply = match request {
            Request::ById { id, subject } => self.read_by_id(*id, subject),
            Request::ByGuid { guid, subject } => self.read_by_guid(*guid, subject),
            Request::Latest { subject } => self.send(&["subjects", subject, "versions", "latest"], &[], None),
            Request::Register { subject, schema } => self.look_up_or_register(subject, schema),
        };
        let raw = reply.map_err(|error| match (request, error.code()) {
            (Request::ById { id, .. }, Some(SCHEMA_NOT_FOUND)) => {
                RequestError::UnknownId(format!("the Schema Registry at {url} has no schema {id}"))
            }
            (Request::ByGuid { guid, .. }, Some(SCHEMA_NOT_FOUND)) => {
                RequestError::UnknownId(format!("the Schema Registry at {url} has no schema {guid}"))
            }
            (Request::Latest { subject }, Some(SUBJECT_NOT_FOUND)) => RequestError::Failed(format!(
                "there is no schema to write {subject} with; register one, or set keySchema or valueSchema"
            )),
            _ => self.failed(request, &error),
        })?;
        let lacks = |field| self.failed(request, &CallError::Other(format!("its answer has no {field}")));
        let other_kind = raw.schema_type.as_deref().filter(|kind| *kind != "AVRO");
        let id = match (request, other_kind) {
            (Request::ById { id, .. }, None) => *id,
            (Request::ById { id, .. }, Some(kind)) => {
                return Err(RequestError::NotAvro(format!("schema {id} is {kind:.20}, not Avro")));
            }
            (Request::ByGuid { guid, .. }, Some(kind)) => {
                return Err(RequestError::NotAvro(format!("schema {guid} is {kind:.20}, not Avro")));
            }
            (Request::Latest { subject }, Some(_)) => {
                return Err(RequestError::Failed(format!("the latest schema of {subject} is not Avro")));
            }
            _ => raw.id.ok_or_else(|| lacks("id"))?,
        };
        if let Request::Register { schema, .. } = request {
            return Ok(RegisteredSchema { id, text: schema.clone(), references: Vec::new() });
        }
        let references = self.references(id, &raw)?;
        Ok(RegisteredSchema { id, text: raw.schema.ok_or_else(|| lacks("schema"))?, references })
    }

    /// Without a subject, only the default context is searched. With one, a registry may look in that subject alone,
    /// which lacks the id of a record that was copied from another topic.
    fn read_by_id(&self, id: u32, subject: &str) -> Result<RawRegisteredSchema, CallError> {
        let path = ["schemas", "ids", &id.to_string()];
        match self.send(&path, &[DELETED_TOO, ("subject", subject)], None) {
            Err(error) if error.is_client_error() => self.send(&path, &[DELETED_TOO], None),
            reply => reply,
        }
    }

    /// A GUID has an id in each context that holds it. Only one will do that `read_by_id` takes to the same schema.
    fn read_by_guid(&self, guid: Uuid, subject: &str) -> Result<RawRegisteredSchema, CallError> {
        #[derive(Deserialize)]
        struct InContext {
            id: u32,
        }
        let guid = guid.to_string();
        let wanted: RawRegisteredSchema = self.send(&["schemas", "guids", &guid], &[], None)?;
        let ids: Vec<InContext> = self.send(&["schemas", "guids", &guid, "ids"], &[], None)?;
        for InContext { id } in ids {
            match self.read_by_id(id, subject) {
                Ok(mut found)
                    if (&found.schema, &found.references) == (&wanted.schema, &wanted.references) =>
                {
                    found.id = Some(id);
                    return Ok(found);
                }
                Err(error) if error.code() != Some(SCHEMA_NOT_FOUND) => return Err(error),
                _ => {}
            }
        }
        Err(CallError::Other(
            "the GUID in a record's header has no id in this context; put the schema's context in schemaRegistry.url"
                .to_owned(),
        ))
    }

    /// To find a schema that is there takes no right to write.
    fn look_up_or_register(&self, subject: &str, schema: &str) -> Result<RawRegisteredSchema, CallError> {
        match self.send(&["subjects", subject], &[], Some(schema)) {
            Err(error) if error.is_client_error() => {
                self.send(&["subjects", subject, "versions"], &[], Some(schema))
            }
            reply => reply,
        }
    }

    fn references(&self, id: u32, schema: &RawRegisteredSchema) -> Result<Vec<String>, RequestError> {
        let mut pending = schema.references.clone().unwrap_or_default();
        let (mut seen, mut texts) = (BTreeSet::new(), Vec::new());
        while let Some(reference) = pending.pop() {
            if !seen.insert(reference.name) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(RequestError::Failed(format!(
                    "schema {id} refers to more than {MAX_REFERENCES} others"
                )));
            }
            let path = ["subjects", &reference.subject, "versions", &reference.version.to_string()];
            let referenced: RawRegisteredSchema = self
                .send(&path, &[DELETED_TOO], None)
                .map_err(|error| self.failed(&format!("read the subject {}", reference.subject), &error))?;
            pending.extend(referenced.references.unwrap_or_default());
            texts.extend(referenced.schema);
        }
        Ok(texts)
    }

    /// A GET, or a POST of `schema`.
    fn send<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        schema: Option<&str>,
    ) -> Result<T, CallError> {
        let invalid = || CallError::Other("that is no HTTP URL".to_owned());
        let mut url = Url::parse(self.settings.url.trim_end_matches('/')).map_err(|_| invalid())?;
        url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = match schema {
            None => self.http.get(url),
            Some(schema) => (self.http.post(url))
                .header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json")
                .body(json!({"schema": schema, "schemaType": "AVRO"}).to_string()),
        };
        if let Some(login) = &self.settings.login {
            request = request.basic_auth(&login.username, Some(login.password.expose()));
        }
        let response = request.send()?;
        match response.status() {
            status if status.is_success() => response.json().map_err(|error| {
                tracing::warn!(
                    "the Schema Registry's answer cannot be read: {}",
                    weir_engine::printable(&CallError::from(error).to_string())
                );
                CallError::Other("its answer is not a schema [see the sidecar's log]".to_owned())
            }),
            status => {
                let error = response.json::<RawError>().ok();
                // The body may repeat the request, so only the log gets it. A 404 is an ordinary answer.
                let is_logged = status != StatusCode::NOT_FOUND;
                if let Some(error) = error.as_ref().filter(|_| is_logged) {
                    tracing::warn!(%status, "the Schema Registry says: {}", weir_engine::printable(&error.to_string()));
                }
                let code = error.map(|error| error.error_code);
                let hint = if is_logged { " [see the sidecar's log]" } else { "" };
                let words =
                    code.map_or("with no cause".to_owned(), |code| format!("with the code {code}{hint}"));
                Err(CallError::Refused { status, code, words })
            }
        }
    }

    fn failed(&self, action: &dyn std::fmt::Display, error: &CallError) -> RequestError {
        RequestError::Failed(format!(
            "cannot {action} at the Schema Registry {}: {error}",
            public_url(&self.settings.url)
        ))
    }
}

/// For store queries, which have threads of their own.
impl SchemaRegistry for Client {
    fn by_id(&self, id: u32, subject: &str) -> Result<RegisteredSchema, FormatError> {
        Ok(self.call(&Request::ById { id, subject: subject.to_owned() })?)
    }

    fn id_of_guid(&self, guid: u128, subject: &str) -> Result<u32, FormatError> {
        Ok(self.call(&Request::ByGuid { guid: Uuid::from_u128(guid), subject: subject.to_owned() })?.id)
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        Ok(self.call(&Request::Latest { subject: subject.to_owned() })?)
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError> {
        Ok(self.call(&Request::Register { subject: subject.to_owned(), schema: schema.to_owned() })?.id)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufRead, BufReader, Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use rstest::rstest;

    use super::*;

    const NOT_FOUND: (u16, &str) = (404, r#"{"error_code": 40403, "message": "Schema not found"}"#);
    const FORBIDDEN: (u16, &str) = (403, r#"{"error_code": 40301, "message": "Denied"}"#);
    const LONG: (u16, &str) = (200, r#"{"id": 7, "schema": "\"long\""}"#);

    /// A client of a server that answers by the request's method and target.
    fn client(answer: impl Fn(&str) -> (u16, &'static str) + Send + 'static) -> Client {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink()).unwrap();
                let (status, body) = answer(head[0].trim_end_matches(" HTTP/1.1"));
                let head =
                    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
            }
        });
        Client::new(&SchemaRegistrySettings { url, ca: None, login: None }, Duration::from_secs(60)).unwrap()
    }

    #[rstest]
    #[case::an_unknown_id(404, NOT_FOUND.1, true)]
    #[case::another_kind_of_schema(200, r#"{"schema": "x", "schemaType": "PROTOBUF"}"#, true)]
    #[case::a_wrong_path(404, r#"{"error_code": 404, "message": "HTTP 404 Not Found"}"#, false)]
    #[case::a_proxys_page(404, "<html>", false)]
    #[case::a_login_page(200, "<html>", false)]
    #[case::a_refused_login(401, r#"{"error_code": 401, "message": "Unauthorized"}"#, false)]
    #[case::an_outage(503, "", false)]
    fn only_a_definite_answer_blames_the_record(
        #[case] status: u16,
        #[case] body: &'static str,
        #[case] blamed: bool,
    ) {
        let error = client(move |_| (status, body)).by_id(7, "in-value").unwrap_err();
        assert_eq!(matches!(error, FormatError::Invalid(_)), blamed, "{error}");
    }

    #[rstest]
    #[case::in_its_subjects_context("GET /schemas/ids/7?deleted=true&subject=in-value")]
    #[case::under_another_subject("GET /schemas/ids/7?deleted=true")]
    fn a_schema_is_found(#[case] known: &'static str) {
        let client = client(move |request| if request == known { LONG } else { NOT_FOUND });
        assert_eq!(client.by_id(7, "in-value").unwrap().text, r#""long""#);
    }

    #[test]
    fn a_schema_is_found_though_its_topic_has_no_subject() {
        let client = client(|request| match request.contains("subject=") {
            true => (404, r#"{"error_code": 40401, "message": "Subject not found"}"#),
            false => LONG,
        });
        assert_eq!(client.by_id(7, "in-value").unwrap().text, r#""long""#);
    }

    #[test]
    fn a_guid_gives_the_id_that_leads_to_its_own_schema() {
        let client = client(|request| match request.split('?').next().unwrap() {
            "GET /schemas/guids/00000000-0000-0000-0000-0000000000ab" | "GET /schemas/ids/7" => LONG,
            "GET /schemas/guids/00000000-0000-0000-0000-0000000000ab/ids" => (
                200,
                r#"[{"context": ".a", "id": 2}, {"context": ".b", "id": 3}, {"context": ".c", "id": 7}]"#,
            ),
            "GET /schemas/ids/3" => (200, r#"{"schema": "\"int\""}"#),
            _ => NOT_FOUND,
        });
        assert_eq!(client.id_of_guid(0xab, "in-value"), Ok(7));
        assert!(matches!(client.id_of_guid(0xac, "in-value"), Err(FormatError::Invalid(_))));
    }

    #[test]
    fn a_reference_is_read_after_its_soft_deletion() {
        let client = client(|request| match request {
            "GET /subjects/out-value/versions/latest" => (
                200,
                r#"{"id": 8, "schema": "x", "references": [{"name": "n", "subject": "a/b", "version": 2}]}"#,
            ),
            "GET /subjects/a%2Fb/versions/2?deleted=true" => LONG,
            _ => NOT_FOUND,
        });
        assert_eq!(client.latest("out-value").unwrap().references, [r#""long""#]);
    }

    #[rstest]
    #[case::one_that_is_there_needs_no_right_to_write(LONG, FORBIDDEN, Some(7))]
    #[case::a_new_one_is_registered(NOT_FOUND, (200, r#"{"id": 9}"#), Some(9))]
    #[case::a_refusal_gives_no_id(NOT_FOUND, FORBIDDEN, None)]
    fn a_declared_schema_is_looked_up_first(
        #[case] look_up: (u16, &'static str),
        #[case] register: (u16, &'static str),
        #[case] want: Option<u32>,
    ) {
        let client = client(move |request| match request {
            "POST /subjects/out-value" => look_up,
            "POST /subjects/out-value/versions" => register,
            _ => (500, ""),
        });
        assert_eq!(client.register("out-value", r#""long""#).ok(), want);
    }
}
