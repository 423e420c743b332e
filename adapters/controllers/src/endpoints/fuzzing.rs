//! Private functions, for the fuzz target `controllers`.

use std::net::IpAddr;

use keelwatch_core::endpoints::{Advert, Ask};

use super::{annotations, views};

pub fn parse_request(text: &str) -> Result<Ask, String> {
    annotations::parse_request(text)
}

pub fn parse_status(text: &str) -> Advert {
    annotations::parse_status(text)
}

pub fn status_text(advert: &Advert) -> String {
    annotations::status_text(advert)
}

pub fn parse_range(text: &str) -> Option<(IpAddr, u8)> {
    views::parse_range(text)
}
