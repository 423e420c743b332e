//! The least that any client must do for a list: read it.

use http_body_util::BodyExt;
use keelwatch_bench::{Contender, Figure, PROTOBUF, protobuf};
use kube::Client;
use kube::client::Body;

use crate::Meter;

/// The server puts a list's metadata before its items.
const HEAD_BYTES: usize = 1024;

pub(crate) async fn run(client: Client, contender: Contender, meter: &mut Meter) {
    let is_json = contender == Contender::Floor;
    let (mut token, mut bytes) = (Some(String::new()), 0);
    while let Some(page) = token {
        let request = http::Request::get(format!("/api/v1/pods?limit=500&continue={page}"));
        let request = request.header("accept", if is_json { "application/json" } else { PROTOBUF });
        let mut body = client.send(request.body(Body::empty()).unwrap()).await.unwrap().into_body();
        let mut head = Vec::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame.unwrap().into_data().unwrap();
            head.extend(chunk.iter().take(HEAD_BYTES - head.len()));
            bytes += chunk.len();
        }
        token = if is_json { json_token(&head) } else { protobuf_token(&head) };
    }
    meter.note_synced();
    meter.stop();
    meter.note(Figure::Bytes, bytes as f64);
}

fn json_token(head: &[u8]) -> Option<String> {
    let head = String::from_utf8_lossy(head);
    Some(head.split_once(r#""continue":""#)?.1.split_once('"')?.0.into())
}

fn protobuf_token(head: &[u8]) -> Option<String> {
    let token = protobuf::at(&head[4..], &[2, 1, 3]);
    (!token.is_empty()).then(|| String::from_utf8_lossy(token).into())
}
