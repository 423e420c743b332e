//! Programs rely on `Send` and `Sync`, which a private field can take away unnoticed. The compiler
//! checks them here.

use k8s_openapi::api::core::v1::Pod;
use keelwatch_controllers::{endpoints, fanout, fleet, mirror};
use keelwatch_core as machines;
use keelwatch_kube::{Object, controller, registrar};

const fn moves<T: Send + 'static>() {}
const fn is_shared<T: Send + Sync + 'static>() {}

const _: () = {
    is_shared::<machines::discovery::Discovery>();
    is_shared::<machines::endpoints::Controller>();
    is_shared::<machines::factory::Factory<()>>();
    is_shared::<machines::fanout::Fanout<String>>();
    is_shared::<machines::informer::Informer<Object>>();
    is_shared::<machines::lease::Lease>();
    is_shared::<machines::queue::Queue<String>>();
    is_shared::<machines::registrar::Registrar<Object>>();
    is_shared::<machines::storage_watch::StorageWatch<Object>>();
    is_shared::<machines::syncer::Manager>();
    is_shared::<machines::watch_set::WatchSet>();

    is_shared::<keelwatch_tokio::Factory>();
    is_shared::<keelwatch_tokio::Informer>();
    is_shared::<keelwatch_tokio::Snapshot>();
    moves::<keelwatch_tokio::Subscription>();

    is_shared::<keelwatch_kube::Cached<Pod>>();
    is_shared::<keelwatch_kube::Discovery>();
    is_shared::<keelwatch_kube::Index<Pod>>();
    is_shared::<keelwatch_kube::Informer<Pod>>();
    is_shared::<keelwatch_kube::Informers>();
    is_shared::<keelwatch_kube::Leadership>();
    is_shared::<controller::Handle<Pod>>();
    is_shared::<registrar::Registrar>();
    moves::<keelwatch_kube::Answers>();
    moves::<keelwatch_kube::Controller<Pod>>();
    moves::<keelwatch_kube::LeaderElection>();
    moves::<keelwatch_kube::Objects<Pod>>();
    moves::<keelwatch_kube::Subscription<Pod>>();
    moves::<controller::Running<Pod, (), std::io::Error>>();

    is_shared::<endpoints::Endpoints>();
    is_shared::<fanout::Fanout<fanout::Content>>();
    is_shared::<fleet::Hub>();
    is_shared::<mirror::Mirror>();
    moves::<endpoints::Builder>();
    moves::<fanout::Builder<fanout::Content>>();
    moves::<fleet::Builder>();
    moves::<mirror::Builder>();
    moves::<registrar::Builder>();
};
