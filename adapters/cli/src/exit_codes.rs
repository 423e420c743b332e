//! The exit codes, as `--help` gives them. Each number means the same for every command.

/// For `watch` and `mirror`.
pub(crate) const FOLLOWING: &str = "\
Exit codes:
  0         synced with --once; ended by Ctrl-C or SIGTERM without it; or the pipe was closed
  1         timed out, or could not do its work
  2         bad arguments
  130, 143  ended by Ctrl-C or SIGTERM before --once was done";

/// For the commands that write to the cluster.
pub(crate) const LEADING: &str = "\
Exit codes:
  0  ended by Ctrl-C or SIGTERM
  1  could not start
  2  bad arguments";

/// For the commands that only print.
pub(crate) const PRINTING: &str = "\
Exit codes:
  0  printed, or the pipe was closed
  1  could not write the output
  2  bad arguments";
