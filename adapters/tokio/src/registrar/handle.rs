use std::fmt;
use std::sync::Arc;

use keelwatch_core::registrar::{self, Config, NamespacePattern, Status};
use keelwatch_core::{Gvk, Stopped};
use keelwatch_wire::Object;
use tokio::task::AbortHandle;

use super::driver::{self, Ports, Shared};
use super::meters::Meters;
use super::{Sink, Watches};
use crate::internal::{Driven, random_seed};

/// Keeps one sink equal to the kinds that its sources want.
///
/// Commands take effect at once and never fail: what goes wrong in carrying them out is retried,
/// logged and shown in the [status](Self::status). Clones are the same registrar, and the work stops
/// when the last is dropped.
#[derive(Clone)]
#[must_use = "a registrar stops when its last handle is dropped"]
pub struct Registrar(Arc<Running>);

struct Running {
    shared: Arc<Shared>,
    task: AbortHandle,
}

/// The settings of a [`Registrar`].
#[must_use]
pub struct Builder {
    ports: Ports,
    name: Arc<str>,
    config: Config,
    seed: u64,
}

impl Builder {
    /// Names it in logs and metrics. Give each registrar of a process its own. The default is
    /// `default`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into().into(), ..self }
    }

    /// Sets its batch size, backoffs and timeouts.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Fixes all jitter, so that runs repeat. By default the seed is random.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// A registrar on the current tokio runtime, which waits to be [started](Registrar::start).
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn build(self) -> Registrar {
        let machine = Driven::new(registrar::Registrar::new(self.config, self.seed));
        if let Some(interval) = self.ports.sink.check_interval() {
            machine.update(|machine, now| machine.check_sink_every(now, interval));
        }
        let (stopping, stopped) = Default::default();
        let shared = Arc::new(Shared { machine, stopping, stopped });
        let task = tokio::spawn(driver::run(shared.clone(), self.ports, Meters::new(self.name)));
        Registrar(Arc::new(Running { shared, task: task.abort_handle() }))
    }
}

impl Registrar {
    /// Begins a registrar that takes objects from `watches` to `sink`.
    pub fn builder(watches: impl Watches, sink: impl Sink) -> Builder {
        Builder {
            ports: Ports { watches: Arc::new(watches), sink: Arc::new(sink) },
            name: "default".into(),
            config: Config::default(),
            seed: random_seed(),
        }
    }

    /// Begins the work. Calling it again does nothing.
    ///
    /// First set or [await](Self::await_source) every source of start-up. Readiness waits for their
    /// kinds, and what the sink has of any other kind is removed.
    pub fn start(&self) {
        self.0.shared.machine.update(|machine, now| machine.start(now));
    }

    /// Adds a source, or replaces what it asks for. One that asks for nothing is removed.
    pub fn set_source(&self, name: &str, kinds: impl IntoIterator<Item = Gvk>) {
        let kinds = Vec::from_iter(kinds);
        self.0.shared.machine.update(|machine, now| machine.set_source(now, name, kinds));
    }

    /// Removes a source. The kinds that no other wants leave the sink.
    pub fn remove_source(&self, name: &str) {
        self.set_source(name, []);
    }

    /// Notes that what a source asks for is not known yet. Until it is set or removed, start-up
    /// waits for it, and the sink keeps the kinds of an earlier run that no source has asked for.
    pub fn await_source(&self, name: &str, why: impl fmt::Display) {
        let why = why.to_string();
        self.0.shared.machine.update(|machine, now| machine.await_source(now, name, why));
    }

    /// Reports that a source cannot be understood. It keeps its last meaning. If it has had none,
    /// the sink keeps the kinds of an earlier run that no source has asked for.
    pub fn reject_source(&self, name: &str, why: impl fmt::Display) {
        let why = why.to_string();
        self.0.shared.machine.update(|machine, now| machine.reject_source(now, name, why));
    }

    /// Replaces the namespaces that are kept out of the sink. A Namespace is matched by its name,
    /// and no other cluster-scoped object is ever excluded.
    pub fn set_exclusions(&self, patterns: impl IntoIterator<Item = NamespacePattern>) {
        let patterns = Vec::from_iter(patterns);
        self.0.shared.machine.update(|machine, now| machine.set_exclusions(now, patterns));
    }

    /// A report on every source and kind.
    pub fn status(&self) -> Status {
        self.0.shared.machine.read(|machine, _| machine.status())
    }

    /// Waits until all that was wanted at start-up has reached the sink or been waived.
    ///
    /// Waived are kinds that are not served or no longer wanted, and objects that are deleted,
    /// excluded, or rejected by the sink three times. The [status](Self::status) names them.
    ///
    /// It waits for ever for a kind whose list is forbidden or failing, for an awaited source, and for a sink
    /// that fails as a whole. A malformed source is waived. Once it is ready it stays so, and later sources and
    /// objects do not count.
    pub async fn ready(&self) -> Result<(), Stopped> {
        self.wait_until(|machine| machine.watch_set().is_ready()).await
    }

    /// Waits until it is [ready](Self::ready), no purge is pending, and the sink has taken the
    /// objects that it had rejected or lost. A process that makes one copy can exit then.
    pub async fn caught_up(&self) -> Result<(), Stopped> {
        self.wait_until(registrar::Registrar::is_caught_up).await
    }

    /// Lets the calls under way finish, then stops the watches. The sink keeps what it has.
    pub async fn shutdown(&self) {
        _ = self.0.shared.stopping.set(());
        self.0.shared.machine.update(|_, _| ());
        self.0.shared.stopped.wait().await;
    }

    async fn wait_until(
        &self,
        holds: fn(&registrar::Registrar<Object>) -> bool,
    ) -> Result<(), Stopped> {
        let shared = &self.0.shared;
        tokio::select! {
            biased;
            () = shared.machine.wait_until(|machine, _| holds(machine)) => Ok(()),
            () = shared.stopped.wait() => Err(Stopped::default()),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl fmt::Debug for Registrar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registrar").finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("name", &self.name).finish_non_exhaustive()
    }
}
