//! The Java example, which Maven builds from the `.proto` alone.

use std::process::Command;

use anyhow::Result;
use weir_e2e::{
    function::{serve, socket_in},
    java::{java, offline_maven},
    process::output_of,
    repository,
};

use super::assert_expected_output;

#[test]
fn the_ported_processor_gives_its_expected_output_also_after_a_kill() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let sources = ["examples/java-processor/pom.xml", "examples/java-processor/src", "sdk/proto"];
    output_of(
        Command::new("cp").current_dir(repository()).args(["-r", "--parents"]).args(sources).arg(dir.path()),
    )?;
    let project = dir.path().join("examples/java-processor");
    let build = offline_maven()?.current_dir(&project).arg("compile").output()?;
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stdout));

    let (address, mut totals) = (socket_in(dir.path()), java());
    totals.current_dir(&project).args(["-cp", "target/classes:target/dependency/*", "Main"]);
    for _ in 0..2 {
        let mut function = serve(&mut totals, &address)?;
        assert_expected_output("java-processor", &format!("totals={address}"))?;
        function.kill()?;
    }
    Ok(())
}
