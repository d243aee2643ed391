//! The frame around every screen: the tabs, the banners, the notice and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget};

use super::{App, help};
use crate::format::preview;
use crate::keymap::{self, Action, Motion, Place, Way};
use crate::screens::Prompt;
use crate::theme::{self, ACCENT, FAINT};
use crate::widgets::paint;
use crate::widgets::wrap::wrap;

const NAME: &str = " reach ";
const TABS: [Place; 4] = [Place::Traces, Place::Overview, Place::Approvals, Place::Failures];
const MAX_BANNER_ROWS: usize = 8;

/// The parts of the window, from top to bottom.
struct Bands {
    tabs: Rect,
    banners: Rect,
    body: Rect,
    footer: Rect,
}

/// The tab under the pointer.
pub(super) fn tab_at(at: Position) -> Option<Place> {
    let mut end = NAME.len();
    let is_on_tabs = at.y == 0 && usize::from(at.x) >= end;
    TABS.into_iter().filter(|_| is_on_tabs).find(|place| {
        end += tab(*place, false).iter().map(Span::width).sum::<usize>();
        usize::from(at.x) < end
    })
}

fn tab(place: Place, is_shown: bool) -> Vec<Span<'static>> {
    let style = if is_shown { ACCENT.bold().underlined() } else { theme::PLAIN };
    let binding = keymap::for_action(Action::Show(place));
    binding
        .into_iter()
        .flat_map(|binding| {
            [Span::styled(format!("  {} ", binding.keys[0]), FAINT), Span::styled(binding.label, style)]
        })
        .collect()
}

impl App {
    pub(super) fn layout(&mut self) {
        let body = self.bands().body;
        let Some(screen) = self.screens.last_mut() else { return };
        screen.layout(body, &self.context);
        if let Some(reader) = &mut self.help {
            reader.layout(body, None, |document| {
                help::write(document, self.preface.as_deref(), screen.place())
            });
        }
    }

    /// Draws everything, and returns where the text cursor belongs.
    pub(crate) fn draw(&self, buffer: &mut Buffer) -> Option<Position> {
        let Bands { tabs, banners, body, footer } = self.bands();
        let screen = self.screens.last()?;
        self.draw_tabs(buffer, tabs);
        for (line, row) in self.banners().iter().zip(banners.rows()) {
            paint::line(buffer, paint::padded(row), line);
        }
        match &self.help {
            Some(reader) => reader.draw(buffer, "Keys".into(), true),
            None => screen.draw(buffer, body, &self.context),
        }
        self.draw_notice(buffer, body);
        if let Some(prompt) = &self.context.prompt {
            return Some(draw_prompt(buffer, paint::padded(footer), prompt));
        }
        let in_help = vec![Action::Move(Motion::Row(Way::Next)), Action::Back];
        draw_footer(buffer, footer, &if self.help.is_some() { in_help } else { screen.hints() });
        None
    }

    fn bands(&self) -> Bands {
        let (tabs, rest) = paint::split_top(self.area, 1);
        let (rest, footer) = paint::split_top(rest, rest.height.saturating_sub(1));
        let (banners, body) = paint::split_top(rest, (self.banners().len() as u16).min(rest.height / 2));
        Bands { tabs, banners, body, footer }
    }

    fn banners(&self) -> Vec<Line<'static>> {
        let width = paint::padded(self.area).width;
        let banner = |title: &'static str, text: &str| {
            let mut lines = text.lines().map(|line| Line::styled(line.to_owned(), theme::BAD));
            let mut first = lines.next().unwrap_or_default();
            first.spans.splice(..0, [Span::styled(title, theme::BAD.bold().reversed()), Span::raw(" ")]);
            [first]
                .into_iter()
                .chain(lines)
                .flat_map(|line| wrap(&line, width, 0))
                .take(MAX_BANNER_ROWS)
                .collect::<Vec<_>>()
        };
        let lost = self
            .link
            .iter()
            .filter_map(|link| link.as_ref().err())
            .flat_map(|why| banner(" ✗ Not connected, retrying ", &why.to_string()));
        lost.chain(self.rules_failure.iter().flat_map(|why| banner(" ✗ Policies not reloaded ", why)))
            .collect()
    }

    fn draw_tabs(&self, buffer: &mut Buffer, area: Rect) {
        let places: Vec<Place> = self.screens.iter().map(|screen| screen.place()).collect();
        let shown = places.get(1).filter(|place| TABS.contains(place)).unwrap_or(&Place::Traces);
        let mut line = Line::from(Span::styled(NAME, ACCENT.bold().reversed()));
        line.extend(TABS.into_iter().flat_map(|place| tab(place, place == *shown)));
        let source = match (&self.context.file, &self.link) {
            (Some(file), _) => {
                Span::styled(format!("{} ", preview(file.rsplit('/').next().unwrap_or(file), 22)), FAINT)
            }
            (None, None) => Span::styled("○ connecting ", FAINT),
            (None, Some(Ok(()))) => Span::styled("● live ", theme::GOOD),
            (None, Some(Err(_))) => Span::styled("✗ offline ", theme::BAD),
        };
        paint::line(buffer, area, &line);
        if usize::from(area.width) > line.width() + source.width() {
            paint::right(buffer, area, &source.into());
        }
    }

    /// Over the foot of the screen, so that nothing moves when it comes and goes.
    fn draw_notice(&self, buffer: &mut Buffer, body: Rect) {
        let (text, style) = match (&self.context.notice, &self.context.prompt) {
            (Some(notice), _) if notice.is_failure => (format!("✗ {}", notice.text), theme::BAD),
            (Some(notice), _) => (notice.text.clone(), theme::GOOD),
            (None, Some(prompt)) => (prompt.hint.clone(), FAINT),
            (None, None) => return,
        };
        let lines = wrap(&Line::styled(preview(&text, 600), style), paint::padded(body).width, 0);
        let area = paint::split_top(body, body.height.saturating_sub(lines.len() as u16)).1;
        for (line, row) in lines.iter().zip(area.rows()) {
            Clear.render(row, buffer);
            paint::line(buffer, paint::padded(row), line);
        }
    }
}

/// As many of the hints as fit, and always the way to the rest.
fn draw_footer(buffer: &mut Buffer, area: Rect, hints: &[Action]) {
    let hint = |action: &Action| {
        let binding = keymap::for_action(*action)?;
        Some([
            Span::styled(format!(" {}", binding.keys[0]), ACCENT.bold()),
            Span::raw(format!(" {} ", binding.label)),
        ])
    };
    let always: Line<'_> = [Action::Help, Action::Quit].iter().filter_map(hint).flatten().collect();
    let room = paint::right(buffer, area, &always);
    let mut used = 0;
    let fitting = hints.iter().filter_map(hint).take_while(|spans| {
        used += spans.iter().map(Span::width).sum::<usize>();
        used <= usize::from(room.width)
    });
    paint::line(buffer, room, &fitting.flatten().collect());
}

fn draw_prompt(buffer: &mut Buffer, area: Rect, prompt: &Prompt) -> Position {
    let label = Line::styled(format!("{}: ", prompt.label), ACCENT.bold());
    let (label_area, field) =
        paint::split_right(area, area.width - paint::width(&label).min(area.width * 2 / 3));
    paint::line(buffer, label_area, &label);
    let scroll = prompt.input.visual_scroll(usize::from(field.width.saturating_sub(1)));
    Paragraph::new(prompt.input.value()).scroll((0, scroll as u16)).render(field, buffer);
    Position::new(field.x + prompt.input.visual_cursor().saturating_sub(scroll) as u16, field.y)
}
