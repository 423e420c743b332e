//! One line of the input, as a request to the simulator in this process.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode, Uri};
use http_body_util::BodyExt;
use keelwatch_fuzz::parts;
use kube::Client;
use serde_json::Value;

/// A watch may go on for ever.
const MAX_LINES: usize = 10;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    content_type: &'static str,
    accept: &'static str,
    pub(crate) body: String,
}

impl Request {
    /// `VERB PATH BODY`, where the first letter of the verb is enough.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        const JSON: &str = "application/json";
        const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        let [verb, path, body] = parts(line, ' ');
        let (method, content_type, accept) = match verb.chars().next()? {
            'g' => (Method::GET, JSON, JSON),
            'h' => (Method::GET, JSON, METADATA),
            'c' => (Method::POST, JSON, JSON),
            'u' => (Method::PUT, JSON, JSON),
            'd' => (Method::DELETE, JSON, JSON),
            'a' => (Method::PATCH, "application/apply-patch+yaml", JSON),
            'j' => (Method::PATCH, "application/json-patch+json", JSON),
            'm' => (Method::PATCH, "application/merge-patch+json", JSON),
            's' => (Method::PATCH, "application/strategic-merge-patch+json", JSON),
            _ => return None,
        };
        let uri = path.parse().ok().filter(|_| path.starts_with('/'))?;
        Some(Self { method, uri, content_type, accept, body: body.into() })
    }

    /// The status, and each line of the answer that is JSON.
    pub(crate) async fn send(&self, client: &Client) -> (StatusCode, Vec<Value>) {
        let request = http::Request::builder().method(&self.method).uri(&self.uri);
        let request = request.header(CONTENT_TYPE, self.content_type).header(ACCEPT, self.accept);
        let request = request.body(self.body.clone().into_bytes().into()).unwrap();
        let (head, mut body) = client.send(request).await.unwrap().into_parts();
        let mut lines = Vec::new();
        while lines.len() < MAX_LINES
            && let Some(frame) = body.frame().await
        {
            let line = frame.unwrap().into_data().unwrap();
            // The health endpoints answer in plain text.
            if line != "ok" {
                lines.push(serde_json::from_slice(&line).expect("an answer is JSON"));
            }
        }
        (head.status, lines)
    }
}
