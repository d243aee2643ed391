//! Every relative link leads to a file, and to a heading if it names one.

use pulldown_cmark::{Event, Tag, TagEnd};

use super::{Findings, Page};

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut headings, mut open) = (Vec::new(), None);
    for (event, _) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => open = Some(String::new()),
            Event::Text(text) | Event::Code(text) => {
                open.iter_mut().for_each(|heading| heading.push_str(&text))
            }
            Event::End(TagEnd::Heading(_)) => headings.extend(open.take()),
            _ => {}
        }
    }
    let is_dropped = |character: char| !character.is_alphanumeric() && !"-_".contains(character);
    headings.iter().map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

fn follow(page: &Page, link: &str) -> Result<(), String> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    if !target.exists() {
        return Err(format!("there is no {file}"));
    }
    let is_found = anchor.is_empty() || anchors(&Page::read(target)).iter().any(|found| found == anchor);
    is_found.then_some(()).ok_or(format!("there is no heading {link}"))
}

#[test]
fn relative_links_resolve() {
    let mut findings = Findings::default();
    for page in Page::all() {
        for (event, offset) in page.events() {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
                && !dest_url.contains(':')
            {
                findings.note(&page.place(offset), follow(&page, &dest_url));
            }
        }
    }
    findings.expect_none_among(50);
}
