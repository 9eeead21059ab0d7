//! Splits a plan's text into its front matter and the instructions of its agents.

use super::Problem;

const FENCE: &str = "---";

pub(super) struct Parts<'a> {
    /// From the first line of the file, so that its line numbers are the file's.
    pub front_matter: String,
    pub sections: Vec<Section<'a>>,
}

/// What stands under `## Agent: <id>`.
pub(super) struct Section<'a> {
    pub id: String,
    pub line: usize,
    /// The line of a heading that ends it and names no agent.
    pub cut_at: Option<usize>,
    lines: Vec<&'a str>,
}

/// LF endings, no BOM and one final newline.
pub(super) fn normalized(source: &str) -> String {
    let text = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    format!("{}\n", text.trim_end_matches('\n'))
}

pub(super) fn split(text: &str) -> Result<Parts<'_>, Problem> {
    let problem = |line, message: &str| Problem { line: Some(line), key: String::new(), message: message.into() };
    let mut lines = text.lines().zip(1..).skip_while(|(line, _)| line.trim().is_empty());
    let (_, opening) = (lines.next().filter(|(line, _)| line.trim_end() == FENCE))
        .ok_or_else(|| problem(1, "a plan starts with YAML between two lines of ---"))?;
    let (_, closing) = (lines.find(|(line, _)| line.trim_end() == FENCE))
        .ok_or_else(|| problem(opening, "the YAML that starts here needs a line of --- after it"))?;
    let front_matter = text.lines().take(closing - 1).flat_map(|line| [line, "\n"]).collect();
    Ok(Parts { front_matter, sections: sections(lines) })
}

fn sections<'a>(lines: impl Iterator<Item = (&'a str, usize)>) -> Vec<Section<'a>> {
    let mut sections = Vec::new();
    let mut current: Option<Section> = None;
    let mut open_fence: Option<&str> = None;
    for (line, number) in lines {
        let markup = if line.starts_with("    ") { "" } else { line.trim_start_matches(' ').trim_end() };
        match (open_fence, code_fence(markup)) {
            (Some(opening), Some(fence)) if fence == markup && fence.starts_with(opening) => open_fence = None,
            (Some(_), _) => {}
            (None, Some(fence)) => open_fence = Some(fence),
            (None, None) => {
                if let Some((marks @ ("#" | "##"), title)) = markup.split_once([' ', '\t']) {
                    let id = agent_id(title).filter(|_| marks == "##");
                    let cut_at = id.is_none().then_some(number);
                    sections.extend(current.take().map(|ended| Section { cut_at, ..ended }));
                    current = id.map(|id| Section { id, line: number, cut_at: None, lines: Vec::new() });
                    continue;
                }
            }
        }
        if let Some(section) = &mut current {
            section.lines.push(line);
        }
    }
    sections.extend(current);
    sections
}

/// The run of backticks or tildes that starts the line, if it makes a code fence.
fn code_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    let is_inline_code = mark == '`' && rest.contains('`');
    line.strip_suffix(rest).filter(|fence| fence.len() >= 3 && !is_inline_code)
}

fn agent_id(title: &str) -> Option<String> {
    let (word, id) = title.split_once(':')?;
    word.trim().eq_ignore_ascii_case("agent").then(|| id.trim_end_matches('#').trim().to_lowercase())
}

impl Section<'_> {
    pub fn text(&self) -> String {
        self.lines.join("\n").trim().into()
    }
}

/// A plan's text in the parts that an editor changes.
pub(crate) struct Outline {
    pub front_matter: String,
    /// From the line that ends the front matter.
    pub body: String,
    /// Each agent's id, and the lines of `body` that its heading and instructions take.
    pub sections: Vec<(String, std::ops::Range<usize>)>,
}

impl Outline {
    pub fn of(source: &str) -> Result<Self, Problem> {
        let text = normalized(source);
        let Parts { front_matter, sections } = split(&text)?;
        let first = front_matter.lines().count() + 1;
        let sections = sections.into_iter().map(|it| (it.id, it.line - first..it.line - first + it.lines.len() + 1));
        Ok(Self {
            body: text.split_inclusive('\n').skip(first - 1).collect(),
            sections: sections.collect(),
            front_matter,
        })
    }
}
