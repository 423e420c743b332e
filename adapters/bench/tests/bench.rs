//! The whole benchmark at a hundredth of its size. Only its checks count here, not its figures.

#![cfg(target_os = "linux")]

use std::process::Command;

#[test]
fn every_contender_ends_with_the_servers_contents() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_bench"));
    command.args(["--shrink=100", "--rounds=1", "--chart=chart.svg"]).current_dir(&folder);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let table = String::from_utf8(output.stdout).unwrap();
    assert!(table.contains("objects notified | 2 | 200 | 0.010 |"), "{table}");
    let chart = std::fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(chart.contains(">First sync of 200 Pods: peak RSS<"), "{chart}");
}
