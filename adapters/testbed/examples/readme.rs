//! Runs a build of the README's first example, given by its path, against a real API server.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use keelwatch_testbed::{ControlPlane, User, patiently};
use serde_json::json;

const PODS: &str = "/api/v1/namespaces/readme/pods";

#[tokio::main]
async fn main() {
    let program = std::env::args_os().nth(1).expect("give the path of the program");
    let server = ControlPlane::start(&[]).await;
    let admin = server.admin();
    admin.create_named("/api/v1/namespaces", "readme").await;
    for (name, node) in [("a", "node-1"), ("b", "node-1"), ("c", "node-2")] {
        let spec = json!({ "nodeName": node, "containers": [{ "name": "app", "image": "app" }] });
        admin.create(PODS, json!({ "metadata": { "name": name }, "spec": spec })).await;
    }

    let mut command = Command::new(program);
    command.env_clear().env("KUBECONFIG", server.kubeconfig(&User::admin()));
    let mut child = command.stdout(Stdio::piped()).spawn().expect("it can be run");
    let output = BufReader::new(child.stdout.take().expect("it is piped"));
    let (sender, mut lines) = tokio::sync::mpsc::unbounded_channel();
    std::thread::spawn(move || {
        output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
    });

    let count = patiently("the count", lines.recv()).await;
    admin.delete(&format!("{PODS}/c?gracePeriodSeconds=0")).await;
    let deletion = patiently("the deletion", lines.recv()).await;
    child.kill().and_then(|()| child.wait()).expect("it can be ended");
    let printed = Vec::from_iter(count.into_iter().chain(deletion));
    assert_eq!(printed, ["2 pods on node-1", "readme/c is gone"]);
    println!("{}", printed.join("\n"));
}
