//! The app's state, and what every tab may read.

use std::cell::{Cell, LazyCell, RefCell};
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use ratatui::layout::Rect;

use super::board::Board;
use super::colours::Colours;
use super::dialogs::{Dialog, Prompt};
use super::keys::{Action, Keymap};
use super::messages::{Crew, Load};
use super::tabs::{Activity, Agents, Assist, Explore, Ladder, Lanes, Protocol, Review, TabView, Unclaimed};
use super::theme::Theme;
use super::widgets::Editor;
use crate::protocol::{AgentId, Level, Scope, Timestamp, age};

/// A wait shorter than this shows nothing, so that quick loads do not flicker.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(200);
const SPINNER_STEP_MS: i64 = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Tab {
    Explore,
    Activity,
    Lanes,
    Ladder,
    Protocol,
    Review,
    Assist,
    Unclaimed,
    Agents,
}

/// What the mouse does in a part of the screen.
#[derive(Clone, Copy)]
pub enum Target {
    Click(Action),
    /// The wheel scrolls this rather than the list.
    SidePane,
}

#[derive(Debug, Clone)]
pub struct HubState {
    pub address: crate::forge::HubAddress,
    /// Nobody, without a login.
    pub me: Option<AgentId>,
    pub is_from_a_variable: bool,
    pub trouble: Option<crate::error::ErrorKind>,
}

pub struct Shared {
    pub board: Board,
    pub keymap: Keymap,
    pub me: AgentId,
    pub hub: Option<HubState>,
    /// Counts the times that the user has logged in or out.
    pub logins: u64,
    pub now: Timestamp,
    /// Finding the system's takes as long as the first frame does.
    pub zone: LazyCell<TimeZone>,
    pub crew: Crew,
    pub jobs: usize,
    /// Which Asks are for this process.
    pub scope: Scope,
    /// What this process's workers write with.
    pub author: String,
    /// When a key was last pressed, or the app began.
    pub last_input: Timestamp,
    pub input_before: Timestamp,
    /// Filled by each draw.
    pub targets: RefCell<Vec<(Rect, Target)>>,
    /// Set by each draw: how soon the screen would read differently with no news.
    pub stale_in: Cell<Option<Duration>>,
}

impl Shared {
    pub fn new(keymap: Keymap, me: AgentId, now: Timestamp, zone: fn() -> TimeZone) -> Self {
        let (board, targets, stale_in) = Default::default();
        let (crew, author, zone) = (Crew::Off, String::new(), LazyCell::new(zone));
        Self {
            board,
            keymap,
            me,
            hub: None,
            logins: 0,
            now,
            zone,
            crew,
            jobs: 1,
            scope: Scope::All,
            author,
            last_input: now,
            input_before: now,
            targets,
            stale_in,
        }
    }

    /// The user may go by another name on the hub.
    pub fn is_me(&self, agent: &AgentId) -> bool {
        *agent == self.me || self.hub.as_ref().is_some_and(|hub| hub.me.as_ref() == Some(agent))
    }

    pub fn redraw_in(&self, wait: Duration) {
        self.stale_in.set(Some(self.stale_in.get().map_or(wait, |known| known.min(wait))));
    }

    pub fn since(&self, then: Timestamp) -> Duration {
        self.now.duration_since(then).try_into().unwrap_or_default()
    }

    pub fn age(&self, then: Timestamp) -> String {
        let elapsed = self.since(then).as_millis() as u64;
        let unit = [86_400_000, 3_600_000, 60_000].into_iter().find(|unit| elapsed >= *unit).unwrap_or(1000);
        self.redraw_in(Duration::from_millis(unit - elapsed % unit));
        age(then, self.now)
    }

    pub fn spinner(&self) -> &'static str {
        self.redraw_in(Duration::from_millis(SPINNER_STEP_MS as u64));
        ["◐", "◓", "◑", "◒"][(self.now.as_millisecond() / SPINNER_STEP_MS).rem_euclid(4) as usize]
    }

    pub fn clock(&self, at: Timestamp) -> String {
        self.zone.to_datetime(at).strftime("%H:%M:%S").to_string()
    }

    pub fn on(&self, area: Rect, target: Target) {
        self.targets.borrow_mut().push((area, target));
    }

    /// What a view says while it waits.
    pub fn loading(&self, message: &'static str) -> &'static str {
        let wait = NOTICEABLE_WAIT.checked_sub(self.since(self.last_input)).filter(|wait| !wait.is_zero());
        wait.inspect(|wait| self.redraw_in(*wait)).map_or(message, |_| "")
    }

    /// What an empty view says, unless there is something more basic to say first.
    pub fn when_empty(&self, message: &str) -> String {
        self.keymap.spell(match (self.board.is_loaded, self.board.repos.is_empty()) {
            (false, _) => self.loading("Reading the queue…"),
            (_, true) => "No repo is being watched\nLink or track one in the explore tab.",
            _ => message,
        })
    }
}

pub struct Status {
    pub level: Level,
    pub text: String,
    pub at: Timestamp,
}

pub struct Model {
    pub shared: Shared,
    pub theme: Theme,
    pub colours: Colours,
    pub tabs: Vec<Tab>,
    pub tab: Tab,
    pub explore: Explore,
    pub activity: Activity,
    pub lanes: Lanes,
    pub ladder: Ladder,
    pub protocol: Protocol,
    pub review: Review,
    pub assist: Assist,
    pub unclaimed: Unclaimed,
    pub agents: Agents,
    pub dialog: Option<Dialog>,
    /// The prompts that were left with text in them.
    drafts: Vec<Prompt>,
    /// The tab's query, while it is being typed.
    pub query: Option<Editor>,
    pub status: Option<Status>,
    /// Always on screen.
    pub banner: Option<String>,
    /// What the backend has been asked to load.
    pub requested: Vec<Load>,
}

impl Model {
    pub fn new(shared: Shared, theme: Theme, colours: Colours, tabs: Vec<Tab>, folder: PathBuf) -> Self {
        let (activity, lanes, ladder, protocol, review, assist, unclaimed, agents) = Default::default();
        let (dialog, drafts, query, status, banner, requested) = Default::default();
        let (tab, explore) = (tabs.first().copied().unwrap_or(Tab::Lanes), Explore::at(folder));
        Self {
            shared,
            theme,
            colours,
            tabs,
            tab,
            explore,
            activity,
            lanes,
            ladder,
            protocol,
            review,
            assist,
            unclaimed,
            agents,
            dialog,
            drafts,
            query,
            status,
            banner,
            requested,
        }
    }

    pub fn current(&self) -> &dyn TabView {
        match self.tab {
            Tab::Explore => &self.explore,
            Tab::Activity => &self.activity,
            Tab::Lanes => &self.lanes,
            Tab::Ladder => &self.ladder,
            Tab::Protocol => &self.protocol,
            Tab::Review => &self.review,
            Tab::Assist => &self.assist,
            Tab::Unclaimed => &self.unclaimed,
            Tab::Agents => &self.agents,
        }
    }

    pub fn current_mut(&mut self) -> (&mut dyn TabView, &Shared) {
        let tab: &mut dyn TabView = match self.tab {
            Tab::Explore => &mut self.explore,
            Tab::Activity => &mut self.activity,
            Tab::Lanes => &mut self.lanes,
            Tab::Ladder => &mut self.ladder,
            Tab::Protocol => &mut self.protocol,
            Tab::Review => &mut self.review,
            Tab::Assist => &mut self.assist,
            Tab::Unclaimed => &mut self.unclaimed,
            Tab::Agents => &mut self.agents,
        };
        (tab, &self.shared)
    }

    /// Opens `dialog`, with what was typed in it when it was last left.
    pub fn open(&mut self, mut dialog: Dialog) {
        self.leave_the_dialog();
        if let Dialog::Prompt(fresh) = &mut dialog
            && let Some(at) = self.drafts.iter().position(|it| it.purpose.is_like(&fresh.purpose))
        {
            fresh.editor = self.drafts.swap_remove(at).editor;
        }
        self.dialog = Some(dialog);
    }

    pub fn leave_the_dialog(&mut self) {
        if let Some(Dialog::Prompt(prompt)) = self.dialog.take()
            && prompt.is_worth_keeping()
        {
            self.drafts.push(*prompt);
        }
    }

    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        self.status = Some(Status { level, text: text.into(), at: self.shared.now });
    }

    /// Whether Enter would send a text of several lines.
    pub fn is_composing(&self) -> bool {
        matches!(self.dialog, Some(Dialog::Prompt(_))) || self.is_in_composer()
    }

    /// Whether letters are typed into the chat, rather than taken as commands.
    pub fn is_in_composer(&self) -> bool {
        self.tab == Tab::Assist && self.dialog.is_none() && self.assist.has_focus()
    }
}
