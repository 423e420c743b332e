//! The configuration file of one group.

use std::collections::{BTreeMap, BTreeSet};

use keelwatch_tokio::endpoints::{Group, GroupName, Zone};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use crate::member::Member;
use crate::options::{ServerOptions, has_check};

const FORMAT_PREFIX: &str = "# keelwatch format ";
const FORMAT: &str = "1";
const OWNER_PREFIX: &str = "# owner ";
const STATE_FILE_PREFIX: &str = "    server-state-file-name ";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A group's cluster, Service and port, as one line of plain characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner(pub(crate) String);

impl Owner {
    pub(crate) fn of(group: &Group) -> Self {
        let (service, port) = (group.service(), group.port());
        let [cluster, namespace, service] =
            [group.cluster(), service.namespace().unwrap_or_default(), service.name()]
                .map(|text| utf8_percent_encode(text, ESCAPED));
        Self(format!("cluster={cluster} namespace={namespace} service={service} port={port}"))
    }

    /// The value of the [`mark_variable`]. A worker cannot show comments, so this tells whose
    /// fragment it loaded, even after the file is gone.
    pub(crate) fn mark(&self) -> String {
        Sha256::digest(&self.0)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Variables have no dashes, and groups have no underscores.
pub(crate) fn mark_variable(name: &GroupName) -> String {
    format!("proc.keelwatch.{}", name.as_str().replace('-', "_"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fragment {
    pub(crate) name: GroupName,
    pub(crate) owner: Owner,
    pub(crate) zones: BTreeSet<Zone>,
    pub(crate) servers: BTreeMap<Member, Declaration>,
}

/// How a fragment declares a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Declaration {
    /// Those that HAProxy accepted when the server was added, whatever the settings are now.
    pub(crate) options: String,
    pub(crate) is_draining: bool,
}

/// Why a file is not a fragment that may be rewritten.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unusable {
    NotAFragment,
    OtherFormat(String),
    /// It has this line, counted from 1, from someone else. Its owner may still be known.
    Edited(usize, Option<Owner>),
}

impl Fragment {
    pub(crate) fn new(group: &Group) -> Self {
        let (zones, servers) = Default::default();
        Self { name: group.name().clone(), owner: Owner::of(group), zones, servers }
    }

    pub(crate) fn parse(name: &GroupName, text: &str) -> Result<Self, Unusable> {
        let mut lines = text.lines();
        let mut field = |prefix| lines.next().and_then(|line| line.strip_prefix(prefix));
        match field(FORMAT_PREFIX).ok_or(Unusable::NotAFragment)? {
            FORMAT => {}
            other => return Err(Unusable::OtherFormat(other.into())),
        }
        let owner = Owner(field(OWNER_PREFIX).ok_or(Unusable::Edited(2, None))?.into());
        let (zones, servers) = Default::default();
        let mut fragment = Self { name: name.clone(), owner, zones, servers };
        let preamble = fragment.preamble();
        for (number, line) in (3..).zip(lines).filter(|(_, line)| !line.trim().is_empty()) {
            if let Some(zone) = line.strip_prefix("# zone ").and_then(|it| it.parse().ok()) {
                fragment.zones.insert(zone);
            } else if let Some((member, declaration)) = parse_server(line) {
                fragment.servers.insert(member, declaration);
            } else if !line.starts_with(STATE_FILE_PREFIX) && !preamble.lines().any(|it| it == line)
            {
                return Err(Unusable::Edited(number, Some(fragment.owner)));
            }
        }
        Ok(fragment)
    }

    pub(crate) fn render(&self, state_file: &str) -> String {
        let mut text = format!("{FORMAT_PREFIX}{FORMAT}\n{OWNER_PREFIX}{}\n", self.owner.0);
        text.extend(self.zones.iter().map(|zone| format!("# zone {zone}\n")));
        text += &format!("{}{STATE_FILE_PREFIX}'{state_file}'\n", self.preamble());
        for (member, Declaration { options, is_draining }) in &self.servers {
            text += format!("    server {member} {} {options}", member.target()).trim_end();
            // Otherwise `default-server check` would apply, which is an error without a port.
            text += if has_check(options) { "" } else { " no-check" };
            // A new worker has no connections to drain, and this needs no state file.
            text += if *is_draining { " disabled\n" } else { "\n" };
        }
        text
    }

    fn preamble(&self) -> String {
        let (name, variable, mark) = (&self.name, mark_variable(&self.name), self.owner.mark());
        format!(
            "global\n    set-var {variable} str({mark})\n\
             backend {name}\n    load-server-state-from-file local\n"
        )
    }
}

fn parse_server(line: &str) -> Option<(Member, Declaration)> {
    let mut words = line.strip_prefix("    server ")?.split(' ');
    let member = Member::named(words.next()?)?;
    words.next().filter(|&target| target == member.target())?;
    let mut words = Vec::from_iter(words);
    let is_draining = words.pop_if(|word| *word == "disabled").is_some();
    words.pop_if(|word| *word == "no-check");
    // After a comment, say, the `disabled` of a drain would have no effect.
    let options = Some(words.join(" ")).filter(|it| ServerOptions::new(it).is_ok())?;
    Some((member, Declaration { options, is_draining }))
}

/// A state file that starts `members` as down. Any other server starts as up, and goes down at its
/// first failed check.
///
/// The lines end before the optional fields, which would override TLS and check settings.
pub(crate) fn render_state<'a>(
    name: &GroupName,
    members: impl IntoIterator<Item = &'a Member>,
) -> String {
    let mut text = String::from("1\n");
    text.extend(members.into_iter().map(|member| {
        let (address, port) = (member.endpoint().address(), member.endpoint().port().unwrap_or(0));
        format!("0 {name} 0 {member} {address} 0 0 1 1 0 1 0 0 6 0 0 0 - {port} -\n")
    }));
    text
}
