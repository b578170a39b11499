//! What a person's order does to the reaper's lists. No I/O.

use anyhow::{Result, bail, ensure};
use weir_crds::{
    Reason,
    reaper::{Orphan, OrphanKind, ReaperSpec},
};

pub fn add(list: &mut Vec<String>, entries: impl Iterator<Item = String>) {
    for entry in entries {
        if !list.contains(&entry) {
            list.push(entry);
        }
    }
}

/// All of them or none, so that a typo among several names deletes nothing.
pub fn choose<'a>(spec: &ReaperSpec, orphans: &'a [Orphan], wanted: &[String]) -> Result<Vec<&'a Orphan>> {
    for word in wanted {
        let orphan = match orphans.iter().filter(|orphan| is_called(orphan, word)).collect::<Vec<_>>()[..] {
            [orphan] => orphan,
            [] => bail!(
                "{word} is not a listed orphan, and only those can be deleted; see kubectl weir orphans"
            ),
            _ => bail!("several orphans go by {word}; give the id of one"),
        };
        let Orphan { topic, reason, message, .. } = orphan;
        ensure!(
            !spec.keep.contains(topic),
            "{topic} is kept; first run kubectl weir orphans keep --undo {topic}"
        );
        // The status may still show a name that has just left `keep`.
        let listed = *reason == Reason::Kept
            && spec.unmanaged.as_ref().is_some_and(|unmanaged| unmanaged.keep_list.is_some());
        ensure!(!listed && *reason != Reason::UnreadableRecord, "{topic} cannot be deleted: {message}");
    }
    Ok(orphans.iter().filter(|orphan| wanted.iter().any(|word| is_called(orphan, word))).collect())
}

fn is_called(orphan: &Orphan, word: &str) -> bool {
    orphan.topic == word || orphan.topic_id == word
}

/// An id that is no orphan any more is dropped. If its topic was taken back, the old order would
/// delete it without grace when it next loses its resource.
pub fn with_ids(spec: &ReaperSpec, orphans: &[Orphan], chosen: &[&Orphan]) -> Vec<String> {
    let mut ids = spec.delete.clone();
    ids.retain(|id| orphans.iter().any(|orphan| orphan.topic_id == *id));
    add(&mut ids, chosen.iter().map(|orphan| orphan.topic_id.clone()));
    ids
}

/// The new `keep` and `delete`. An order that `keep` overruled does not come back to life.
pub fn stop_keeping(
    spec: &ReaperSpec,
    orphans: &[Orphan],
    topics: &[String],
) -> Result<(Vec<String>, Vec<String>)> {
    if let Some(topic) = topics.iter().find(|topic| !spec.keep.contains(topic)) {
        bail!("{topic} is not in spec.reaper.keep");
    }
    let others: Vec<_> = orphans.iter().filter(|orphan| !topics.contains(&orphan.topic)).cloned().collect();
    Ok((
        spec.keep.iter().filter(|name| !topics.contains(name)).cloned().collect(),
        with_ids(spec, &others, &[]),
    ))
}

/// Those that show another reason now go too, once that reason has passed.
pub fn behind_breaker(orphans: &[Orphan]) -> Vec<&Orphan> {
    use weir_crds::reason::Class::*;
    let waits = |orphan: &&Orphan| match orphan.reason.class() {
        MayPass => orphan.reason == Reason::Breaker,
        DeletionDelayed => orphan.kind != OrphanKind::Cleared,
        Normal | Deploying | TopicChanging | RequestFailed | Awaited | Obstructed | NeedsPerson
        | EditRefused | TopicReturned => false,
    };
    orphans.iter().filter(waits).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn words(words: &[&str]) -> Vec<String> {
        words.iter().map(|word| (*word).to_owned()).collect()
    }

    fn orphans() -> Vec<Orphan> {
        let orphan = |(topic, reason): (&str, &str)| Orphan {
            topic: topic.to_owned(),
            topic_id: format!("id-{topic}"),
            kind: OrphanKind::Abandoned,
            resource: None,
            reason: reason.into(),
            message: String::new(),
        };
        [("a", "Breaker"), ("b", "InUse"), ("kept", "Kept"), ("odd", "UnreadableRecord")].map(orphan).into()
    }

    fn spec() -> ReaperSpec {
        ReaperSpec {
            keep: words(&["kept", "other"]),
            delete: words(&["id-served", "id-b", "id-kept"]),
            ..Default::default()
        }
    }

    #[test]
    fn an_order_goes_by_id_and_drops_the_ids_that_have_served() {
        let orphans = orphans();
        let chosen = choose(&spec(), &orphans, &words(&["a", "id-a", "b"])).unwrap();
        assert_eq!(with_ids(&spec(), &orphans, &chosen), ["id-b", "id-kept", "id-a"]);
    }

    #[rstest]
    #[case("typo", "not a listed orphan")]
    #[case("id-kept", "keep --undo kept")]
    #[case("odd", "cannot be deleted")]
    fn one_wrong_name_refuses_the_whole_order(#[case] word: &str, #[case] advice: &str) {
        let error = choose(&spec(), &orphans(), &words(&["a", word])).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }

    #[test]
    fn lifting_a_keep_withdraws_the_order_that_it_overruled() {
        assert_eq!(
            stop_keeping(&spec(), &orphans(), &words(&["kept"])).unwrap(),
            (words(&["other"]), words(&["id-b"]))
        );
        assert!(stop_keeping(&spec(), &orphans(), &words(&["a"])).is_err());
    }

    #[test]
    fn a_topic_in_use_is_shown_behind_the_breaker_too() {
        assert_eq!(
            behind_breaker(&orphans()).iter().map(|orphan| &orphan.topic).collect::<Vec<_>>(),
            ["a", "b"]
        );
    }
}
