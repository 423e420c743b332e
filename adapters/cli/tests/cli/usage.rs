//! What all commands share: help, exit codes, values of flags and completions.

use super::*;

async fn keelwatch(arguments: &str) -> Finished {
    finish(isolated(KEELWATCH, arguments)).await
}

/// Each with its help.
async fn commands() -> Vec<(String, String)> {
    let overview = keelwatch("--help").await.stdout;
    let rows =
        overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|it| !it.is_empty());
    let names = rows.filter_map(|row| row[2..].split(' ').next());
    let mut commands = Vec::new();
    for name in names.filter(|name| !["", "help"].contains(name)) {
        commands.push((name.to_owned(), keelwatch(&format!("{name} --help")).await.stdout));
    }
    assert!(commands.len() >= 6, "{overview}");
    commands
}

fn flags_in(help: &str) -> impl Iterator<Item = &str> {
    let rows = help.lines().filter(|row| row.starts_with("  -") || row.starts_with("      --"));
    rows.filter_map(|row| row.split(' ').find(|word| word.starts_with("--")))
}

#[tokio::test]
async fn every_command_has_examples_and_exit_codes_and_each_flag_is_in_the_manual() {
    let shared = manual("reference/cli");
    for (name, help) in commands().await {
        assert!(help.contains("\nExamples:\n") && help.contains("\nExit codes:\n"), "{help}");
        assert!(shared.contains(&format!("`{name}")), "{name} is not in the manual");
        let own = Some(format!("guides/{name}")).filter(|page| shared.contains(page));
        let pages = own.map(|page| manual(&page)).unwrap_or_default() + &shared;
        for flag in flags_in(&help) {
            let is_named = [' ', '`'].iter().any(|end| pages.contains(&format!("`{flag}{end}")));
            assert!(is_named, "{name} {flag} is not in the manual");
        }
    }
}

#[tokio::test]
async fn bad_arguments_exit_with_2_and_say_what_is_wanted() {
    let endpoints = "endpoints --haproxy-socket s --haproxy-dir d --haproxy-config c";
    for (arguments, message) in [
        ("", "Usage:"),
        ("wacth pods", "'watch'"),
        ("demo --seeds 0", "--seeds"),
        ("demo --seed many", "--seed"),
        ("completions dos", "bash"),
        ("crds watch", "mirror"),
        ("mirror --timeout 1M", "ms, s, m or h"),
        ("mirror --listen 8080", "a host and a port"),
        ("watch pods --listen http://127.0.0.1:8080", "a host and a port"),
        ("fleet-hub --listen 127.0.0.1:80800", "a host and a port"),
        ("fleet-hub --concurrency 0", "1..=1000"),
        #[cfg(unix)]
        (&format!("{endpoints} --repair-interval 0"), "the least is 100ms"),
        #[cfg(unix)]
        (&format!("{endpoints} --haproxy-reload-interval 1m"), "the most is 30s"),
    ] {
        let run = keelwatch(arguments).await;
        assert!(run.code == Some(2) && run.stderr.contains(message), "{arguments}: {run:?}");
        assert_eq!(run.stdout, "");
    }
}

#[tokio::test]
async fn durations_are_spelled_as_in_kubernetes() {
    for duration in ["0", "500ms", "1.5s", "1m30s", "2h"] {
        let run = keelwatch(&format!("watch pods --timeout {duration}")).await;
        assert!(run.code == Some(1) && run.stderr.contains("no kubeconfig"), "{run:?}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    for arguments in ["demo", "demo --seeds 2", "crds", "completions bash"] {
        let (mut command, (reader, closed)) =
            (isolated(KEELWATCH, arguments), std::io::pipe().unwrap());
        drop(reader);
        let run = command.stdout(closed).spawn().unwrap().wait_with_output().await.unwrap();
        assert!(run.status.success() && run.stderr.is_empty(), "{arguments}: {run:?}");

        if cfg!(target_os = "linux") {
            let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
            let run = command.stdout(full).spawn().unwrap().wait_with_output().await.unwrap();
            assert_eq!(run.status.code(), Some(1), "{arguments}");
            assert!(run.stderr.starts_with(b"error: cannot write the output"), "{run:?}");
        }
    }
}

#[tokio::test]
async fn each_shell_gets_a_script() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let run = keelwatch(&format!("completions {shell}")).await;
        assert!(run.code == Some(0) && run.stdout.contains("lease-namespace"), "{shell}: {run:?}");
    }
}

#[tokio::test]
async fn bash_completes_commands_flags_and_values() {
    let script = r#"
        eval "$("$0" completions bash)"
        COMP_WORDS=(keelwatch "$@") COMP_CWORD=$#
        _keelwatch keelwatch "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"
        echo "${COMPREPLY[*]}""#;
    for (typed, completed) in [
        ("fl", "fleet-hub"),
        ("fleet-hub --con", "--concurrency --context"),
        ("watch -o j", "json"),
        ("demo --se", "--seed --seeds"),
    ] {
        let mut bash = isolated("bash", "-c");
        bash.args([script, KEELWATCH]).args(typed.split(' '));
        let run = finish(bash).await;
        assert_eq!(run.stdout.trim(), completed, "{run:?}");
    }
}
