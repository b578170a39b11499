//! `ManagedTopic` and the reaper, through an operator process on real Kafka and Kubernetes.

mod brakes;
mod brokers_jvm;
mod custody;
mod deletion;
mod durability_jvm;
mod odd_brokers;
mod orphans;
mod outages;
mod ownership;
mod recovery;
mod scene;
mod settings;
