//! What works with no cluster.

use std::fs;

use anyhow::Result;
use weir_e2e::{repository, unique};

use super::{Plugin, says};

#[test]
fn a_manifest_is_drawn_and_a_wrong_one_is_named() -> Result<()> {
    let plugin = Plugin::new(&unique("files"))?;
    let app = fs::read_to_string(repository().join("examples/word-count/app.yaml"))?;
    plugin.write("app.yaml", &app)?;
    let text = plugin.text("graph -f app.yaml --kubeconfig missing")?;
    says(
        &text,
        &["words.from from lines", "sub-topology 1\n", "words 1 string long word-count-words-changelog"],
    )?;
    says(&plugin.run("graph -f - -o mermaid", &app)?.exits(0)?.out, &["flowchart TD", "[(\"words\")]"])?;
    assert_eq!(
        plugin.json("graph -f app.yaml")?["subtopologies"][1]["steps"][2]["writes"]["name"],
        "word-counts"
    );

    plugin.fails(
        "graph -f -",
        &app.replace("value != null", "valeu"),
        "spec.pipelines[0].steps[0].filter",
    )?;
    plugin.fails("graph -f missing.yaml", "", "reading missing.yaml")?;
    plugin.fails("status --kubeconfig missing", "", "missing")
}

#[test]
fn kubectl_completes_commands_flags_and_their_values() -> Result<()> {
    let plugin = Plugin::new(&unique("files"))?;
    assert_eq!(plugin.completions("g")?, ["graph", "get", ":4"]);
    assert_eq!(plugin.completions("status --wa")?, ["--watch", ":4"]);
    assert_eq!(plugin.completions("graph -o m")?, ["mermaid", ":4"]);
    assert_eq!(plugin.completions("diff -f ")?, [":0"]);
    assert_eq!(plugin.completions("status --kubeconfig missing ")?, [":4"]);

    plugin.write("script", &plugin.text("completion bash")?)?;
    let shell = r#"source ./script; COMP_WORDS=(kubectl-weir orphans con) COMP_CWORD=2
        "$(complete -p kubectl-weir | sed 's/.*-F \([^ ]*\).*/\1/')" kubectl-weir con orphans; echo "${COMPREPLY[@]}""#;
    let mut bash = std::process::Command::new("bash");
    assert_eq!(weir_e2e::process::output_of(bash.args(["-c", shell]).current_dir(&plugin.dir))?, "confirm\n");
    Ok(())
}
