//! What goes around a message to say which kind it is.

use super::{Error, Fields, MEDIA_TYPE};

pub(crate) const MAGIC: &[u8] = b"k8s\0";

pub(crate) struct Envelope<'a> {
    pub(crate) type_meta: TypeMeta<'a>,
    pub(crate) message: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct TypeMeta<'a> {
    pub(crate) api_version: &'a str,
    pub(crate) kind: &'a str,
}

impl<'a> Envelope<'a> {
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        let fields = bytes.strip_prefix(MAGIC).ok_or(Error::Corrupt("it has no envelope"))?;
        let [type_meta, message, encoding, content_type] = Fields(fields).first()?;
        require_plain(encoding)?;
        require_plain(content_type)?;
        Ok(Self { type_meta: TypeMeta::read(type_meta)?, message })
    }
}

impl<'a> TypeMeta<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, Error> {
        let name = |bytes| str::from_utf8(bytes).ok().filter(|name| !name.is_empty());
        match Fields(bytes).first()?.map(name) {
            [Some(api_version), Some(kind)] => Ok(Self { api_version, kind }),
            _ => Err(Error::Corrupt("its envelope names no kind")),
        }
    }
}

/// Checks the encoding or the content type that an envelope gives for its message.
pub(crate) fn require_plain(claim: &[u8]) -> Result<(), Error> {
    let is_plain = claim.is_empty() || claim == MEDIA_TYPE.as_bytes();
    is_plain.then_some(()).ok_or(Error::Corrupt("its envelope holds another encoding"))
}
