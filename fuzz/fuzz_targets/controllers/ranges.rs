use std::net::IpAddr;

use keelwatch_controllers::endpoints::fuzzing::parse_range;

/// A node's Pod range is read as `std` reads its two halves, and as it is displayed.
pub(crate) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let found = parse_range(&text);
    if let Some((address, length)) = found {
        assert_eq!(parse_range(&format!("{address}/{length}")), found);
    }
    if let Some((address, length)) = text.rsplit_once('/')
        && let Ok(address) = address.parse::<IpAddr>()
        && address == address.to_canonical()
    {
        assert_eq!(found, length.parse().ok().map(|length| (address, length)));
    }
}
