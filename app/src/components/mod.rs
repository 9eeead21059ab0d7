//! The parts that pages are made of. `docs/dashboard.md` lists them.

mod badge;
mod empty;
mod form;
mod icon;
mod json;
mod layout;
mod menu;
mod navigation;
mod panel;
mod table;
mod text;
mod time;

pub use badge::{Badge, Status, Tone};
pub use empty::{Command, EmptyState};
pub use form::{Field, Form, Notice};
pub use icon::{Glyph, Icon};
pub use json::JsonBlock;
pub use layout::{Card, Layout, Section};
pub use menu::{Menu, MenuLink};
pub use navigation::Destination;
pub use panel::{Fact, Facts, SidePanel};
pub use table::{Column, Pager, Row, Table};
pub use text::{Copyable, Prose, Visible};
pub use time::{Moment, duration};
