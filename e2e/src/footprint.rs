//! What a process holds, for the tests that look for leaks.

use std::fs;

use anyhow::{Result, ensure};

use crate::{eventually, process::Process};

#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    resident_mib: f64,
    threads: usize,
    open_files: usize,
}

impl Footprint {
    pub fn of(process: &Process) -> Result<Self> {
        let count = |what: &str| fs::read_dir(format!("/proc/{}/{what}", process.pid())).map(Iterator::count);
        Ok(Self { resident_mib: process.resident_mib()?, threads: count("task")?, open_files: count("fd")? })
    }

    /// The margins are for pools that come and go. Repeat the work often enough for a leak to exceed them.
    pub fn await_same(self, process: &Process) -> Result<()> {
        eventually("the process to hold no more than it did", || {
            let now = Self::of(process)?;
            ensure!(
                now.resident_mib <= self.resident_mib * 1.25
                    && now.threads <= self.threads + 4
                    && now.open_files <= self.open_files + 16,
                "it went from {self:?} to {now:?}"
            );
            println!("from {self:?} to {now:?}");
            Ok(())
        })
    }
}
