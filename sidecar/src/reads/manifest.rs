//! What `spec.queryable` asks of the flags.

use weir_crds::app::Queryable;

use super::access;
use crate::{settings::ReadSettings, tls};

/// For `run -f`, which has no Secrets. A flag goes before the manifest.
pub fn follow_manifest(settings: &mut ReadSettings, queryable: Option<&Queryable>) -> anyhow::Result<()> {
    if let Some(file) = &settings.stores_token_file {
        access::load(file)?;
    }
    if let Some((cert, key)) = settings.tls_files() {
        tls::check(cert, key)?;
    }
    let Some(Queryable { token_secret, open, tls }) = queryable else { return Ok(()) };
    anyhow::ensure!(
        tls.is_none() || settings.tls_files().is_some(),
        "spec.queryable.tls: there are no Secrets here; give --stores-tls-cert FILE and --stores-tls-key FILE"
    );
    anyhow::ensure!(token_secret.is_some() != *open, "spec.queryable: give either tokenSecret or open: true");
    settings.stores_open |= open;
    anyhow::ensure!(
        settings.are_on(),
        "spec.queryable.tokenSecret: there are no Secrets here; give --stores-token-file FILE, or --stores-open"
    );
    Ok(())
}
