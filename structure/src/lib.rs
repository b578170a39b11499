//! Tests of the workspace's shape. They read its sources and manifests, and build none of it.
//!
//! `WEIR_WORKSPACE` names a checkout to test in place of this one.
#![cfg(test)]

mod circles;
mod dependencies;
mod modules;
mod purity;
mod resolve;
mod workspace;
