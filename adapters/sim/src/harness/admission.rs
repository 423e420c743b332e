//! What stands between the operator and the store: RBAC, webhooks and the rules of CRDs.

use std::rc::Rc;

use super::{Env, Simulation};
use crate::WebhookService;
use crate::cluster::Account;

/// Done before the setup, which may depend on it, and again once the setup has loaded manifests.
pub(super) type Preparation = Rc<dyn Fn(Env)>;

impl Simulation {
    /// Runs the controller, or the latest [`operator`](Self::operator), as a ServiceAccount, under
    /// the roles and bindings that are stored. `namespace` becomes its client's default.
    ///
    /// A request that they do not allow gets 403 and fails the run, even if the controller ignores
    /// the error. The failure gives the rule to add.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Secret;
    /// use keelwatch_sim::{Env, Simulation};
    ///
    /// let simulation = Simulation::new(|env: Env| async move {
    ///     loop {
    ///         let _ = kube::Api::<Secret>::default_namespaced(env.client()).get("password").await;
    ///         tokio::time::sleep(std::time::Duration::from_secs(20)).await;
    ///     }
    /// })
    /// .service_account("shop", "operator");
    /// assert_eq!(simulation.run(0).unwrap_err().check(), "rbac");
    ///
    /// simulation.accept_forbidden("get", "secrets").assert_seeds(0..5);
    /// ```
    pub fn service_account(self, namespace: &str, name: &str) -> Self {
        let operator = self.operators.last().expect("`new` adds one").name;
        let account = Account::new(namespace, name);
        self.prepare(move |env| env.cluster().set_account_of(operator, account.clone()))
    }

    /// Keeps a 403 from failing the run. The controller still gets it.
    ///
    /// `resource` is written as in `secrets`, `pods/log` or `deployments.apps/scale`. Either
    /// argument may be `"*"`.
    pub fn accept_forbidden(self, verb: &str, resource: &str) -> Self {
        let (verb, resource) = (verb.to_owned(), resource.to_owned());
        self.prepare(move |env| env.cluster().accept_forbidden(&verb, &resource))
    }

    /// Serves the stored webhook configurations and conversion webhooks with what `service`
    /// returns, as [`Cluster::serve_webhooks`](crate::Cluster::serve_webhooks) does.
    ///
    /// `service` is called before the setup, and again after it. Its client acts as the
    /// controller's ServiceAccount, and meets no faults.
    ///
    /// | Case | What happens |
    /// |---|---|
    /// | A write matches a webhook, and there is no service | The run fails. Give one, or add [`skip_webhook`](Self::skip_webhook) |
    /// | The service answers 404, or with a malformed review or patch | The run fails, even with `failurePolicy: Ignore` |
    /// | It times out, or answers 5xx | The `failurePolicy` decides |
    /// | No replica of the controller is running | A webhook with `Ignore` is missed, so the write goes in unchecked. Others still answer, as if the writer had tried until they did |
    ///
    /// ```
    /// use keelwatch_sim::{Env, Simulation};
    /// # fn router(_: kube::Client) -> axum::Router { axum::Router::new() }
    /// # async fn run(_: kube::Client) { std::future::pending().await }
    ///
    /// Simulation::new(|env: Env| run(env.client()))
    ///     .webhooks(|env| router(env.client()))
    ///     .assert_seeds(0..5);
    /// ```
    pub fn webhooks<S: WebhookService>(self, service: impl Fn(Env) -> S + 'static) -> Self {
        self.prepare(move |env| env.cluster().serve_webhooks(service(env.clone())))
    }

    /// Never calls the admission webhook of this name, or with `"*"` any.
    pub fn skip_webhook(self, name: &str) -> Self {
        let name = name.to_owned();
        self.prepare(move |env| env.cluster().skip_webhook(&name))
    }

    /// As [`Cluster::skip_rule`](crate::Cluster::skip_rule).
    pub fn skip_rule(self, text: &str) -> Self {
        let text = text.to_owned();
        self.prepare(move |env| env.cluster().skip_rule(&text))
    }

    fn prepare(mut self, preparation: impl Fn(Env) + 'static) -> Self {
        self.preparations.push(Rc::new(preparation));
        self
    }
}
