//! What it takes to drive a load balancer.

use std::sync::Arc;

use async_trait::async_trait;
use keelwatch_core::endpoints::{Endpoint, Group, Limits, Listing, NodeCheck, Outcome, Zone};
use keelwatch_core::{Errors, Failure, FailureKind};

/// A load balancer that keeps endpoints in named groups, one per zone.
///
/// - **Nothing needs retrying.** The caller repeats, backs off and sets deadlines. Every call must
///   be safe to repeat.
/// - **Calls overlap**, within the [limits](Self::limits), but no two name the same endpoint of a
///   group, and nothing else is done to a group while its owner deletes it.
/// - **A call may be dropped**, at its deadline or when the process stops leading. What it has not
///   done by the time that a later call on the group begins, it must not do.
/// - **A [foreign](Group) group is never changed.** [`FailureKind::Foreign`] says that the group is
///   foreign, and nothing else. Only `delete` succeeds on one.
/// - **A batch has one [`Outcome`] per endpoint**, in order. After an `Err`, every outcome is
///   unknown, unless it is [`FailureKind::Rejected`]: then nothing was done, and the caller splits
///   the batch to find the endpoint at fault.
/// - A panic is a failure.
///
/// Run the [contract](super::contract::check) on yours.
///
/// # What the caller does for you
///
/// | The syncer | So your backend |
/// |---|---|
/// | Sends real changes first, and few routine listings at once | Can limit its rate by making calls wait |
/// | Attaches only Pods that are ready, wait for the gate, or are the last to serve | Needs no health check to keep traffic from unready ones |
/// | Retries each endpoint with its own backoff, after listing the group again | Reports a failure and returns |
/// | Lists each group periodically, and every 1 to 10 s while a gate or a replacement waits, or a member drains | Need not notice drift or restarts |
#[async_trait]
pub trait GroupBackend: Send + Sync + 'static {
    /// What it can take. This is asked once.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Hears that a controller begins its work, which a dry run never does. Until then, a backend
    /// that keeps files of its own up to date should leave them alone. The default does nothing.
    fn take_charge(&self) {}

    /// The zones in which `group` exists at this moment, with their members. It changes none.
    async fn inspect(&self, group: &Group) -> Result<Listing, Failure>;

    /// Makes `group` exist in `zone`, marked with its owner. If it does already, it keeps its members.
    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure>;

    /// Adds endpoints, or ends their draining. It fails where the group does not exist.
    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure>;

    /// Attaches endpoints that Kubernetes sends traffic to already. They should get it at once, as
    /// [`Presumed`](super::Health::Presumed) healthy until their first check. The default calls
    /// [`attach`](Self::attach), and the members that they replace then stay until they have passed.
    async fn admit(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        self.attach(group, zone, endpoints).await
    }

    /// Checks the present and future nodes of `group` like this, and says so in its
    /// [listing](Listing::set_check). It fails where the group does not exist. It is called only if
    /// the limits [ask](Limits::with_node_checks) for it, and the default does nothing.
    async fn set_check(&self, group: &Group, check: NodeCheck) -> Result<(), Failure> {
        let _ = (group, check);
        Ok(())
    }

    /// Sends no new connections to endpoints, without waiting for those that they have. One that is
    /// not a member is done. It is called only if the limits [ask](Limits::with_draining) for it.
    async fn drain(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        let _ = (group, zone, endpoints);
        Err(Failure::new(FailureKind::Internal, "the backend asks for draining, but cannot drain"))
    }

    /// Removes endpoints, even if they have connections. One that is not a member is done.
    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure>;

    /// Deletes `group` with its members, in every zone where it exists and is not foreign.
    /// [`Errors::each`] names the zones in which it is left.
    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>>;
}

#[async_trait]
impl<B: GroupBackend + ?Sized> GroupBackend for Arc<B> {
    fn limits(&self) -> Limits {
        B::limits(self)
    }

    fn take_charge(&self) {
        B::take_charge(self);
    }

    async fn inspect(&self, group: &Group) -> Result<Listing, Failure> {
        B::inspect(self, group).await
    }

    async fn create(&self, group: &Group, zone: &Zone) -> Result<(), Failure> {
        B::create(self, group, zone).await
    }

    async fn attach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        B::attach(self, group, zone, endpoints).await
    }

    async fn admit(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        B::admit(self, group, zone, endpoints).await
    }

    async fn set_check(&self, group: &Group, check: NodeCheck) -> Result<(), Failure> {
        B::set_check(self, group, check).await
    }

    async fn drain(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        B::drain(self, group, zone, endpoints).await
    }

    async fn detach(
        &self,
        group: &Group,
        zone: &Zone,
        endpoints: &[Endpoint],
    ) -> Result<Vec<Outcome>, Failure> {
        B::detach(self, group, zone, endpoints).await
    }

    async fn delete(&self, group: &Group) -> Result<(), Errors<Zone>> {
        B::delete(self, group).await
    }
}
