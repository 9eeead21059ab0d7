//! Unified diffs of lines.
//!
//! `similar::TextDiff` chooses its algorithm as it runs, so all of them end up in the binary. This calls one.

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{DiffOp, DiffTag};

/// The hunks under the two texts' names. Empty if they are the same.
pub(crate) fn unified([old_name, new_name]: [&str; 2], old: &str, new: &str, context: usize) -> String {
    let changes = hunks(old, new, context);
    if changes.is_empty() { changes } else { format!("--- {old_name}\n+++ {new_name}\n{changes}") }
}

/// Each change, with `context` unchanged lines on either side.
pub fn hunks(old: &str, new: &str, context: usize) -> String {
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    let mut text = String::new();
    for hunk in similar::group_diff_ops(operations(&old, &new), context) {
        text.push_str(&format!("{}\n", UnifiedHunkHeader::new(&hunk)));
        for (tag, in_old, in_new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            let (before, after) = (old.get(in_old).unwrap_or_default(), new.get(in_new).unwrap_or_default());
            if tag == DiffTag::Equal {
                push_lines(&mut text, " ", before);
            } else {
                push_lines(&mut text, "-", before);
                push_lines(&mut text, "+", after);
            }
        }
    }
    text
}

fn operations<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<DiffOp> {
    let mut captured = Compact::new(Replace::new(Capture::new()), old, new);
    // Capturing cannot fail.
    _ = myers::diff(&mut captured, old, 0..old.len(), new, 0..new.len());
    captured.into_inner().into_inner().into_ops()
}

fn push_lines(text: &mut String, mark: &str, lines: &[&str]) {
    for line in lines {
        text.extend([mark, *line, "\n"]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_what_the_library_would() {
        let long = "a\nb\nc\nd\ne\nf\ng\nh\n";
        for (old, new) in [(long, long), ("", long), (long, ""), (long, "a\nB\nc\nd\ne\nf\ng\nh\ni\n")] {
            let expected =
                similar::TextDiff::from_lines(old, new).unified_diff().context_radius(1).header("x", "y").to_string();
            assert_eq!(unified(["x", "y"], old, new, 1), expected);
        }
    }
}
