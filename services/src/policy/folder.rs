//! The `under` bound. It judges the text of a path, and so cannot see symbolic links.

#[derive(Debug)]
pub(super) struct Folder(Vec<String>);

impl Folder {
    pub fn parse(path: &str) -> Result<Self, &'static str> {
        let components: Vec<_> =
            components(path).ok_or("must be an absolute path, with no backslash or NUL")?.map(String::from).collect();
        if components.iter().any(|component| component == "..") {
            return Err("write the folder without ..");
        }
        if components.iter().any(|component| component.contains('*')) {
            return Err("is a folder, not a glob; everything below it is covered already");
        }
        if path.ends_with(',') || path.contains(" //") {
            return Err("ends in a comma or holds a // comment; if the folder's name ends so, put a slash after it");
        }
        Ok(Self(components))
    }

    /// Whether the path is this folder or lies below it. `None` if that depends on who reads the path.
    pub fn holds(&self, path: &str) -> Option<bool> {
        // `shared` counts the leading components that the path so far has in common with the folder.
        let (mut depth, mut shared) = (0_usize, 0);
        for component in components(path)? {
            if component == ".." {
                depth = depth.saturating_sub(1);
                shared = shared.min(depth);
            } else {
                if shared == depth && self.0.get(depth).is_some_and(|own| own == component) {
                    shared += 1;
                }
                depth += 1;
            }
        }
        Some(shared == self.0.len())
    }
}

/// C ends a path at NUL, and Windows splits it at a backslash.
fn components(path: &str) -> Option<impl Iterator<Item = &str>> {
    let is_plain = path.starts_with('/') && memchr::memchr2(b'\0', b'\\', path.as_bytes()).is_none();
    is_plain.then(|| path.split('/').filter(|component| !matches!(*component, "" | ".")))
}
