//! Lists and numbers in plain English.

use std::collections::BTreeMap;

/// `a`, `a and b`, `a, b and c`, or `nothing`.
pub(super) fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match &items[..] {
        [] => "nothing".into(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

/// `1 crash`, or `1,200 crashes`.
pub(super) fn count(number: u64, noun: &str) -> String {
    let digits = indicatif::HumanCount(number);
    match noun.strip_suffix('y') {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{digits} {stem}ies"),
        None if noun.ends_with('h') => format!("{digits} {noun}es"),
        None => format!("{digits} {noun}s"),
    }
}

/// How often each noun occurs, the commonest first.
pub(super) fn tally<'a>(nouns: impl IntoIterator<Item = &'a str>) -> Vec<(u64, &'a str)> {
    let mut numbers = BTreeMap::new();
    nouns.into_iter().for_each(|noun| *numbers.entry(noun).or_default() += 1);
    let mut tally = Vec::from_iter(numbers.into_iter().map(|(noun, number)| (number, noun)));
    tally.sort_by_key(|&(number, _)| std::cmp::Reverse(number));
    tally
}
