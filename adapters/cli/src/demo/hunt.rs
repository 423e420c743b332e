//! The last act: an operator with a typical bug, which the simulator finds with no written check.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use keelwatch_kube::{Action, Controller};
use keelwatch_sim::{Env, Simulation};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::act::connect;
use super::screen;
use super::user::{Edit, User, object};

const SEEDS: u64 = 100;

/// The text for stdout, or the error to end with if the bug is missed.
pub(crate) fn run(first_seed: u64, verbose: bool) -> Result<String, String> {
    let seeds = (0..SEEDS).map(|nth| first_seed.wrapping_add(nth));
    match simulation().search(seeds) {
        Some(report) => Ok(screen::finding(&report, verbose)),
        None => Err(format!("the simulator missed the bug in {SEEDS} seeds from {first_seed} on")),
    }
}

fn simulation() -> Simulation {
    Simulation::new(operate)
        .setup(async |env| Ok(User(env.client()).make(vec![Edit::Create(definition())]).await?))
        .sample(&object("example.io/v1", "App", "default/shop", json!({ "spec": { "size": 1 } })))
        // As in the installed command, whichever features this build has.
        .real_os()
}

async fn operate(env: Env) {
    let (informers, _) = connect(&env);
    let controller = Controller::new_with(informers.dynamic(&apps()), apps());
    _ = controller.run(give_secret, Arc::new(informers.client())).await;
}

/// The bug: a failure between the two writes leaves a Secret that nothing remembers.
async fn give_secret(app: Arc<DynamicObject>, client: Arc<Client>) -> kube::Result<Action> {
    if app.data["status"]["secret"].is_string() {
        return Ok(Action::await_change());
    }
    let metadata = json!({ "generateName": format!("{}-", app.name_any()), "ownerReferences": [app.owner_ref(&apps())] });
    let secret = serde_json::from_value(json!({ "metadata": metadata }));
    let secrets = Api::<Secret>::default_namespaced(Client::clone(&client));
    let secret =
        secrets.create(&Default::default(), &secret.map_err(kube::Error::SerdeError)?).await?;

    let unchanged = json!({ "resourceVersion": app.resource_version() });
    let status = json!({ "metadata": unchanged, "status": { "secret": secret.name_any() } });
    let apps = Api::<DynamicObject>::default_namespaced_with(Client::clone(&client), &apps());
    apps.patch_status(&app.name_any(), &Default::default(), &Patch::Merge(status)).await?;
    Ok(Action::await_change())
}

fn apps() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("example.io", "v1", "App"))
}

fn definition() -> Value {
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "subresources": { "status": {} },
        "schema": { "openAPIV3Schema": schema },
    });
    let names = json!({ "plural": "apps", "kind": "App" });
    let spec = json!({ "group": "example.io", "scope": "Namespaced", "names": names, "versions": [version] });
    let kind = "CustomResourceDefinition";
    object("apiextensions.k8s.io/v1", kind, "apps.example.io", json!({ "spec": spec }))
}
