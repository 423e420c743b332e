/// Gives the rest of `input` to the check that its first byte chooses. Seeds begin with a digit.
pub fn choose(input: &[u8], checks: &[fn(&[u8])]) {
    if let Some((choice, rest)) = input.split_first() {
        checks[usize::from(choice.wrapping_sub(b'0')) % checks.len()](rest);
    }
}

/// The first `N` parts of `text`. The last takes the rest, and missing ones are empty.
pub fn parts<const N: usize>(text: &str, separator: char) -> [&str; N] {
    let mut parts = text.splitn(N, separator);
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}
