mod class;
pub use class::ToolClass;
