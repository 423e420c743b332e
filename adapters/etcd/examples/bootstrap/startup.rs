//! A start in two phases: what authorization needs, and then the rest.

use std::error::Error;
use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use keelwatch_etcd::Etcd;
use keelwatch_kube::{Informers, Phase};

const RBAC: &str = "rbac.authorization.k8s.io";
const PATIENCE: Duration = Duration::from_secs(300);

pub(crate) async fn run(
    client: kube::Client,
    etcd: Etcd,
    role: &str,
    say: impl Fn(String),
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut builder = Informers::builder(client).gated(true);
    for plural in ["roles", "rolebindings", "clusterroles", "clusterrolebindings"] {
        builder = builder.source_for(RBAC, plural, etcd.clone());
    }
    let informers = builder.build();

    // From here on, nothing knows of etcd.
    let roles = informers.select::<Role>().phase(Phase::Core).informer();
    let bindings = informers.select::<RoleBinding>().phase(Phase::Core).informer();
    let cluster_roles = informers.select::<ClusterRole>().phase(Phase::Core).informer();
    let cluster_bindings = informers.select::<ClusterRoleBinding>().phase(Phase::Core).informer();
    let services = informers.typed::<Service>();
    informers.start();

    tokio::try_join!(
        roles.wait_for_sync(PATIENCE),
        bindings.wait_for_sync(PATIENCE),
        cluster_roles.wait_for_sync(PATIENCE),
        cluster_bindings.wait_for_sync(PATIENCE),
    )?;
    let found =
        cluster_roles.get(role)?.ok_or_else(|| format!("there is no ClusterRole {role}"))?;
    for rule in found.rules.iter().flatten() {
        let targets = rule.resources.as_ref().or(rule.non_resource_urls.as_ref());
        say(format!("{role} may {:?} {:?}", rule.verbs, targets.unwrap_or(&Vec::new())));
    }

    if let Err(waiting) = informers.wait_for_sync(Duration::from_secs(1)).await {
        say(waiting.to_string());
        informers.wait_for_sync(PATIENCE).await?;
    }
    say(format!("the API server has {} Services", services.state()?.count()));
    Ok(())
}
