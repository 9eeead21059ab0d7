//! Line icons on a grid of 16. Each stands beside a word, so screen readers skip them.

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Glyph {
    Activity,
    Alert,
    Ban,
    Bot,
    Chart,
    Check,
    ChevronDown,
    Clock,
    Close,
    Copy,
    Cross,
    Download,
    Graph,
    Home,
    Key,
    Layers,
    Ledger,
    Minus,
    Plug,
    Plus,
    Question,
    Route,
    Shield,
    SignOut,
    Sliders,
    Speech,
    Tick,
    User,
    Wrench,
}

macro_rules! in_a_circle {
    ($path:literal) => {
        concat!("M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5", $path)
    };
}

#[component]
pub fn Icon(glyph: Glyph) -> impl IntoView {
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=glyph.path() /></svg> }.into_any()
}

impl Glyph {
    pub fn path(self) -> &'static str {
        match self {
            Glyph::Activity => "M1.5 8h3l2-5 3 10 2-5h3",
            Glyph::Alert => in_a_circle!("M8 5v3.5M8 11v.01"),
            Glyph::Ban => in_a_circle!("M3.6 3.6l8.8 8.8"),
            Glyph::Bot => {
                "M4 5h8a1.5 1.5 0 0 1 1.5 1.5v5.5a1.5 1.5 0 0 1-1.5 1.5H4A1.5 1.5 0 0 1 2.5 12V6.5A1.5 1.5 0 0 1 4 5M8 5V2.25M6 8.5v1.25M10 8.5v1.25"
            }
            Glyph::Chart => "M2.5 2.5v11h11M6 10.5v-3M9 10.5v-6M12 10.5V6.5",
            Glyph::Check => in_a_circle!("M5.4 8.2l1.8 1.8 3.4-3.8"),
            Glyph::ChevronDown => "M4.5 6.5l3.5 3.5 3.5-3.5",
            Glyph::Clock => in_a_circle!("M8 4.75V8l2.25 1.5"),
            Glyph::Close => "M4 4l8 8M12 4l-8 8",
            Glyph::Copy => "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
            Glyph::Cross => in_a_circle!("M6 6l4 4M10 6l-4 4"),
            Glyph::Download => "M8 2.5v8M5 7.5l3 3 3-3M2.75 13.5h10.5",
            Glyph::Graph => "M1.75 6h4v4h-4zM10.25 2h4v4h-4zM10.25 10h4v4h-4zM5.75 8H8M10.25 4H8v8h2.25",
            Glyph::Home => "M2.5 7L8 2.25 13.5 7v6.5H10v-4H6v4H2.5z",
            Glyph::Key => "M5.25 8a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 1 0 0-5.5M7.25 8.75l6-6M11 5l2 2",
            Glyph::Ledger => "M3.5 2h9v12h-9zM6 5.25h4M6 8h4M6 10.75h2.25",
            Glyph::Plug => "M6 1.75V5M10 1.75V5M4 5h8v2.5a4 4 0 0 1-8 0zM8 11.5v2.75",
            Glyph::Plus => "M8 3.5v9M3.5 8h9",
            Glyph::Route => {
                "M3.5 2a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M12.5 11a1.5 1.5 0 1 0 0 3a1.5 1.5 0 1 0 0-3M5 3.5h6a2.25 2.25 0 0 1 0 4.5H5a2.25 2.25 0 0 0 0 4.5h6"
            }
            Glyph::Shield => "M8 1.75l5 1.75v4c0 3.25-2 5.5-5 6.75c-3-1.25-5-3.5-5-6.75v-4z",
            Glyph::Sliders => {
                "M2.5 4.5H9a1.75 1.75 0 1 0 3.5 0a1.75 1.75 0 1 0-3.5 0M12.5 4.5h1M13.5 11.5H7a1.75 1.75 0 1 0-3.5 0a1.75 1.75 0 1 0 3.5 0M3.5 11.5h-1"
            }
            Glyph::Speech => "M2.5 3h11v8H7.5l-3 2.5V11h-2z",
            Glyph::Wrench => {
                "M13.6 4.4a3.5 3.5 0 0 1-4.6 4.4l-4.4 4.6a1.4 1.4 0 0 1-2-2L7.2 7a3.5 3.5 0 0 1 4.4-4.6L9.5 4.6l1.9 1.9z"
            }
            Glyph::Layers => "M8 2l6 3.5-6 3.5-6-3.5zM2 10l6 3.5 6-3.5",
            Glyph::Minus => in_a_circle!("M5.5 8h5"),
            Glyph::Question => in_a_circle!("M6.3 6.4a1.75 1.75 0 1 1 2.5 1.6c-.5.3-.8.5-.8 1M8 11.2v.01"),
            Glyph::SignOut => "M6.5 2.5h-4v11h4M6.5 8h7M11 5.25L13.75 8 11 10.75",
            Glyph::Tick => "M3.5 8.5l3 3 6-7",
            Glyph::User => "M8 2.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 1 0 0-5.5M2.75 13.75c.5-4.5 10-4.5 10.5 0",
        }
    }
}
