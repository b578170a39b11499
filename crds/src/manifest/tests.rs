use rstest::rstest;

use super::*;
use crate::pipeline::Step;

const APP: &str = "\
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: clicks}
spec:
  suspend: false
  pipelines:
    - name: count
      from: {topic: clicks}
      steps:
        - filter: true
        - map: {value: 1.0}
        - count: {store: clicks}
      to: {topic: click-counts, create: {}}
";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

fn refusal(text: &str) -> String {
    read_stream_app(text.as_bytes()).unwrap_err().to_string()
}

#[rstest]
#[case::crlf(APP.replace('\n', "\r\n").into())]
#[case::bom(format!("\u{feff}{APP}").into())]
#[case::utf16_le(utf16(APP, u16::to_le_bytes))]
#[case::utf16_be(utf16(APP, u16::to_be_bytes))]
#[case::blank_lines(APP.replace('\n', "  \n\n").into())]
#[case::other_documents(format!("---\n# note\n---\nkind: ManagedTopic\nspec: {{a: 1}}\n---\n{APP}---\n").into())]
#[case::no_api_version(APP.replace("apiVersion: weir.dev/v1alpha1\n", "").into())]
#[case::yaml_1_1_boolean(APP.replace("suspend: false", "suspend: no").into())]
#[case::empty_field(APP.replace("suspend: false", "pod:").into())]
#[case::exported_status(format!("{APP}status: {{fromANewerVersion: 1}}\n").into())]
#[case::list(format!("kind: List\nitems:\n- {}", APP.replace('\n', "\n  ")).into())]
fn a_manifest_reads_the_same_however_it_was_saved(#[case] saved: Vec<u8>) {
    assert_eq!(read_stream_app(&saved).unwrap(), read_stream_app(APP.as_bytes()).unwrap());
}

#[test]
fn unquoted_numbers_and_booleans_are_expressions() {
    let app = read_stream_app(APP.as_bytes()).unwrap();
    let [Step::Filter(filter), Step::Map(map), _] = &app.spec.pipelines[0].steps[..] else {
        panic!("{app:?}")
    };
    assert_eq!((filter.as_str(), map.value.as_ref().unwrap().as_str()), ("true", "1.0"));
}

#[rstest]
#[case("{store: clicks}", "{stor: clicks}", "spec.pipelines[0].steps[2].count.stor: unknown field; expected")]
#[case("- count:", "- cuont:", "spec.pipelines[0].steps[2].cuont: unknown field")]
#[case("spec:", "replicas: 2\nspec:", "replicas: unknown field")]
#[case("suspend: false", "credentials: [{plian: {}}]", "spec.credentials[0].plian: unknown field")]
#[case("{store: clicks}", "{}", "spec.pipelines[0].steps[2].count: missing field `store`")]
#[case(
    "{topic: clicks}",
    "{topic: 2024}",
    "spec.pipelines[0].from.topic: invalid type: integer `2024`, expected a string; put it in quotes"
)]
#[case("{topic: clicks}", "{topic: a/b}", "spec.pipelines[0].from.topic: \"a/b\" does not match")]
#[case(
    "{topic: clicks}",
    "{topic: a, valueFormat: JSON}",
    "spec.pipelines[0].from.valueFormat: unknown variant `JSON`"
)]
#[case(
    "create: {}",
    "create: {partitions: 0}",
    "spec.pipelines[0].to.create.partitions: expected at least 1"
)]
#[case("create: {}", "create: ", "write `create: {}`")]
#[case("value: 1.0", "value: null", "spec.pipelines[0].steps[1].map.value: it has no value")]
#[case("value: 1.0", "value: {\"a\": key}", "in quotes")]
#[case("- map:", "  map:", "spec.pipelines[0].steps[0]: each entry holds exactly one step")]
#[case("filter: true", "filter: !has(value.x) && true", "put all of it in single quotes")]
#[case("filter: true", "filter: key == 1 ? true : false", "line 10")]
#[case("suspend: false", "suspend: false\n  suspend: true", "duplicate")]
#[case("suspend: false", "applicationId: ../up", "spec.applicationId: \"../up\" does not match")]
#[case("{name: clicks}", "{name: ../up}", "metadata.name: start with a letter")]
#[case("{name: clicks}", "{}", "metadata.name: the app needs a name")]
#[case("kind: ", "kind:\u{a0}", "no-break spaces")]
#[case("v1alpha1", "v2", "apiVersion: expected weir.dev/v1alpha1")]
#[case("kind: StreamApp", "kind: Deployment", "the file has the kinds [\"Deployment\"]")]
fn a_mistake_is_refused_with_its_place_and_cause(
    #[case] right: &str,
    #[case] wrong: &str,
    #[case] message: &str,
) {
    let refusal = refusal(&APP.replace(right, wrong));
    assert!(refusal.contains(message), "{refusal}");
}

#[test]
fn two_apps_in_one_file_are_named() {
    let two = format!("{APP}---\n{}", APP.replace("name: clicks", "name: views"));
    assert!(refusal(&two).contains("(clicks, views)"));
}

#[test]
fn another_encoding_is_refused_with_the_line() {
    let error = read_stream_app(b"kind: StreamApp\n# caf\xe9\n").unwrap_err();
    assert_eq!(error.to_string(), "the file is not UTF-8 text at line 2; save it as UTF-8");
}

#[rstest]
#[case("")]
#[case("just text")]
#[case("- 1\n- 2")]
#[case("kind: StreamApp\nmetadata: 3")]
#[case("kind: StreamApp\nmetadata: {name: a}")]
#[case(&"[".repeat(100_000))]
fn a_file_that_is_no_manifest_is_refused(#[case] text: &str) {
    assert!(!refusal(text).is_empty());
}
