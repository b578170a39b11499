//! A Schema Registry, over Confluent's HTTP API.
//!
//! Only a definite answer about a record's own schema id blames the record. An outage, a refused
//! login or a wrong URL makes the task wait, so that none of them turns good records into dead letters.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reqwest::Certificate;
use reqwest::blocking::Client;
use schema_registry_converter::blocking::schema_registry::{self as api, SrSettings};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{
    self as common, RawError, SchemaType, SubjectNameStrategy, SuppliedSchema,
};
use weir_engine::format::{FormatError, RegisteredSchema, SchemaRegistry};
use weir_kafka::settings::SchemaRegistrySettings;

const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;

const MAX_REFERENCES: usize = 1000;

/// Sends nothing yet. Like every call on the result, it must not run on an async thread.
pub fn connect(
    settings: &SchemaRegistrySettings,
    timeout: Duration,
) -> anyhow::Result<Arc<dyn SchemaRegistry>> {
    let url = settings.url.trim_end_matches('/').to_owned();
    let mut client = Client::builder();
    if let Some(ca) = &settings.ca {
        let roots =
            Certificate::from_pem_bundle(ca.as_bytes()).context("the Schema Registry's CA is not PEM")?;
        client = client.tls_certs_only(roots);
    }
    let mut builder = SrSettings::new_builder(url.clone());
    if let Some(login) = &settings.login {
        builder.set_basic_authorization(&login.username, Some(login.password.expose()));
    }
    let settings =
        builder.set_timeout(timeout).build_with(client).context("making the Schema Registry's client")?;
    Ok(Arc::new(HttpRegistry { url, settings }))
}

struct HttpRegistry {
    url: String,
    settings: SrSettings,
}

impl SchemaRegistry for HttpRegistry {
    fn by_id(&self, id: u32) -> Result<RegisteredSchema, FormatError> {
        match api::get_schema_by_id(id, &self.settings) {
            Ok(schema) if schema.schema_type == SchemaType::Avro => self.with_references(schema),
            Ok(schema) => {
                Err(FormatError::Invalid(format!("schema {id} is {:?}, not Avro", schema.schema_type)))
            }
            Err(error) if error_code(&error) == Some(SCHEMA_NOT_FOUND) => {
                Err(FormatError::Invalid(format!("the Schema Registry at {} has no schema {id}", self.url)))
            }
            Err(error) => Err(self.unavailable(&format!("read schema {id}"), &error)),
        }
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        // This strategy takes its name as the subject.
        let strategy = SubjectNameStrategy::RecordNameStrategy(subject.to_owned());
        match api::get_schema_by_subject(&self.settings, &strategy) {
            Ok(schema) if schema.schema_type == SchemaType::Avro => self.with_references(schema),
            Ok(_) => Err(FormatError::Unavailable(format!("the latest schema of {subject} is not Avro"))),
            Err(error) if error_code(&error) == Some(SUBJECT_NOT_FOUND) => {
                Err(FormatError::Unavailable(format!(
                    "there is no schema to write {subject} with; register one, or set keySchema or valueSchema"
                )))
            }
            Err(error) => Err(self.unavailable(&format!("read the subject {subject}"), &error)),
        }
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError> {
        let schema = SuppliedSchema::new(None, SchemaType::Avro, schema.to_owned());
        api::post_schema(&self.settings, subject.to_owned(), schema)
            .map(|registered| registered.id)
            .map_err(|error| self.unavailable(&format!("register a schema for {subject}"), &error))
    }
}

impl HttpRegistry {
    fn with_references(&self, schema: common::RegisteredSchema) -> Result<RegisteredSchema, FormatError> {
        let (mut pending, mut seen, mut references) = (schema.references, BTreeSet::new(), Vec::new());
        while let Some(reference) = pending.pop() {
            if !seen.insert(reference.name.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                let id = schema.id;
                return Err(FormatError::Unavailable(format!(
                    "schema {id} refers to more than {MAX_REFERENCES} others"
                )));
            }
            let referenced = api::get_referenced_schema(&self.settings, &reference).map_err(|error| {
                self.unavailable(&format!("read the subject {}", reference.subject), &error)
            })?;
            pending.extend(referenced.references);
            references.push(referenced.schema);
        }
        Ok(RegisteredSchema { id: schema.id, text: schema.schema, references })
    }

    fn unavailable(&self, action: &str, error: &SRCError) -> FormatError {
        let root_cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let root_cause = root_cause.map(|cause| format!(" ({cause:.300})")).unwrap_or_default();
        FormatError::Unavailable(format!(
            "cannot {action} at the Schema Registry {}: {}{root_cause}",
            self.url, error.error
        ))
    }
}

fn error_code(error: &SRCError) -> Option<u32> {
    Some(error.source()?.downcast_ref::<RawError>()?.error_code)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use rstest::rstest;

    use super::*;

    /// Looks up a schema at a server that gives this one answer.
    fn look_up(status: u16, body: &str) -> Result<RegisteredSchema, FormatError> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let registry =
            connect(&SchemaRegistrySettings { url, ca: None, login: None }, Duration::from_secs(60)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                    .unwrap();
            });
            registry.by_id(7)
        })
    }

    #[rstest]
    #[case::an_unknown_id(404, r#"{"error_code": 40403, "message": "Schema not found"}"#, true)]
    #[case::another_kind_of_schema(200, r#"{"schema": "x", "schemaType": "PROTOBUF"}"#, true)]
    #[case::a_wrong_path(404, r#"{"error_code": 404, "message": "HTTP 404 Not Found"}"#, false)]
    #[case::a_proxys_page(404, "<html>", false)]
    #[case::a_login_page(200, "<html>", false)]
    #[case::a_refused_login(401, r#"{"error_code": 401, "message": "Unauthorized"}"#, false)]
    #[case::an_outage(503, "", false)]
    fn only_a_definite_answer_blames_the_record(
        #[case] status: u16,
        #[case] body: &str,
        #[case] blamed: bool,
    ) {
        let error = look_up(status, body).unwrap_err();
        assert_eq!(matches!(error, FormatError::Invalid(_)), blamed, "{error}");
    }
}
