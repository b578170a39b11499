//! SCRAM users.

use anyhow::Result;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, alter_user_scram_credentials_request::ScramCredentialUpsertion,
};
use openssl::{hash::MessageDigest, pkcs5::pbkdf2_hmac};

use super::SecuredKafka;
use crate::kafka::wire::{succeeded, text};

const ITERATIONS: u16 = 4_096;

#[derive(Clone, Copy, Debug)]
pub enum Scram {
    Sha256 = 1,
    Sha512 = 2,
}

impl SecuredKafka {
    /// Makes the user, or replaces its password.
    pub fn set_password(&self, scram: Scram, user: &str, password: &str) -> Result<()> {
        let digest = match scram {
            Scram::Sha256 => MessageDigest::sha256(),
            Scram::Sha512 => MessageDigest::sha512(),
        };
        let salt = fastrand::u128(..).to_be_bytes().to_vec();
        let mut salted = vec![0; digest.size()];
        pbkdf2_hmac(password.as_bytes(), &salt, ITERATIONS.into(), digest, &mut salted)?;
        let credential = ScramCredentialUpsertion::default()
            .with_name(text(user))
            .with_mechanism(scram as i8)
            .with_iterations(ITERATIONS.into())
            .with_salt(salt.into())
            .with_salted_password(salted.into());
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
        self.kafka.call(0, &request)?.results.iter().try_for_each(|result| succeeded(result.error_code))
    }
}
