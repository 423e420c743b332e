/// What a subscriber is told.
///
/// Applying changes in order to an empty map gives the informer's contents. While a subscriber
/// lags, the changes to each key are merged: it skips states but always gets the last one, and
/// an object that came and went in between is not mentioned.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change<O> {
    /// An object that this subscriber has not seen.
    Added(O),
    /// An object changed. Both states have the same UID.
    #[non_exhaustive]
    Modified {
        /// The state that this subscriber saw last.
        old: O,
        /// The current state.
        new: O,
    },
    /// An object was deleted, or no longer matches the selectors.
    #[non_exhaustive]
    Deleted {
        /// Its last known state.
        object: O,
        /// Set for a tombstone: the deletion itself was not seen, so the object may have changed
        /// after `object`.
        stale: bool,
    },
    /// An unchanged object, replayed because the resync period passed.
    Resynced(O),
    /// The initial contents have all been delivered.
    Synced,
    /// Some states went unreported, because the subscriber lagged or the informer listed again.
    /// Only subscribers that ask for [every state](super::Subscribe::every_state) get this.
    Gap,
}

impl<O> Change<O> {
    /// A [modification](Self::Modified).
    pub fn modified(old: O, new: O) -> Self {
        Self::Modified { old, new }
    }

    /// A [deletion](Self::Deleted) that was seen.
    pub fn deleted(object: O) -> Self {
        Self::Deleted { object, stale: false }
    }

    /// A [deletion](Self::Deleted) that was only inferred, and so is `stale`.
    pub fn tombstone(object: O) -> Self {
        Self::Deleted { object, stale: true }
    }

    /// The latest state of the object that changed, if the change is about one.
    pub fn object(&self) -> Option<&O> {
        match self {
            Self::Added(object)
            | Self::Modified { new: object, .. }
            | Self::Deleted { object, .. }
            | Self::Resynced(object) => Some(object),
            Self::Synced | Self::Gap => None,
        }
    }

    /// The same change with its objects converted.
    pub fn map<T>(self, mut convert: impl FnMut(O) -> T) -> Change<T> {
        match self {
            Self::Added(object) => Change::Added(convert(object)),
            Self::Modified { old, new } => {
                Change::Modified { old: convert(old), new: convert(new) }
            }
            Self::Deleted { object, stale } => Change::Deleted { object: convert(object), stale },
            Self::Resynced(object) => Change::Resynced(convert(object)),
            Self::Synced => Change::Synced,
            Self::Gap => Change::Gap,
        }
    }
}
