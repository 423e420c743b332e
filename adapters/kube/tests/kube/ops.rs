use keelwatch_kube::ops::Server;
use keelwatch_kube::{Action, Controller};
use keelwatch_testbed::{Gate, http_get};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

use super::*;

#[tokio::test]
async fn readiness_follows_the_controller_from_waiting_to_shutdown() {
    let (scene, gate) = (Scene::new("readiness").await, Gate::default());
    scene.proxy.always("", Fault::Hold(gate.clone()));
    let (stop, stopped) = oneshot::channel::<()>();
    let controller = Controller::new(scene.informer(impatient()))
        .graceful_shutdown_on(async { _ = stopped.await });
    let server =
        Server::new().require("maps", controller.handle()).listen("127.0.0.1:0").await.unwrap();
    let reconcile = async |_, _| Ok::<_, String>(Action::requeue(PATIENCE * 2));
    let running = tokio::spawn(controller.run(reconcile, std::sync::Arc::new(())));
    let get = async |path| http_get(server.address(), path).await;

    let waiting = "maps: configmaps in readiness: waiting for the server to answer\n";
    assert_eq!(get("/readyz").await, (503, waiting.into()));
    gate.open();
    eventually("the first round", async || get("/status").await.1.contains(r#""scheduled": 3"#))
        .await;
    assert_eq!((get("/readyz").await.0, get("/metrics").await.0), (200, 404));

    drop(stop);
    running.await.unwrap().unwrap();
    assert_eq!(get("/readyz").await, (503, "maps: shutting down\n".into()));
}

#[tokio::test]
async fn idle_connections_cannot_lock_out_a_probe() {
    let server = Server::new().listen("127.0.0.1:0").await.unwrap();
    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(server.address()).await.unwrap());
    }
    assert_eq!(http_get(server.address(), "/healthz").await.0, 200);
    patiently("the oldest to be closed", idle[0].readable()).await.unwrap();
}
