//! `keelwatch demo`.

use super::*;

async fn demo(arguments: &str) -> String {
    let run = finish(isolated(KEELWATCH, &format!("demo {arguments}"))).await;
    assert!(run.code == Some(0) && run.stderr.is_empty(), "{run:?}");
    run.stdout
}

#[tokio::test]
async fn it_tells_the_whole_story_in_order() {
    let screen = demo("").await;
    let mut rest = &*screen;
    for words in [
        "wants ConfigMap and Secret",
        "it dangles",
        "is purged of 2 Secrets, and holds 2 ConfigMaps",
        "the watch of Secret stops",
        "from port 80 to 10.0.0.1:8080 and 10.0.0.2:8080",
        "retires the syncer for port 80",
        "starts a syncer for port 443",
        "from port 443 to 10.0.0.1:8443 and 10.0.0.2:8443",
        "distributed the slice to north and west",
        "withdrawn the slice from north and west",
        "the export is gone",
        "Every check passed",
        "A buggy operator",
        "there are 2 of Secret default/shop-* of App shop, but 1 in a run without faults",
    ] {
        rest = rest.split_once(words).unwrap_or_else(|| panic!("{words}:\n{screen}")).1;
    }
}

#[tokio::test]
async fn each_seed_has_its_own_screen_and_repeats_it() {
    let mut stories = std::collections::BTreeSet::new();
    for seed in (0..6).chain([u64::MAX]) {
        let screen = demo(&format!("--seed {seed}")).await;
        assert_eq!(screen, demo(&format!("--seed {seed}")).await);
        let (screen, _report) = screen.split_once("A buggy operator").unwrap();
        assert!(screen.lines().count() <= 46, "{screen}");
        assert!(screen.lines().all(|line| line.len() <= 100), "{screen}");
        assert!(stories.insert(screen.split_once('\n').unwrap().1.to_owned()), "{screen}");
    }
}

#[tokio::test]
async fn a_controller_that_is_throttled_for_six_minutes_is_not_blamed() {
    let screen = demo("--seed 8395").await;
    assert!(screen.contains("369.0s  balancer    has the group web, from port 80"), "{screen}");
}

#[tokio::test]
async fn verbose_adds_a_timeline_that_repeats_too() {
    let screen = demo("-v").await;
    assert!(screen.contains("FAULT") && screen.contains("GET /api/v1/secrets"), "{screen}");
    assert_eq!(screen, demo("-v").await);
}

#[tokio::test]
async fn many_seeds_give_the_sum_of_each_and_no_bar_in_a_pipe() {
    let faults = |screen: String| -> u64 {
        let (_, rest) = screen.split_once("passed, through ").unwrap();
        rest.split_once(" faults").unwrap().0.replace(',', "").parse().unwrap()
    };
    let mut sum = 0;
    for seed in 20..23 {
        sum += faults(demo(&format!("--seed {seed}")).await);
    }
    assert_eq!(faults(demo("--seed 20 --seeds 3").await), sum);
    assert!(demo("--seeds 25").await.starts_with("Ran 25 seeds, from seed 1 on.\n"));
}

#[tokio::test]
async fn colour_needs_a_terminal_or_force_and_yields_to_no_color() {
    let force = ("CLICOLOR_FORCE", "1");
    for (variables, coloured) in
        [(&[][..], false), (&[force], true), (&[force, ("NO_COLOR", "1")], false)]
    {
        let mut command = isolated(KEELWATCH, "demo");
        command.env("TERM", "xterm").envs(variables.iter().copied());
        assert_eq!(finish(command).await.stdout.contains('\x1b'), coloured, "{variables:?}");
    }
}
