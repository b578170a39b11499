//! Where each function listens.

use std::str::FromStr;

use tonic::transport::Endpoint;

#[derive(Clone, Debug, clap::Args)]
pub struct Addresses {
    /// Where one of spec.functions listens: NAME=HOST:PORT or NAME=unix:PATH. Give it once for each.
    #[arg(long = "function", env = "WEIR_FUNCTIONS", value_name = "NAME=ADDRESS", value_delimiter = ',')]
    functions: Vec<Address>,
}

impl Addresses {
    pub fn has(&self, function: &str) -> bool {
        self.of(function).is_some()
    }

    /// Of several for one name, the last counts.
    pub fn of(&self, function: &str) -> Option<&Address> {
        self.functions.iter().rfind(|address| address.function == function)
    }
}

#[derive(Clone, Debug)]
pub struct Address {
    function: String,
    pub text: String,
    pub endpoint: Endpoint,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const USAGE: &str = "write NAME=HOST:PORT or NAME=unix:PATH";
        let (function, text) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or(USAGE)?;
        let has_port = |(host, port): (&str, &str)| {
            !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
        };
        let uri = match text.strip_prefix("unix:") {
            Some(path) if !path.is_empty() => text.to_owned(),
            None if text.rsplit_once(':').is_some_and(has_port) => format!("http://{text}"),
            _ => return Err(USAGE),
        };
        let endpoint = Endpoint::from_shared(uri).map_err(|_| USAGE)?;
        Ok(Self { function: function.to_owned(), text: text.to_owned(), endpoint })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("f=localhost:50051", true)]
    #[case("f=[::1]:50051", true)]
    #[case("f=unix:/run/a=b c", true)]
    #[case("f=unix:", false)]
    #[case("f=localhost", false)]
    #[case("f=http://localhost:50051", false)]
    #[case("f=a b:1", false)]
    #[case("=localhost:1", false)]
    #[case("localhost:1", false)]
    fn an_address_has_a_name_and_a_port_or_a_path(#[case] text: &str, #[case] is_valid: bool) {
        assert_eq!(text.parse::<Address>().is_ok(), is_valid);
    }
}
