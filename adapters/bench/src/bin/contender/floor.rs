//! The least that any client must do for a list: read it.

use http_body_util::BodyExt;
use keelwatch_bench::Figure;
use kube::Client;
use kube::client::Body;

use crate::Meter;

/// The server puts a list's metadata before its items.
const HEAD_BYTES: usize = 1024;

pub(crate) async fn run(client: Client, meter: &mut Meter) {
    let (mut token, mut bytes) = (Some(String::new()), 0);
    while let Some(page) = token {
        let request = http::Request::get(format!("/api/v1/pods?limit=500&continue={page}"));
        let mut body = client.send(request.body(Body::empty()).unwrap()).await.unwrap().into_body();
        let mut head = Vec::new();
        while let Some(frame) = body.frame().await {
            let chunk = frame.unwrap().into_data().unwrap();
            head.extend(chunk.iter().take(HEAD_BYTES - head.len()));
            bytes += chunk.len();
        }
        let head = String::from_utf8_lossy(&head);
        let found = head.split_once(r#""continue":""#).and_then(|(_, rest)| rest.split_once('"'));
        token = found.map(|(token, _)| token.into());
    }
    meter.stop();
    meter.note(Figure::Bytes, bytes as f64);
}
