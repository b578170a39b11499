use std::fmt;

use crate::Value;

/// A key for `hmac`. No expression can read one, and it does not print.
#[derive(Clone)]
pub struct Secret(pub(crate) Value);

impl From<&[u8]> for Secret {
    fn from(key: &[u8]) -> Self {
        Self(key.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
