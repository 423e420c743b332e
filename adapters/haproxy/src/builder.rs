//! Where HAProxy is, and how its servers are set up.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::Haproxy;
use crate::folder::Folder;
use crate::master::too_old;
use crate::options::ServerOptions;
use crate::pace::Pace;

/// A call that waits for a reload must end within its deadline of a minute.
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);

/// What every call needs to know.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) master_socket: PathBuf,
    pub(crate) admin_socket: Option<PathBuf>,
    pub(crate) folder: Folder,
    pub(crate) configs: Vec<PathBuf>,
    pub(crate) program: PathBuf,
    pub(crate) options: ServerOptions,
    pub(crate) pace: Pace,
}

/// Sets up a [`Haproxy`].
///
/// ```
/// use keelwatch_haproxy::{BuildError, Haproxy};
///
/// let folder = tempfile::tempdir()?;
/// let builder = Haproxy::builder("/run/haproxy-master.sock", folder.path());
/// assert!(builder.clone().server_options("check inter 5s rise 1").build().is_ok());
/// assert!(matches!(builder.server_options("check; help").build(), Err(BuildError::Options { .. })));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HaproxyBuilder {
    master_socket: PathBuf,
    admin_socket: Option<PathBuf>,
    folder: PathBuf,
    configs: Vec<PathBuf>,
    program: PathBuf,
    options: String,
    interval: Duration,
}

impl HaproxyBuilder {
    pub(crate) fn new(master_socket: PathBuf, folder: PathBuf) -> Self {
        let (program, options) = ("haproxy".into(), "check inter 2s".into());
        let interval = Duration::from_secs(10);
        Self {
            master_socket,
            admin_socket: None,
            folder,
            configs: Vec::new(),
            program,
            options,
            interval,
        }
    }

    /// The path of HAProxy's `stats socket … level admin`. By default, HAProxy is asked for it.
    pub fn admin_socket(self, path: impl Into<PathBuf>) -> Self {
        Self { admin_socket: Some(path.into()), ..self }
    }

    /// Adds one of HAProxy's other `-f` arguments, in their order. A change of groups is validated
    /// together with them. Without any, the folder is taken for the whole configuration.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.configs.push(path.into());
        self
    }

    /// The program that validates a configuration. The default is `haproxy`, from `PATH`.
    pub fn program(self, path: impl Into<PathBuf>) -> Self {
        Self { program: path.into(), ..self }
    }

    /// What follows the address of each new server. The default is `check inter 2s`.
    ///
    /// They must be options that `add server` takes. Without `check`, nothing is checked. With a
    /// `port`, nodes are checked there, whatever [`set_check`](crate::GroupBackend::set_check) says.
    ///
    /// There may be up to 56 plain words in 1,000 bytes. `id`, `track`, `disabled`, `enabled`, `agent-check` and
    /// `no-check` are refused. A change applies to new members only, and to a group's nodes at its next `set_check`.
    pub fn server_options(self, options: impl Into<String>) -> Self {
        Self { options: options.into(), ..self }
    }

    /// The least time between two of its reloads, up to 30 s. The default is 10 s.
    ///
    /// A reload restarts every health check, so leave time for one to pass or fail often enough.
    /// A change of how nodes are checked may add one reload in each interval.
    pub fn reload_interval(self, interval: Duration) -> Self {
        Self { interval: interval.min(LONGEST_INTERVAL), ..self }
    }

    /// Checks the settings. It writes nothing. HAProxy need not be running, but if it is, it is asked
    /// for its version.
    pub fn build(self) -> Result<Haproxy, BuildError> {
        let Self { master_socket, admin_socket, folder, configs, program, options, interval } =
            self;
        let options = ServerOptions::new(&options)
            .map_err(|reason| BuildError::Options { options, reason })?;
        let folder =
            Folder::open(&folder).map_err(|cause| BuildError::Folder { path: folder, cause })?;
        if let Some(version) = too_old(&master_socket) {
            return Err(BuildError::Version { version });
        }
        Ok(Haproxy::new(Settings {
            master_socket,
            admin_socket,
            folder,
            configs,
            program,
            options,
            pace: Pace::new(interval),
        }))
    }
}

/// A setting of a [`HaproxyBuilder`] cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The folder is missing, is not a folder, or has a path that a configuration cannot name.
    #[error("cannot keep HAProxy's groups in {}: {cause}; name a folder that HAProxy loads with -f", path.display())]
    #[non_exhaustive]
    Folder {
        /// The folder, as it was given.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// The server options are unsafe in a command, or would defeat the adapter.
    #[error("cannot use the server options {options:?}: {reason}")]
    #[non_exhaustive]
    Options {
        /// The options, as they were given.
        options: String,
        /// What is wrong with them.
        reason: String,
    },
    /// The running HAProxy is too old.
    #[error("HAProxy {version} is not supported; upgrade it to 2.6 or later")]
    #[non_exhaustive]
    Version {
        /// As HAProxy gives it.
        version: String,
    },
}
