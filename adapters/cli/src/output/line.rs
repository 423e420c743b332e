use keelwatch_kube::{Change, Gvk, Key, Object};

pub(crate) enum Line {
    /// Something happened to an object.
    Change(Gvk, Change<Object>),
    /// An object is gone of which only the name is known.
    Leftover(Gvk, Key),
    /// A whole list has been printed, after which the reader holds this many objects of the kind.
    Synced(Gvk, usize),
}

impl Line {
    /// The name of the change in a Kubernetes watch.
    pub(super) fn event(&self) -> &'static str {
        match self {
            Self::Change(_, Change::Added(_)) => "ADDED",
            Self::Change(_, Change::Deleted { .. }) | Self::Leftover(..) => "DELETED",
            Self::Change(..) => "MODIFIED",
            Self::Synced(..) => "SYNCED",
        }
    }

    /// Whether its object is protobuf, of which only the metadata can be shown.
    pub(super) fn lacks_body(&self) -> bool {
        let Self::Change(_, change) = self else { return false };
        change.object().is_some_and(|object| object.protobuf().is_some())
    }

    /// Whether etcd holds more of its object than can be shown.
    pub(super) fn is_incomplete(&self) -> bool {
        let Self::Change(_, change) = self else { return false };
        change.object().is_some_and(|object| object.metadata().is_incomplete())
    }

    pub(super) fn is_tombstone(&self) -> bool {
        matches!(self, Self::Change(_, Change::Deleted { stale: true, .. }) | Self::Leftover(..))
    }
}
