mod rights;
pub use rights::{Right, Role};
