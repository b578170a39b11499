//! Checks and parses the values of arguments.

use anyhow::{Result, ensure};
use weir_crds::Duration;

/// A name goes into the path of a request, where another character could change what is asked.
pub fn resource_name(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    ensure!(
        text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed),
        "{text:?} is not a Kubernetes name, which has only lower-case letters, digits, `-` and `.`"
    );
    Ok(text.to_owned())
}

/// Also takes `streamapp/NAME`, as `kubectl get -o name` prints it.
pub fn app_name(text: &str) -> Result<String> {
    match text.split_once('/') {
        Some(("sapp" | "streamapp" | "streamapps" | "streamapp.weir.dev", name)) => resource_name(name),
        _ => resource_name(text),
    }
}

pub fn topic_name(text: &str) -> Result<String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    ensure!(
        (1..=249).contains(&text.len()) && text.chars().all(is_allowed),
        "{text:?} is not a topic's name, which has up to 249 letters, digits, `.`, `_` and `-`"
    );
    Ok(text.to_owned())
}

/// As in kubectl, a bare number is seconds, and zero is no limit.
pub fn timeout(text: &str) -> Result<std::time::Duration> {
    let duration = text.parse().map(Duration::from_secs).or_else(|_| text.parse())?;
    Ok(if duration == Duration::ZERO { std::time::Duration::MAX } else { duration.to_std() })
}

pub fn interval(text: &str) -> Result<std::time::Duration> {
    let duration: Duration = text.parse()?;
    ensure!(duration > Duration::ZERO, "it must be longer than zero");
    Ok(duration.to_std())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_as_kubectl_reads_it() {
        assert_eq!(timeout("5").unwrap(), timeout("5s").unwrap());
        assert_eq!(timeout("0").unwrap(), std::time::Duration::MAX);
    }
}
