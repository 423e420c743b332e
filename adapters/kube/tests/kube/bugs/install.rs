//! An operator that acts once for each generation: it makes a password for a new app, and writes
//! the settings. Its users may then change both.

use std::hash::{BuildHasher, RandomState};

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::Bug;
use super::app::{App, Context, tolerate};

pub(super) async fn reconcile(app: &App, context: &Context) -> kube::Result<()> {
    if app.is_being_deleted() || app.is_observed() {
        return Ok(());
    }
    if context.has(Bug::GenerationRecordedFirst) {
        report(app, context).await?;
        return install(app, context).await;
    }
    match install(app, context).await {
        Err(error) if context.has(Bug::ErrorOnlyLogged) => tracing::warn!("{error}"),
        installed => installed?,
    }
    report(app, context).await
}

async fn install(app: &App, context: &Context) -> kube::Result<()> {
    if app.observed_generation().is_none() {
        create_password(app, context).await?;
    }
    context.apply(&app.settings()).await
}

async fn create_password(app: &App, context: &Context) -> kube::Result<()> {
    let mut metadata = app.child();
    match context.variant.bug {
        Some(Bug::GeneratedName) => metadata.generate_name = metadata.name.take(),
        Some(Bug::InvalidName) => metadata.name = Some(format!("{}_password", app.name_any())),
        // The Secret of a deleted app of this name may still be waiting for the collector.
        Some(Bug::TakesPredecessorsChild) => {}
        _ => metadata.name = app.uid().map(|uid| format!("{}-{uid}", app.name_any())),
    }
    let password = format!("{:016x}", RandomState::new().hash_one("random enough for a test"));
    let string_data = Some([("password".into(), password)].into());
    let secret = Secret { metadata, string_data, ..Secret::default() };
    tolerate(409, context.api_beside(app).create(&Default::default(), &secret).await)
}

async fn report(app: &App, context: &Context) -> kube::Result<()> {
    let status = json!({ "observedGeneration": app.metadata.generation });
    context.patch_status(app, status).await.map(drop)
}
