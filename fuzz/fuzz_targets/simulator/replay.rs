use keelwatch_sim::Replay;

pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(replay) = text.parse::<Replay>() else { return };
    let written = replay.to_string();
    assert_eq!(written.parse::<Replay>().unwrap(), replay);
    assert_eq!(numbers(&written), numbers(&text));
}

fn numbers(text: &str) -> Vec<Option<u64>> {
    text.trim().split([':', ',']).map(|it| it.parse().ok()).collect()
}
