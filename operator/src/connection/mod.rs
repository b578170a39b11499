//! `KafkaConnection`: keeps a checked client for each cluster, and hands it to the other controllers.
//!
//! Each connection has a task of its own and the registry never waits, so a cluster that does not
//! answer delays nothing on another.

mod default;
mod monitor;

mod status;

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use tokio::{sync::watch, task::JoinSet};
use weir_crds::connection::KafkaConnection;

use self::{monitor::Monitor, status::Gauges};
use crate::{context::Context, scope::Watch};

pub async fn run(context: Arc<Context>) -> anyhow::Result<()> {
    let gauges = Gauges::new(&context.metrics)?;
    let Watch { store, mut changes } = context.scope.watch_cluster::<KafkaConnection>();
    let mut tasks = JoinSet::new();
    if let Some(path) = &context.settings.default_connection {
        tasks.spawn(default::apply(context.clone(), default::read(path)?));
    }
    store.wait_until_ready().await?;
    context.connections.load(store.state());

    // Dropping a sender ends its monitor.
    let mut monitors = HashMap::<String, watch::Sender<Arc<KafkaConnection>>>::new();
    loop {
        let name = tokio::select! {
            Some(changed) = changes.next() => changed?.name_any(),
            Some(ended) = tasks.join_next() => { ended?; continue }
            else => anyhow::bail!("the watch of KafkaConnections ended"),
        };
        let Some(object) = store.get(&ObjectRef::new(&name)) else {
            monitors.remove(&name);
            context.connections.remove(&name);
            gauges.remove(&name);
            continue;
        };
        context.connections.observe(object.clone());
        match monitors.get(&name).filter(|monitor| monitor.borrow().uid() == object.uid()) {
            // A change of status is recorded, but wakes nobody.
            Some(monitor) => {
                monitor.send_if_modified(|known| {
                    std::mem::replace(known, object.clone()).metadata.generation != object.metadata.generation
                });
            }
            None => {
                let (sender, objects) = watch::channel(object.clone());
                tasks.spawn(Monitor::new(context.clone(), gauges.clone(), &object).run(objects));
                monitors.insert(name, sender);
            }
        }
    }
}
