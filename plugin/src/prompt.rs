//! Asks before anything is lost.

use std::io::{self, Write};

use anyhow::{Result, bail};

use crate::output;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Consent {
    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Say what would happen, and change nothing
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
}

impl Consent {
    pub fn is_dry_run(self) -> bool {
        self.dry_run
    }

    /// False after a dry run. A refusal is an error, so that a script does not go on.
    pub fn ask(self, consequences: &str) -> Result<bool> {
        if self.dry_run {
            return output::print(consequences).map(|()| false);
        }
        output::note(consequences);
        if self.yes {
            return Ok(true);
        }
        write!(io::stderr(), "Go ahead? [y/N] ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            writeln!(io::stderr())?;
            bail!("there was no answer, so nothing was changed; pass --yes to go ahead without one");
        }
        if !["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            bail!("nothing was changed");
        }
        Ok(true)
    }
}
