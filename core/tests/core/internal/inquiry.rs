use std::time::Duration;

use keelwatch_core::internal::inquiry::is_outdated;

#[test]
fn an_answer_holds_for_ten_seconds_and_a_silence_for_a_minute() {
    let lifetime = |is_answered| {
        (0..100).find(|&seconds| is_outdated(Duration::from_secs(seconds), is_answered))
    };
    assert_eq!([true, false].map(lifetime), [Some(10), Some(60)]);
}
