use std::net::IpAddr;

use keelwatch_core::Printable;
use keelwatch_core::discovery::{KindName, Unresolved};
use keelwatch_core::endpoints::{Zone, parse_address};
use keelwatch_core::registrar::NamespacePattern;
use keelwatch_core::syncer::GroupName;
use keelwatch_fuzz::parts;
use keelwatch_wire::storage::built_ins;

pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert!(!Printable::new(&text).to_string().contains(char::is_control));
    let [word, namespace] = parts(&text, '\n');
    kind_name(word);
    pattern(word, namespace);
    address(word);

    // Both become names of files and words of commands.
    let group = word.parse::<GroupName>().map(|it| it.to_string());
    for name in group.into_iter().chain(word.parse::<Zone>().map(|it| it.to_string())) {
        assert_eq!(name, word);
        assert!(!name.starts_with(['.', '-']) && !name.contains([' ', '/', ':', ';', '#', '\0']));
    }
}

fn kind_name(word: &str) {
    let Ok(name) = word.parse::<KindName>() else { return };
    assert_eq!(name.to_string(), word);
    let catalog = built_ins();
    let resolve = |text: &str| catalog.resolve(&text.parse().unwrap());
    let answer = catalog.resolve(&name);
    assert_eq!(resolve(&word.to_ascii_uppercase()), answer, "case matters");
    match answer {
        Ok(kind) => {
            let it = kind.resource();
            assert_eq!(
                resolve(&format!("{}.{}.{}", it.plural(), it.version(), it.group())),
                Ok(kind)
            );
        }
        Err(Unresolved::Unknown { nearest: Some(nearest), .. }) => {
            assert!(resolve(&nearest).is_ok(), "{nearest} is suggested");
        }
        Err(_) => {}
    }
}

fn pattern(word: &str, namespace: &str) {
    let Ok(pattern) = word.parse::<NamespacePattern>() else { return };
    assert_eq!(pattern.to_string(), word);
    assert_eq!(pattern.matches(namespace), glob(word.as_bytes(), namespace.as_bytes()));
}

fn glob(pattern: &[u8], text: &[u8]) -> bool {
    match pattern {
        [] => text.is_empty(),
        [b'*', rest @ ..] => (0..=text.len()).any(|skipped| glob(rest, &text[skipped..])),
        [first, rest @ ..] => text.first() == Some(first) && glob(rest, &text[1..]),
    }
}

fn address(word: &str) {
    let unpadded = word.split('.').map(|part| match part.trim_start_matches('0') {
        "" if !part.is_empty() => "0",
        digits => digits,
    });
    let unpadded = Vec::from_iter(unpadded).join(".").parse().map(IpAddr::V4);
    let expected = word.parse().or(unpadded).ok();
    assert_eq!(parse_address(word), expected.map(|it| it.to_canonical()));
}
