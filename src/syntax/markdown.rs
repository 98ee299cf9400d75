//! A Markdown file's sections, each with its first paragraph.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{DOC_COLUMNS, Outline, Part, one_line};

pub fn outline(source: &str) -> Outline {
    let breaks: Vec<_> = source.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |offset: usize| breaks.partition_point(|&at| at < offset) + 1;
    let last_line = source.lines().count();
    let mut outline = Outline::default();
    // The sections that have not ended: their levels, and their positions in the outline.
    let mut open: Vec<(_, usize)> = Vec::new();
    let (mut words, mut in_image) = (String::new(), false);
    for (event, range) in
        Parser::new_ext(source, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_TABLES).into_offset_iter()
    {
        match event {
            Event::Start(Tag::Heading { .. } | Tag::Paragraph) => words.clear(),
            Event::Start(Tag::Image { .. }) => in_image = true,
            Event::End(TagEnd::Image) => in_image = false,
            Event::Text(text) | Event::Code(text) if !in_image => words.push_str(&text),
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            Event::End(TagEnd::Heading(level)) => {
                let line = line_of(range.start);
                while let Some((_, ended)) = open.pop_if(|(above, _)| *above >= level) {
                    outline.parts[ended].lines[1] = line - 1;
                }
                open.push((level, outline.parts.len()));
                let name = one_line([&*words], DOC_COLUMNS / 4);
                outline.parts.push(Part { name, signature: None, doc: String::new(), lines: [line, last_line] });
            }
            Event::End(TagEnd::Paragraph) if words.contains(char::is_alphanumeric) => {
                let section = outline.parts.last_mut().map(|part| &mut part.doc);
                for doc in section.into_iter().chain([&mut outline.doc]).filter(|doc| doc.is_empty()) {
                    *doc = one_line([&*words], DOC_COLUMNS);
                }
            }
            _ => {}
        }
    }
    outline
}
