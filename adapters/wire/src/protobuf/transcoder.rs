//! One whole object at a time.

use std::sync::Arc;

use super::table::{Form, Message, Table};
use super::writer::Writer;
use super::{Error, Fields, Release, TypeMeta};
use crate::Config;

const META: &str = "meta.k8s.io/v1";
/// A buffer that one large object grew past this is not kept for the next.
const IDLE_CAPACITY: usize = 64 << 10;

pub(crate) struct Transcoder {
    table: Arc<Table>,
    limit: usize,
    json: Vec<u8>,
    head: Vec<u8>,
}

pub(crate) struct Transcoded<'a> {
    pub(crate) json: &'a [u8],
    /// The type and the metadata, with the managed fields emptied. It is quick to parse.
    pub(crate) head: &'a [u8],
    /// The first thing that the JSON lacks.
    pub(crate) loss: Option<String>,
    #[cfg_attr(not(feature = "storage"), expect(dead_code))]
    pub(crate) has_whole_metadata: bool,
}

impl Transcoder {
    pub(crate) fn new(config: &Config, release: Release) -> Self {
        let table = match config.protobuf_table {
            None => Table::of(release),
            Some(text) => Table::parse(text, release),
        };
        Self { table, limit: config.max_object_bytes, json: Vec::new(), head: Vec::new() }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(crate) fn knows(&self, type_meta: TypeMeta<'_>) -> bool {
        kind(&self.table, type_meta).is_some()
    }

    /// The object, with `version` in place of its own. Of an unknown kind, only the metadata.
    pub(crate) fn object(
        &mut self,
        type_meta: TypeMeta<'_>,
        message: &[u8],
        version: Option<&str>,
    ) -> Result<Transcoded<'_>, Error> {
        self.transcode(type_meta, message, version, true)
    }

    /// The same, with nothing after the metadata.
    pub(crate) fn metadata(
        &mut self,
        type_meta: TypeMeta<'_>,
        message: &[u8],
        version: Option<&str>,
    ) -> Result<Transcoded<'_>, Error> {
        self.transcode(type_meta, message, version, false)
    }

    /// Whatever a newer server adds to a `Status` is of no use to us, and so no loss.
    pub(crate) fn status(&mut self, message: &[u8]) -> Result<&[u8], Error> {
        self.json.clear();
        let status = self.table.find(META, "Status").expect("the table has Status");
        Writer::new(&self.table, &mut self.json, usize::MAX).message(status, message)?;
        Ok(&self.json)
    }

    fn transcode(
        &mut self,
        type_meta: TypeMeta<'_>,
        message: &[u8],
        version: Option<&str>,
        wants_body: bool,
    ) -> Result<Transcoded<'_>, Error> {
        let Self { table, limit, json, head } = self;
        for buffer in [&mut *json, &mut *head] {
            buffer.clear();
            buffer.shrink_to(IDLE_CAPACITY);
        }
        let mut writer = Writer::new(table, json, *limit);
        writer.json.push(b'{');
        writer.type_members(type_meta.api_version, type_meta.kind);

        let object_meta = table.find(META, "ObjectMeta").expect("the table has ObjectMeta");
        let [metadata] = Fields(message).first()?;
        match writer.metadata(object_meta, metadata, version)? {
            Some(at) => [&writer.json[..at], br#""managedFields":[]}}"#],
            None => [&writer.json[..writer.json.len() - 1], b"}"],
        }
        .into_iter()
        .for_each(|part| head.extend_from_slice(part));
        let has_whole_metadata = writer.loss.is_none();

        match kind(table, type_meta).filter(|_| wants_body) {
            Some(kind) => writer.members(kind, message, 1)?,
            None if wants_body => {
                let TypeMeta { api_version, kind } = type_meta;
                writer.loss = Some(format!("the kind {kind} of {api_version} is unknown"));
            }
            None => {}
        }
        writer.close(b'}');
        writer.require_room()?;
        let loss = writer.loss;
        Ok(Transcoded { json, head, loss, has_whole_metadata })
    }
}

fn kind<'a>(table: &'a Table, type_meta: TypeMeta<'_>) -> Option<&'a Message> {
    let found = table.find(type_meta.api_version, type_meta.kind);
    found.filter(|message| message.form == Form::Kind && type_meta.kind != "Status")
}
