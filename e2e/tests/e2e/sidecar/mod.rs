//! `weir-sidecar` as a plain process, on real Kafka.

mod app;
mod bad_input;
mod broker_faults_jvm;
mod clean_up;
mod crashes;
mod disk_faults;
mod halts;
mod handover;
mod identity;
mod network_faults;
mod rebuilds;
mod restores;
mod returns;
mod rewrites;
mod splits;
mod stand_in;
mod standing;
mod status;
mod store_moves;
mod store_reads;
mod store_tls;
mod volume;
