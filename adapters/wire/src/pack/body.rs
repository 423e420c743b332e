use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use zstd_safe::DCtx;

thread_local! {
    // A context takes 150 KiB, which is too much to have one per informer.
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// An object's JSON, as it is kept.
pub(crate) enum Body {
    Json(Box<str>),
    /// Compressed, with the JSON of `base` to copy from. The chain is at most two long: a like
    /// body, and then a dictionary.
    Packed {
        bytes: Box<[u8]>,
        json_len: u32,
        base: Option<Arc<Body>>,
    },
    /// Others may be packed against it, and keep it alive.
    Base(Arc<Body>),
    /// Its JSON, which has only the type and metadata, and its message.
    Protobuf(Box<(Box<str>, Box<[u8]>)>),
}

impl Body {
    pub(crate) fn json_len(&self) -> usize {
        match self {
            Self::Packed { json_len, .. } => *json_len as usize,
            Self::Base(body) => body.json_len(),
            Self::Json(_) | Self::Protobuf(_) => self.json().len(),
        }
    }

    pub(crate) fn stored_len(&self) -> usize {
        match self {
            Self::Json(json) => json.len(),
            Self::Packed { bytes, .. } => bytes.len(),
            Self::Base(body) => body.stored_len(),
            Self::Protobuf(parts) => parts.0.len() + parts.1.len(),
        }
    }

    /// The like body that it is, or was packed against.
    pub(super) fn base(&self) -> Option<&Arc<Self>> {
        match self {
            Self::Base(base) => Some(base),
            // Plain JSON is a dictionary.
            Self::Packed { base, .. } => {
                base.as_ref().filter(|base| !matches!(***base, Self::Json(_)))
            }
            Self::Json(_) | Self::Protobuf(_) => None,
        }
    }

    pub(crate) fn protobuf(&self) -> Option<&[u8]> {
        if let Self::Protobuf(parts) = self { Some(&parts.1) } else { None }
    }

    pub(crate) fn json(&self) -> Cow<'_, str> {
        match self {
            Self::Json(json) => Cow::Borrowed(json),
            Self::Protobuf(parts) => Cow::Borrowed(&parts.0),
            Self::Base(body) => body.json(),
            Self::Packed { .. } => {
                String::from_utf8(self.bytes().into()).expect("what was packed was text").into()
            }
        }
    }

    /// Its JSON, without the check that it is text.
    pub(super) fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Json(json) => json.as_bytes().into(),
            Self::Protobuf(parts) => parts.0.as_bytes().into(),
            Self::Base(body) => body.bytes(),
            Self::Packed { bytes, base, .. } => {
                let base = base.as_ref().map(|base| base.bytes()).unwrap_or_default();
                let mut json = Vec::with_capacity(self.json_len());
                DECOMPRESSOR
                    .with_borrow_mut(|context| {
                        context.decompress_using_dict(&mut json, bytes, &base)
                    })
                    .expect("zstd unpacks what it packed");
                json.into()
            }
        }
    }
}
