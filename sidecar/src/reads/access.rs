//! Who may read.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use openssl::{memcmp, sha::sha256};
use parking_lot::Mutex;
use weir_crds::manifest::decode_text;

use crate::catalog::answer::{Reason, Refusal};

/// Comparing these, and not the tokens, hides their lengths too.
type Digests = Vec<[u8; 32]>;

pub enum Access {
    Open,
    Tokens { file: PathBuf, interval: Duration, known: Mutex<Option<(Instant, Digests)>> },
}

impl Access {
    /// The file is read again once `interval` has passed.
    pub fn new(token_file: Option<PathBuf>, interval: Duration) -> Self {
        token_file.map_or(Self::Open, |file| Self::Tokens { file, interval, known: Mutex::default() })
    }

    pub fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Self::Tokens { file, interval, known } = self else { return Ok(()) };
        let refuse = |message| Refusal::new(Reason::Unauthorized, message);
        let token = bearer(headers)
            .ok_or_else(|| refuse("send the app's token in the header `Authorization: Bearer TOKEN`"))?;
        let mut known = known.lock();
        known.take_if(|(read, _)| read.elapsed() >= *interval);
        if known.is_none() {
            let digests = load(file).map_err(|cause| {
                Refusal::unavailable(format!(
                    "{cause:#}; check the Secret and the key in queryable.tokenSecret"
                ))
            })?;
            *known = Some((Instant::now(), digests));
        }
        let (given, digests) = (sha256(token), known.iter().flat_map(|(_, digests)| digests));
        match digests.fold(false, |found, digest| found | memcmp::eq(digest, &given)) {
            true => Ok(()),
            false => Err(refuse("the token is wrong")),
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

/// One token on each line, so that an old and a new one can overlap.
pub fn load(file: &Path) -> anyhow::Result<Digests> {
    let read = || {
        let bytes = std::fs::read(file)?;
        let text = decode_text(&bytes)?;
        let tokens = text.split(['\n', '\r']).map(str::trim).filter(|token| !token.is_empty());
        let digests: Digests = tokens.map(|token| sha256(token.as_bytes())).collect();
        anyhow::ensure!(!digests.is_empty(), "it holds no token");
        Ok(digests)
    };
    read().map_err(|error| error.context(format!("cannot use the token file {}", file.display())))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_token(b"old", Some("Bearer old"), None)]
    #[case::any_line(b"old\r\n\r\n new \r\n", Some("bearer  new"), None)]
    #[case::after_a_byte_order_mark(b"\xef\xbb\xbfold\n", Some("Bearer old"), None)]
    #[case::in_utf_16(b"\xff\xfeo\0k\0\r\0\n\0", Some("Bearer ok"), None)]
    #[case::no_header(b"old", None, Some(Reason::Unauthorized))]
    #[case::a_part(b"old", Some("Bearer ol"), Some(Reason::Unauthorized))]
    #[case::another_scheme(b"old", Some("Digest old"), Some(Reason::Unauthorized))]
    #[case::a_blank_line_is_no_token(b"old\n\n", Some("Bearer "), Some(Reason::Unauthorized))]
    #[case::an_empty_file_admits_nobody(b"\n", Some("Bearer "), Some(Reason::Unavailable))]
    fn only_a_listed_token_is_admitted(
        #[case] file: &[u8],
        #[case] header: Option<&str>,
        #[case] refused: Option<Reason>,
    ) {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, file).unwrap();
        let headers = header.map(|header| (AUTHORIZATION, header.parse().unwrap())).into_iter().collect();
        let outcome = Access::new(Some(path.to_path_buf()), Duration::ZERO).admit(&headers);
        assert_eq!(outcome.err().map(|refusal| refusal.reason), refused);
    }
}
