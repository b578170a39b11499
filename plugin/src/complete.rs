//! Shell completion.
//!
//! kubectl runs `kubectl_complete-weir WORD...`, where the last word is the one being typed, and reads
//! candidates, one on each line, and then a directive.

use std::{collections::BTreeMap, env, path::Path, time::Duration};

use anyhow::Result;
use clap::{Arg, Command, CommandFactory, Parser};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::ApiResource};
use weir_crds::{
    app::StreamApp,
    connection::{DEFAULT, KafkaConnection},
};

use crate::{args, cli::Cli, cluster::Flags, get::Stores, orphans, output};

const PROGRAM: &str = "kubectl_complete-weir";
const FILES: &str = ":0";
const NO_FILES: &str = ":4";
/// The shell hangs for as long as this takes.
const PATIENCE: Duration = Duration::from_secs(5);

/// `__complete` serves where there are no links, as on Windows.
pub fn requested_words() -> Option<Vec<String>> {
    let mut words = env::args_os().map(|word| word.to_string_lossy().into_owned());
    let is_completer = Path::new(&words.next()?).file_stem().is_some_and(|name| name == PROGRAM);
    (is_completer || words.next()? == "__complete").then(|| words.collect())
}

pub fn script(shell: clap_complete::Shell) -> Result<()> {
    // clap_complete's script for bash finds no subcommand of a program with a hyphen in its name.
    let name = if shell == clap_complete::Shell::Bash { "kubectl_weir" } else { "kubectl-weir" };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    output::print(&String::from_utf8_lossy(&script).replace(" kubectl_weir\n", " kubectl-weir\n"))
}

pub async fn answer(words: &[String]) -> Result<()> {
    let (typed, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let mut root = Cli::command();
    root.build();
    let line = Line::read(&root, before);
    let (wanted, typed) = line.wanted(typed);
    let candidates = match wanted {
        Wanted::Words(words) => words,
        Wanted::Value(arg)
            if arg.get_value_names().is_some_and(|names| names.iter().any(|name| name == "FILE")) =>
        {
            return output::print(&format!("{FILES}\n"));
        }
        Wanted::Value(arg) if !arg.get_possible_values().is_empty() => {
            arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
        }
        // Without a cluster there is nothing to offer, and nowhere to say so.
        Wanted::Value(arg) => tokio::time::timeout(PATIENCE, line.look_up(arg))
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default(),
    };
    let lines = candidates
        .iter()
        .filter(|candidate| candidate.starts_with(typed))
        .map(|candidate| format!("{candidate}\n"));
    output::print(&format!("{}{NO_FILES}\n", lines.collect::<String>()))
}

#[derive(Debug)]
enum Wanted<'a> {
    /// Each may have a description after a tab.
    Words(Vec<String>),
    Value(&'a Arg),
}

/// A command line that is not finished, and which clap therefore would refuse.
struct Line<'a> {
    command: &'a Command,
    positionals: Vec<&'a str>,
    /// By long name, with the value of one that takes any.
    flags: Vec<(&'a Arg, Option<&'a str>)>,
    awaits_value: Option<&'a Arg>,
}

#[derive(Parser)]
struct OnlyFlags {
    #[command(flatten)]
    flags: Flags,
}

impl<'a> Line<'a> {
    fn read(root: &'a Command, words: &'a [String]) -> Self {
        let mut line = Self { command: root, positionals: Vec::new(), flags: Vec::new(), awaits_value: None };
        for word in words {
            if let Some(flag) = line.awaits_value.take() {
                line.flags.push((flag, Some(word)));
            } else if let Some((flag, value)) = line.flag(word) {
                let takes_next = flag.get_action().takes_values() && !flag.is_require_equals_set();
                if takes_next && value.is_none() {
                    line.awaits_value = Some(flag)
                } else {
                    line.flags.push((flag, value))
                }
            } else if let Some(command) = line.command.find_subcommand(word) {
                line.command = command;
            } else if !word.starts_with('-') {
                line.positionals.push(word);
            }
        }
        line
    }

    /// Reads `--long`, `--long=value`, `-s`, `-svalue` and `-s=value`.
    fn flag<'w>(&self, word: &'w str) -> Option<(&'a Arg, Option<&'w str>)> {
        let mut flags = self.command.get_arguments();
        if let Some(long) = word.strip_prefix("--") {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            return Some((flags.find(|flag| flag.get_long() == Some(name))?, value));
        }
        let mut letters = word.strip_prefix('-')?.chars();
        let (short, rest) = (letters.next()?, letters.as_str());
        Some((
            flags.find(|flag| flag.get_short() == Some(short))?,
            (!rest.is_empty()).then(|| rest.trim_start_matches('=')),
        ))
    }

    /// Also gives the part of the word that a candidate has to start with.
    fn wanted<'w>(&self, typed: &'w str) -> (Wanted<'a>, &'w str) {
        let described = |name: String, about: Option<&clap::builder::StyledStr>| {
            about.map_or(name.clone(), |about| format!("{name}\t{about}"))
        };
        if let Some(flag) = self.awaits_value {
            return (Wanted::Value(flag), typed);
        }
        if let Some((flag, Some(value))) = self.flag(typed).filter(|_| typed.contains('=')) {
            return (Wanted::Value(flag), value);
        }
        if typed.starts_with('-') {
            let flags = self.command.get_arguments();
            let flags =
                flags.filter_map(|flag| Some(described(format!("--{}", flag.get_long()?), flag.get_help())));
            return (Wanted::Words(flags.collect()), typed);
        }
        let repeats = |arg: &&Arg| matches!(arg.get_action(), clap::ArgAction::Append);
        let positionals = || self.command.get_positionals();
        let commands = self
            .command
            .get_subcommands()
            .map(|command| described(command.get_name().to_owned(), command.get_about()));
        let next = positionals().nth(self.positionals.len()).or(positionals().last().filter(repeats));
        (next.map_or_else(|| Wanted::Words(commands.collect()), Wanted::Value), typed)
    }

    fn cluster_flags(&self) -> Result<Flags> {
        let own = OnlyFlags::command();
        let given = self
            .flags
            .iter()
            .filter(|(flag, _)| own.get_arguments().any(|known| known.get_id() == flag.get_id()));
        let words = given
            .filter_map(|(flag, value)| Some(format!("--{}={}", flag.get_long()?, value.unwrap_or("true"))));
        Ok(OnlyFlags::try_parse_from([PROGRAM.to_owned()].into_iter().chain(words))?.flags)
    }

    async fn look_up(&self, arg: &Arg) -> Result<Vec<String>> {
        let flags = self.cluster_flags()?;
        let given: BTreeMap<_, _> =
            self.flags.iter().map(|(flag, value)| (flag.get_id().as_str(), *value)).collect();
        let names = async |resource: ApiResource, namespaced| {
            let cluster = flags.connect().await?;
            let objects = cluster.list(&cluster.untyped(&resource, namespaced), "").await?;
            anyhow::Ok(objects.iter().map(ResourceExt::name_any).collect())
        };
        Ok(match (self.command.get_name(), arg.get_id().as_str()) {
            ("reset", "to") => vec!["earliest".to_owned(), "latest".to_owned()],
            (_, "context") => flags.kubeconfig()?.contexts.into_iter().map(|context| context.name).collect(),
            (_, "cluster") => flags.kubeconfig()?.clusters.into_iter().map(|cluster| cluster.name).collect(),
            (_, "user") => flags.kubeconfig()?.auth_infos.into_iter().map(|user| user.name).collect(),
            (_, "app") => names(ApiResource::erase::<StreamApp>(&()), true).await?,
            (_, "connection") => names(ApiResource::erase::<KafkaConnection>(&()), false).await?,
            (_, "namespace" | "operator_namespace") => {
                names(ApiResource::erase::<Namespace>(&()), false).await?
            }
            (_, "topology") => flags
                .connect()
                .await?
                .app(&self.app()?)
                .await?
                .spec
                .topologies()
                .into_iter()
                .map(str::to_owned)
                .collect(),
            ("reset", "recompute") => {
                let part = flags
                    .connect()
                    .await?
                    .app(&self.app()?)
                    .await?
                    .part(given.get("topology").copied().flatten());
                let plan = weir_plan::outline(&part.spec, &part.application_id())?;
                plan.stores()
                    .filter(|store| !store.changelog_is_source)
                    .map(|store| store.name.clone())
                    .collect()
            }
            (_, "store") => {
                let stores = Stores::open(&flags.connect().await?, &self.app()?, None).await?.list().await?;
                stores.iter().filter_map(|store| store["name"].as_str()).map(output::plain).collect()
            }
            ("keep" | "delete", "topics") => {
                let name =
                    args::resource_name(given.get("connection").copied().flatten().unwrap_or(DEFAULT))?;
                let connection = flags.connect().await?.connection(&name).await?;
                let listed = orphans::status(&connection).into_iter().flat_map(|status| &status.orphans);
                if given.contains_key("undo") {
                    connection.spec.reaper.keep.clone()
                } else {
                    listed.map(|orphan| orphan.topic.clone()).collect()
                }
            }
            _ => Vec::new(),
        })
    }

    fn app(&self) -> Result<String> {
        args::app_name(self.positionals.first().unwrap_or(&""))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", "status graph diff get reset orphans import completion help")]
    #[case("-n shop orphans k", "keep")]
    #[case("reset shop --to", "--to --to-offset --topology --token")]
    #[case("reset shop --recompute a --recompute ", "<recompute>")]
    #[case("status --watch ", "<app>")]
    #[case("get -n shop clicks ", "<store>")]
    #[case("get -nshop --insecure-skip-tls-verify clicks counts ", "<key>")]
    #[case("status --namespace ", "<namespace>")]
    #[case("status --namespace=sh", "<namespace>")]
    #[case("orphans delete a b ", "<topics>")]
    #[case("status shop ", "")]
    fn the_next_word_follows_from_those_before(#[case] line: &str, #[case] expected: &str) {
        let mut root = Cli::command();
        root.build();
        let mut words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        let typed = words.pop().unwrap();
        let offered = match Line::read(&root, &words).wanted(&typed) {
            (Wanted::Value(arg), _) => format!("<{}>", arg.get_id()),
            (Wanted::Words(words), typed) => {
                let names = words
                    .iter()
                    .filter(|word| word.starts_with(typed))
                    .filter_map(|word| word.split('\t').next());
                names.collect::<Vec<_>>().join(" ")
            }
        };
        assert_eq!(offered, expected);
    }
}
