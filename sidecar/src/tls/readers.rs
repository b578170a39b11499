//! The certificate that readers see. Its files are read again as they rotate.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context;
use openssl::{pkey::PKey, ssl::SslContext, x509::X509};
use parking_lot::Mutex;

pub struct ReadersCertificate {
    cert: PathBuf,
    key: PathBuf,
    interval: Duration,
    /// When the files were last read, and the last pair that could be used.
    known: Mutex<(Option<Instant>, Option<SslContext>)>,
}

impl ReadersCertificate {
    pub fn new(cert: &Path, key: &Path, interval: Duration) -> Self {
        Self { cert: cert.to_owned(), key: key.to_owned(), interval, known: Mutex::default() }
    }

    /// A rotation that is half done, or wrong, leaves the last good pair in use.
    pub fn current(&self) -> Option<SslContext> {
        let (read, context) = &mut *self.known.lock();
        if read.is_none_or(|read| read.elapsed() >= self.interval) {
            *read = Some(Instant::now());
            match load(&self.cert, &self.key) {
                Ok(loaded) => *context = Some(loaded),
                Err(error) => tracing::warn!("{error:#}; check the Secret in queryable.tls"),
            }
        }
        context.clone()
    }
}

pub fn check(cert: &Path, key: &Path) -> anyhow::Result<()> {
    load(cert, key).map(drop)
}

fn load(cert: &Path, key: &Path) -> anyhow::Result<SslContext> {
    let read = || {
        let certificates = X509::stack_from_pem(&fs::read(cert)?)?;
        let (leaf, chain) = certificates.split_first().context("there is no certificate in PEM")?;
        // Without a callback, OpenSSL would ask the terminal for a passphrase.
        let key = PKey::private_key_from_pem_callback(&fs::read(key)?, |_| Ok(0));
        let key = key.context("there is no unencrypted key in PEM")?;
        anyhow::ensure!(leaf.public_key()?.public_eq(&key), "the key is not that of the first certificate");
        Ok(super::serving(leaf, chain, &key)?)
    };
    read().with_context(|| format!("cannot serve TLS with {} and {}", cert.display(), key.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tls::own::self_signed;

    #[test]
    fn a_new_pair_is_taken_only_once_it_is_whole() {
        let dir = tempfile::tempdir().unwrap();
        let (cert, key) = (dir.path().join("crt"), dir.path().join("key"));
        let readers = ReadersCertificate::new(&cert, &key, Duration::ZERO);
        let shown = || readers.current().map(|context| context.certificate().unwrap().to_owned());
        let mut last = None;
        for (certificate, private) in [self_signed().unwrap(), self_signed().unwrap()] {
            fs::write(&cert, certificate.to_pem().unwrap()).unwrap();
            assert_eq!(shown(), last);
            fs::write(&key, private.private_key_to_pem_pkcs8().unwrap()).unwrap();
            last = Some(certificate);
            assert_eq!(shown(), last);
        }
    }
}
