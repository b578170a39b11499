//! The command line. Each command's own flags stand beside its code.

use clap::{Parser, Subcommand};

use crate::{cluster::Flags, diff, get, graph, import, orphans, reset, status};

#[derive(Debug, Parser)]
#[command(name = "kubectl-weir", bin_name = "kubectl weir", version)]
#[command(about = "Inspect and operate Weir's apps and topics")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show apps and what is not ready, or one app's pods, tasks, lag and restores
    Status(status::Args),
    /// Draw the topology of an app, or of a manifest
    Graph(graph::Args),
    /// Show what applying a manifest would do to an app's topics and state
    #[command(after_help = "Exits with 0 for no change, 1 for changes, and 2 for a refusal or an error.")]
    Diff(diff::Args),
    /// Read an app's stores
    Get(get::Args),
    /// Move an app's input offsets, or empty its state
    Reset(reset::Args),
    /// List, keep or delete topics that have no resource
    Orphans(orphans::Args),
    /// Print ManagedTopic manifests for existing topics, or for Strimzi's KafkaTopics
    Import(import::Args),
    /// Print a completion script for the command kubectl-weir
    #[command(
        after_help = "To complete `kubectl weir`, link this program into PATH as kubectl_complete-weir."
    )]
    Completion { shell: clap_complete::Shell },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use rstest::rstest;

    use super::*;

    #[test]
    fn no_two_flags_collide() {
        Cli::command().debug_assert();
    }

    #[rstest]
    #[case("status streamapp.weir.dev/shop -n shop -o json", true)]
    #[case("--context prod status -A --watch", true)]
    #[case("status ../secrets", false)]
    #[case("status shop -n a/b", false)]
    #[case("status shop -A", false)]
    #[case("status --interval 0s", false)]
    #[case("graph", false)]
    #[case("graph shop -f app.yaml", false)]
    #[case("reset shop", false)]
    #[case("reset shop --identity --to earliest", false)]
    #[case("reset shop --to latest --to-offset in:0:1", false)]
    #[case("reset shop --clear --identity --topology audit", false)]
    #[case("orphans --connection legacy -o yaml", true)]
    #[case("orphans delete --yes -- -_8AAAAAAAAAAAAAAAAAAQ", true)]
    #[case("orphans delete", false)]
    #[case("import", false)]
    #[case("import a,b", false)]
    #[case("import --strimzi --match .*", true)]
    fn a_command_line_is_checked_before_anything_is_asked(#[case] line: &str, #[case] valid: bool) {
        let parsed = Cli::try_parse_from(["kubectl-weir"].into_iter().chain(line.split(' ')));
        assert_eq!(parsed.is_ok(), valid, "{parsed:?}");
    }
}
