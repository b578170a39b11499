//! A certificate authority for tests.

use std::{fs, path::Path};

use anyhow::Result;
use openssl::{
    asn1::Asn1Time,
    bn::BigNum,
    ec::{EcGroup, EcKey},
    hash::MessageDigest,
    nid::Nid,
    pkey::{PKey, Private},
    x509::{
        X509, X509Builder, X509Name,
        extension::{BasicConstraints, SubjectAlternativeName},
    },
};

pub const CERTIFICATE_FILE: &str = "ca.crt";
const KEY_FILE: &str = "ca.key";

/// Both in PEM.
#[derive(Clone)]
pub struct KeyPair {
    pub cert: String,
    pub key: String,
}

pub struct Authority {
    pub own: KeyPair,
}

impl Authority {
    pub fn create() -> Result<Self> {
        let (mut certificate, key) = unsigned("authority")?;
        certificate.set_issuer_name(&*name("authority")?)?;
        certificate.append_extension(BasicConstraints::new().critical().ca().build()?)?;
        Ok(Self { own: sign(certificate, &key, &key)? })
    }

    pub(super) fn load_or_create(dir: &Path) -> Result<Self> {
        let (cert, key) = (dir.join(CERTIFICATE_FILE), dir.join(KEY_FILE));
        if !key.exists() {
            let own = Self::create()?.own;
            fs::write(&cert, own.cert)?;
            fs::write(&key, own.key)?;
        }
        Ok(Self { own: KeyPair { cert: fs::read_to_string(cert)?, key: fs::read_to_string(key)? } })
    }

    /// A certificate for a user, or for a server at the address `ip`.
    pub fn issue(&self, common_name: &str, ip: Option<&str>) -> Result<KeyPair> {
        let (mut certificate, key) = unsigned(common_name)?;
        certificate.set_issuer_name(X509::from_pem(self.own.cert.as_bytes())?.subject_name())?;
        if let Some(ip) = ip {
            let address =
                SubjectAlternativeName::new().ip(ip).build(&certificate.x509v3_context(None, None))?;
            certificate.append_extension(address)?;
        }
        sign(certificate, &key, &PKey::private_key_from_pem(self.own.key.as_bytes())?)
    }
}

fn name(common_name: &str) -> Result<X509Name> {
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, common_name)?;
    Ok(name.build())
}

fn unsigned(common_name: &str) -> Result<(X509Builder, PKey<Private>)> {
    let key = PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?)?)?;
    let mut certificate = X509::builder()?;
    certificate.set_version(2)?;
    certificate.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
    certificate.set_subject_name(&*name(common_name)?)?;
    certificate.set_pubkey(&key)?;
    certificate.set_not_before(&*Asn1Time::from_unix(0)?)?;
    certificate.set_not_after(&*Asn1Time::days_from_now(3_650)?)?;
    Ok((certificate, key))
}

fn sign(mut certificate: X509Builder, key: &PKey<Private>, signer: &PKey<Private>) -> Result<KeyPair> {
    certificate.sign(signer, MessageDigest::sha256())?;
    let cert = String::from_utf8(certificate.build().to_pem()?)?;
    Ok(KeyPair { cert, key: String::from_utf8(key.private_key_to_pem_pkcs8()?)? })
}
