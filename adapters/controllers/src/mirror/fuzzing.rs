//! Private functions, for the fuzz target `controllers`.

use std::path::PathBuf;

use keelwatch_kube::registrar::Held;

pub fn path_of(object: &Held) -> PathBuf {
    super::directory::layout::path_of(object)
}
