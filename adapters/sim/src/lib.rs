//! An in-process Kubernetes API server with seeded faults.
