//! The simulated cluster and the harness around it.

mod harness;
