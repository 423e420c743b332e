//! Takes the tutorial's last step on a real API server, given a build of its operator and the
//! commands that its reader types.

use std::process::Command;

use keelwatch_testbed::{ControlPlane, User, program};

#[tokio::main]
async fn main() {
    let [_, operator, commands] = &Vec::from_iter(std::env::args())[..] else {
        panic!("give the path of the operator, and the commands");
    };
    let server = ControlPlane::start(&[]).await;
    let script = format!(
        r#"kubectl() {{ "$KUBECTL" "$@"; }}
        "$OPERATOR" crd | kubectl apply -f -
        kubectl wait crd/pages.example.io --for=condition=Established
        "$OPERATOR" &
        trap "kill $!" EXIT
        {commands}"#
    );
    let home = tempfile::tempdir().expect("a folder can be made");
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).env_clear().env("HOME", home.path());
    shell.env("KUBECONFIG", server.kubeconfig(&User::admin()));
    shell.env("KUBECTL", program("kubectl")).env("OPERATOR", operator);
    let output = shell.output().expect("bash can be run");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    println!("{stdout}{stderr}");
    assert!(output.status.success() && stdout.contains("index.html: Hello"));
}
