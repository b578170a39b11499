//! The same seeded apps and input, on Weir and on real Kafka Streams.

mod jvm;
