//! The parts that pages are made of. `docs/dashboard.md` lists them.

mod badge;
mod chart;
mod empty;
mod form;
mod form_builder;
mod icon;
mod json;
mod layout;
mod menu;
mod navigation;
mod numbers;
mod page;
mod panel;
mod parts;
mod table;
mod text;
mod time;
mod timeline;

pub use badge::{Badge, Status, Tone};
pub use chart::{Unit, bar_chart, pie_chart, trend_chart};
pub use empty::{empty, no_match};
pub use form::{Field, Form, Notice};
pub use form_builder::{Choice, FormBuilder, choices, options, variants};
pub use icon::{Glyph, Icon};
pub use json::json_block;
pub use layout::{Card, Layout, Section};
pub use menu::{Menu, MenuLink, any_of, filter_menu, query_form, search_box, segments};
pub use navigation::Destination;
pub use numbers::*;
pub use panel::{Fact, Facts, SidePanel};
pub use parts::*;
pub use table::{Column, Row, pager, table};
pub use text::{Diff, Prose, Visible, copy_button, copyable, listing, shown_once};
pub use time::{Moment, duration};
pub use timeline::timeline;
