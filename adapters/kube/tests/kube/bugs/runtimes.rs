//! Three ways to run the same reconcilers.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use keelwatch_kube::Informers;
use kube::runtime::{WatchStreamExt, finalizer, watcher};
use kube::{Api, Client};

use super::app::{App, Context};
use super::{Bug, install, publish, serve};

/// As most operators have. It hides many bugs from a test that looks only at the end.
const REQUEUE: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Serve,
    Install,
    Publish,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Runtime {
    KubeRs,
    Keelwatch,
    Polling,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Variant {
    operator: Operator,
    pub(super) runtime: Runtime,
    pub(super) bug: Option<Bug>,
}

impl Operator {
    pub(super) fn on(self, runtime: Runtime) -> Variant {
        Variant { operator: self, runtime, bug: None }
    }
}

impl Variant {
    pub(super) fn with(self, bug: Bug) -> Self {
        Self { bug: Some(bug), ..self }
    }

    pub(super) fn twin(self) -> Self {
        Self { bug: None, ..self }
    }

    pub(super) async fn run(self, client: Client) {
        match self.runtime {
            Runtime::KubeRs => on_kube_rs(client, self).await,
            Runtime::Keelwatch => on_keelwatch(client, self).await,
            Runtime::Polling => by_polling(client, self).await,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Request(#[from] kube::Error),
    #[error(transparent)]
    Finalizer(#[from] finalizer::Error<kube::Error>),
}

async fn reconcile(app: Arc<App>, context: Arc<Context>) -> Result<(), Error> {
    match context.variant.operator {
        Operator::Serve => serve::reconcile(&app, &context).await?,
        Operator::Install => install::reconcile(&app, &context).await?,
        Operator::Publish => publish::reconcile(app, &context).await?,
    }
    Ok(())
}

async fn on_kube_rs(client: Client, variant: Variant) {
    use kube::runtime::controller::{Action, Controller};

    let context = Arc::new(Context::new(client.clone(), variant));
    let config = match variant.bug {
        // A list with a limit is never stale.
        Some(Bug::AcceptsStaleLists) => {
            watcher::Config { page_size: None, ..watcher::Config::default() }.any_semantic()
        }
        _ => watcher::Config::default(),
    };
    let apps = Api::<App>::all(client.clone());
    let mut controller = Controller::new(apps.clone(), config.clone());
    if !context.has(Bug::TrustsRelists) {
        // kube-rs can miss an object during a relist, and then no requeue is set for it either.
        let timer = stream::repeat(()).then(|()| tokio::time::sleep(REQUEUE));
        controller = controller.reconcile_all_on(timer);
    }
    match variant.operator {
        Operator::Serve => {
            controller = controller.owns(Api::<ConfigMap>::all(client.clone()), config.clone());
            if !context.has(Bug::ServiceNotWatched) {
                controller = controller.owns(Api::<Service>::all(client), config.clone());
            }
        }
        Operator::Install => {}
        Operator::Publish => {
            let copies = Api::namespaced(client, publish::PUBLIC);
            controller = controller.watches(copies, config.clone(), publish::app_of);
        }
    }
    if context.has(Bug::CleanupWithoutFinalizer) {
        tokio::spawn(withdraw_deleted(apps, context.clone()));
    }
    let reconcile =
        async |app, context| reconcile(app, context).await.map(|()| Action::requeue(REQUEUE));
    controller.run(reconcile, |_, _, _| Action::requeue(RETRY), context).count().await;
}

/// What `on_delete` does on keelwatch.
async fn withdraw_deleted(apps: Api<App>, context: Arc<Context>) {
    let mut events = watcher(apps, watcher::Config::default()).default_backoff().boxed();
    while let Some(event) = events.next().await {
        if let Ok(watcher::Event::Delete(app)) = event {
            while publish::withdraw(&app, &context).await.is_err() {
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn on_keelwatch(client: Client, variant: Variant) {
    use keelwatch_kube::{Action, Controller};

    let informers = Informers::new(client);
    let context = Arc::new(Context::new(informers.client(), variant));
    let mut controller = Controller::new(informers.typed::<App>());
    match variant.operator {
        Operator::Serve => {
            controller = controller.owns(informers.metadata::<ConfigMap>());
            if !context.has(Bug::ServiceNotWatched) {
                controller = controller.owns(informers.metadata::<Service>());
            }
        }
        Operator::Install => {}
        Operator::Publish => {
            let copies = informers.select::<ConfigMap>().namespace(publish::PUBLIC).informer();
            controller = controller.watches(copies, publish::app_of);
        }
    }
    informers.start();
    let reconcile =
        async |app, context| reconcile(app, context).await.map(|()| Action::requeue(REQUEUE));
    let mut running = controller.run(reconcile, context.clone());
    if context.has(Bug::CleanupWithoutFinalizer) {
        running = running.on_delete(async |app: Arc<App>, context: Arc<Context>| {
            Ok(publish::withdraw(&app, &context).await?)
        });
    }
    running.await.expect("nothing stops the informers");
}

async fn by_polling(client: Client, variant: Variant) {
    let context = Arc::new(Context::new(client.clone(), variant));
    let apps = Api::<App>::all(client);
    loop {
        // Whatever fails is tried again in the next round.
        for app in apps.list(&Default::default()).await.into_iter().flatten() {
            _ = reconcile(Arc::new(app), context.clone()).await;
        }
        tokio::time::sleep(POLL).await;
    }
}
