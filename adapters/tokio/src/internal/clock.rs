use keelwatch_core::Instant;

/// Tokio's clock, in the instants that machines take.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: tokio::time::Instant,
}

impl Clock {
    /// A clock whose origin is now.
    pub fn start() -> Self {
        Self { origin: tokio::time::Instant::now() }
    }

    /// The current time.
    pub fn now(&self) -> Instant {
        Instant::ORIGIN + self.origin.elapsed()
    }

    /// Waits for a machine's deadline, or for ever if it has none.
    pub async fn sleep_until(&self, deadline: Option<Instant>) {
        match deadline.and_then(|at| self.origin.checked_add(at.since(Instant::ORIGIN))) {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}
