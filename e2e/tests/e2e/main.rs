//! Every integration test, in one binary so that it is linked once.

mod apps;
mod chaos_jvm;
mod connections;
mod count;
mod crash_recovery;
mod dry_run;
mod edits;
mod functions;
mod harness;
mod install;
mod kind_driver;
mod leaks;
mod manual;
mod monitoring;
mod packaging;
mod pipelines;
mod plugin;
mod queries;
mod samples;
mod security;
mod sidecar;
mod testbed;
mod topics;
