//! A network of a test's own, for addresses that an API server takes and loopback is not.

use std::process::{Command, Stdio};
use std::{env, fs};

use crate::processes::{Sandbox, system_program};

const INSIDE: &str = "KEELWATCH_TEST_IN_NAMESPACE";
const SET_UP: &str = r#""$0" link set lo up && "$0" addr add 198.18.0.1/24 dev lo && exec "$@""#;

/// Runs `test` where only loopback exists and all of 198.18.0.0/24 is local.
///
/// It starts this test binary again, for the calling test alone, and passes or fails with it. So
/// call it from the test's own thread, with all that the test does inside `test`.
///
/// ```no_run
/// #[tokio::test]
/// async fn reaches_a_pod() {
///     keelwatch_testbed::in_network_namespace(async {
///         let pod = keelwatch_testbed::Origin::start("pod", "198.18.0.7:8080").await;
///     })
///     .await;
/// }
/// ```
pub async fn in_network_namespace(test: impl Future<Output = ()>) {
    if env::var_os(INSIDE).is_some() {
        return test.await;
    }
    let thread = std::thread::current();
    let name = thread.name().expect("the test's thread has its name");
    let sandbox = Sandbox::new();
    let log = sandbox.folder.join("test.log");
    let output = fs::File::create(&log).unwrap();

    let mut command = Command::new(system_program("unshare", "util-linux"));
    command.args(["-rn", "sh", "-c", SET_UP]).arg(system_program("ip", "iproute2"));
    command.arg(env::current_exe().unwrap()).args(["--exact", name, "--include-ignored"]);
    command.args(["--color=never", "--nocapture"]).env(INSIDE, "1").stdin(Stdio::null());
    let mut child = command.stdout(output.try_clone().unwrap()).stderr(output).spawn().unwrap();
    sandbox.tell_janitor("started", child.id());
    let status = child.wait().unwrap();
    sandbox.tell_janitor("ended", child.id());

    let log = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
    print!("{log}");
    assert!(!log.starts_with("unshare:"), "this system must allow unprivileged user namespaces");
    assert!(status.success(), "{name} failed in its network namespace");
    assert!(
        log.contains("test result: ok. 1 passed;"),
        "no test named {name} ran in the namespace"
    );
}
