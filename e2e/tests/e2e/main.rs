//! Every integration test, in one binary so that it is linked once.

mod harness;
mod sidecar;
mod testbed;
