//! The adapter against a real HAProxy. All traffic stays on loopback or in a network namespace.

#![cfg(unix)]

mod format;
mod groups;
mod members;
mod ownership;
mod reloads;
mod rig;
mod settings;
mod testbed;
