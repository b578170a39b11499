use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Not known before a record arrives.
    Any,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    Decimal,
    Huge,
    Timestamp,
    Duration,
    String,
    Bytes,
    List,
    Map,
    /// What `type()` gives.
    Name,
    Ip,
    Cidr,
}

impl Type {
    /// The type of something that is one or the other. Every type admits null.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, only) | (only, Self::Null) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }

    /// What a format takes it for.
    pub fn as_written(self) -> Self {
        match self {
            Self::Uint | Self::Timestamp | Self::Duration => Self::Int,
            Self::Name | Self::Ip | Self::Cidr => Self::String,
            other => other,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::Decimal => "decimal",
            Self::Huge => "number of over 38 digits",
            Self::Timestamp => "timestamp",
            Self::Duration => "duration",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::List => "list",
            Self::Map => "map",
            Self::Name => "type",
            Self::Ip => "net.IP",
            Self::Cidr => "net.CIDR",
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
