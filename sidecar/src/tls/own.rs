//! The key that a process makes for its peers. It is never written anywhere.

use std::sync::Arc;

use openssl::{
    asn1::Asn1Time,
    bn::BigNum,
    ec::{EcGroup, EcKey},
    error::ErrorStack,
    hash::MessageDigest,
    nid::Nid,
    pkey::{PKey, Private},
    ssl::SslContext,
    x509::{X509, X509Name, extension::SubjectAlternativeName},
};
use reqwest::{Certificate, Client, ClientBuilder};

/// What a pod calls any peer. It is never looked up: the pinned certificate says who answers.
pub const PEER_NAME: &str = "peer.weir.invalid";

pub struct OwnCertificate {
    pub pem: Arc<str>,
    pub context: SslContext,
}

impl OwnCertificate {
    pub fn generate() -> Result<Self, ErrorStack> {
        let (certificate, key) = self_signed()?;
        let pem = String::from_utf8_lossy(&certificate.to_pem()?).into();
        Ok(Self { pem, context: super::serving(&certificate, &[], &key)? })
    }
}

pub fn self_signed() -> Result<(X509, PKey<Private>), ErrorStack> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, PEER_NAME)?;
    let (name, mut certificate) = (name.build(), X509::builder()?);
    certificate.set_version(2)?;
    certificate
        .set_serial_number(&*BigNum::from_slice(uuid::Uuid::new_v4().as_bytes())?.to_asn1_integer()?)?;
    certificate.set_subject_name(&name)?;
    certificate.set_issuer_name(&name)?;
    certificate.set_pubkey(&key)?;
    // It counts until the next one replaces it, whatever the pods' clocks say.
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::from_str("99991231235959Z")?)?;
    let names =
        SubjectAlternativeName::new().dns(PEER_NAME).build(&certificate.x509v3_context(None, None))?;
    certificate.append_extension(names)?;
    certificate.sign(&key, MessageDigest::sha256())?;
    Ok((certificate.build(), key))
}

/// A client that talks to nobody but the holder of this certificate's key.
pub fn trusting_only(pem: &str) -> reqwest::Result<ClientBuilder> {
    Ok(Client::builder().no_proxy().https_only(true).tls_certs_only([Certificate::from_pem(pem.as_bytes())?]))
}
