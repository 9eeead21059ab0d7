//! Line icons on a grid of 16. Each stands beside a word, so screen readers skip them.

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub enum Glyph {
    Activity,
    Alert,
    Ban,
    Check,
    ChevronDown,
    Clock,
    Close,
    Copy,
    Cross,
    Layers,
    Minus,
    Question,
    SignOut,
    Tick,
    User,
}

macro_rules! in_a_circle {
    ($path:literal) => {
        concat!("M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5", $path)
    };
}

#[component]
pub fn Icon(glyph: Glyph) -> impl IntoView {
    let path = match glyph {
        Glyph::Activity => "M1.5 8h3l2-5 3 10 2-5h3",
        Glyph::Alert => in_a_circle!("M8 5v3.5M8 11v.01"),
        Glyph::Ban => in_a_circle!("M3.6 3.6l8.8 8.8"),
        Glyph::Check => in_a_circle!("M5.4 8.2l1.8 1.8 3.4-3.8"),
        Glyph::ChevronDown => "M4.5 6.5l3.5 3.5 3.5-3.5",
        Glyph::Clock => in_a_circle!("M8 4.75V8l2.25 1.5"),
        Glyph::Close => "M4 4l8 8M12 4l-8 8",
        Glyph::Copy => "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
        Glyph::Cross => in_a_circle!("M6 6l4 4M10 6l-4 4"),
        Glyph::Layers => "M8 2l6 3.5-6 3.5-6-3.5zM2 10l6 3.5 6-3.5",
        Glyph::Minus => in_a_circle!("M5.5 8h5"),
        Glyph::Question => in_a_circle!("M6.3 6.4a1.75 1.75 0 1 1 2.5 1.6c-.5.3-.8.5-.8 1M8 11.2v.01"),
        Glyph::SignOut => "M6.5 2.5h-4v11h4M6.5 8h7M11 5.25L13.75 8 11 10.75",
        Glyph::Tick => "M3.5 8.5l3 3 6-7",
        Glyph::User => "M8 2.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 1 0 0-5.5M2.75 13.75c.5-4.5 10-4.5 10.5 0",
    };
    view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=path /></svg> }.into_any()
}
