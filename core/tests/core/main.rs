//! The machines, driven by hand and by their models.

mod controller;
mod discovery;
mod endpoints;
mod factory;
mod fanout;
mod informer;
mod internal;
mod lease;
mod properties;
mod queue;
mod registrar;
mod shards;
mod storage_watch;
mod support;
mod syncer;
mod values;
mod watch_set;
