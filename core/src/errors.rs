use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;

use crate::Failure;

/// How a request with several parts failed. A `T` names a part.
///
/// ```
/// use keelwatch_core::{Errors, Failure, FailureKind};
///
/// let too_big = Failure::new(FailureKind::OverLimit, "too big");
/// assert_eq!(Errors::<usize>::each([]), Ok(()));
/// assert_eq!(Errors::each([(3, too_big)]).unwrap_err().to_string(), "3: over a limit: too big");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Errors<T> {
    /// These parts failed, and all others succeeded.
    Each(Vec<(T, Failure)>),
    /// The failure is tied to no part. Any of them may or may not have taken effect.
    General(Failure),
}

impl<T> Errors<T> {
    /// Success if there are no `failures`, and otherwise [`Errors::Each`].
    pub fn each(failures: impl IntoIterator<Item = (T, Failure)>) -> Result<(), Self> {
        let failures = Vec::from_iter(failures);
        if failures.is_empty() { Ok(()) } else { Err(Self::Each(failures)) }
    }
}

impl<T: Ord> Errors<T> {
    /// A function that gives the failure of a part, if it had one.
    pub(crate) fn look_up(result: Result<(), Self>) -> impl Fn(&T) -> Option<Failure> {
        let (each, general) = match result {
            Ok(()) => (BTreeMap::new(), None),
            Err(Self::Each(failures)) => (failures.into_iter().collect(), None),
            Err(Self::General(failure)) => (BTreeMap::new(), Some(failure)),
        };
        move |part| each.get(part).or(general.as_ref()).cloned()
    }
}

impl<T> From<Failure> for Errors<T> {
    fn from(failure: Failure) -> Self {
        Self::General(failure)
    }
}

impl<T: fmt::Display> fmt::Display for Errors<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::General(failure) => failure.fmt(f),
            Self::Each(failures) => {
                failures.iter().enumerate().try_for_each(|(at, (part, failure))| {
                    write!(f, "{}{part}: {failure}", if at == 0 { "" } else { "; " })
                })
            }
        }
    }
}

impl<T: fmt::Debug + fmt::Display> core::error::Error for Errors<T> {}
