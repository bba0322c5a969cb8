//! Signal and scope names for a waveform: legal for every reader, and still distinct.

use rustc_hash::{FxHashMap, FxHashSet};

/// `path`, which is in a file, with `top` as its first scope.
pub fn under_top(top: &str, path: &str) -> String {
    format!("{}.{}", Names::default().scope(top), path.split_once('.').map_or(path, |it| it.1))
}

/// Allocates names within scopes. The same requests in the same order get the same names.
#[derive(Default)]
pub struct Names {
    /// From a scope's path in the design to its path in the file.
    scopes: FxHashMap<String, String>,
    taken: FxHashSet<String>,
}

impl Names {
    /// The path in the file of the scope at `path`.
    pub fn scope(&mut self, path: &str) -> String {
        if let Some(known) = self.scopes.get(path) {
            return known.clone();
        }
        let legal = match path.rsplit_once('.') {
            Some((parent, name)) => {
                let parent = self.scope(parent);
                self.unique(&format!("{parent}."), name)
            }
            None => self.unique("", path),
        };
        self.scopes.insert(path.into(), legal.clone());
        legal
    }

    /// The path in the file of a new signal in the scope at `scope`.
    pub fn signal(&mut self, scope: &str, name: &str) -> String {
        let scope = self.scope(scope);
        self.unique(&format!("{scope}."), name)
    }

    fn unique(&mut self, prefix: &str, name: &str) -> String {
        let legal = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let mut path = format!("{prefix}{legal}");
        while legal.is_empty() && path == prefix || !self.taken.insert(path.clone()) {
            path.push('_');
        }
        path
    }
}
