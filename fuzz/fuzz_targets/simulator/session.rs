use http::Method;
use keelwatch_fuzz::paused_runtime;
use keelwatch_sim::Cluster;
use kube::Client;
use serde_json::Value;

use crate::request::Request;

const MAX_REQUESTS: usize = 12;

/// Each line is a request to one new cluster.
pub(crate) fn check(input: &[u8]) {
    paused_runtime().block_on(async {
        let cluster = Cluster::new(0);
        let client = cluster.client();
        let text = String::from_utf8_lossy(input);
        for request in text.lines().filter_map(Request::parse).take(MAX_REQUESTS) {
            check_one(&cluster, &client, &request).await;
        }
    });
}

async fn check_one(cluster: &Cluster, client: &Client, request: &Request) {
    let before = cluster.revision();
    let (status, answer) = request.send(client).await;
    let query = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let is_dry =
        query.into_iter().find(|(name, _)| name == "dryRun").is_some_and(|it| it.1 == "All");

    if !status.is_success() {
        assert!(
            answer[0]["kind"] == "Status" && answer[0]["code"] == status.as_u16(),
            "{answer:?}"
        );
    }
    // The options of a deletion are in its body if it has one, and it can fail part-way.
    if request.method == Method::DELETE {
        return;
    }
    if !status.is_success() || is_dry || request.method == Method::GET {
        return assert_eq!(cluster.revision(), before, "{request:?} has written");
    }
    let (written, latest) = (&answer[0], cluster.revision().to_string());
    let is_the_last_write = written["metadata"]["resourceVersion"] == latest;
    if is_the_last_write && written["metadata"]["deletionTimestamp"].is_null() {
        check_stored(cluster, client, request, written).await;
    }
}

/// What a write answered is what is read afterwards, and writing that back changes nothing.
async fn check_stored(cluster: &Cluster, client: &Client, write: &Request, written: &Value) {
    let mut path = write.uri.path().to_owned();
    if write.method == Method::POST {
        let name = written["metadata"]["name"].as_str().expect("it has a name");
        path.push('/');
        path.extend(name.bytes().map(|byte| format!("%{byte:02x}")));
    }
    let (_, read) = Request::parse(&format!("get {path}")).unwrap().send(client).await;
    assert_eq!(&read[0], written, "after {write:?}");

    let before = cluster.revision();
    let update = Request::parse(&format!("update {path} {written}")).unwrap();
    let (_, rewritten) = update.send(client).await;
    assert_eq!((&rewritten[0], cluster.revision()), (written, before), "after {write:?}");
}
