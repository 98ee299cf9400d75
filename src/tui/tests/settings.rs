//! Themes and keymaps.

use std::fs;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use strum::VariantArray;

use super::fixture::App;
use crate::config::Home;
use crate::tui::colours::{Colours, Depth};
use crate::tui::keys::{Action, Key, Keymap};
use crate::tui::messages::Effect;
use crate::tui::model::Tab;
use crate::tui::theme::{Role, Theme};

fn painted(theme: &Theme, style: Style, depth: Depth) -> ratatui::buffer::Cell {
    let mut buffer = Buffer::empty(Rect::new(0, 0, 1, 1));
    buffer.set_style(buffer.area, style);
    theme.paint(&mut buffer, Colours { depth, background: None });
    buffer.content.remove(0)
}

/// As WCAG defines it.
fn contrast(colours: [Color; 2]) -> f64 {
    let linear = |part: u8| match f64::from(part) / 255.0 {
        part @ ..=0.04045 => part / 12.92,
        part => ((part + 0.055) / 1.055).powf(2.4),
    };
    let [a, b] = colours.map(|colour| match colour {
        Color::Rgb(red, green, blue) => 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue) + 0.05,
        other => panic!("{other} is not a colour of the theme's own"),
    });
    a.max(b) / a.min(b)
}

#[test]
fn every_theme_in_the_folder_loads_is_legible_and_fits_the_terminal() {
    let home = Home::at("unused");
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/themes")).unwrap();
    assert_eq!(Theme::names(&home).len(), folder.count());
    for name in Theme::names(&home) {
        let theme = Theme::load(&name, &home).unwrap();
        for &role in Role::VARIANTS {
            let colours = |depth| {
                let cell = painted(&theme, role.into(), depth);
                [cell.fg, cell.bg]
            };
            assert_eq!(colours(Depth::None), [Color::Reset; 2]);
            assert!(!colours(Depth::Sixteen).iter().any(|it| matches!(it, Color::Rgb(..) | Color::Indexed(_))));
            if name != "default" && role != Role::Border {
                let least = if name == "high-contrast" { 7.0 } else { 4.5 };
                assert!(contrast(colours(Depth::Full)) >= least, "{role:?} in {name}");
            }
        }
        assert!(!painted(&theme, Role::AddedWord.into(), Depth::None).modifier.is_empty(), "{name}");
    }
}

#[test]
fn the_picker_previews_a_theme_until_it_is_left() {
    let mut app = App::new("Greet");
    let background = |app: &mut App, keys| app.press(keys).screen(80, 24).buffer()[(0, 5)].bg;
    assert_ne!(background(&mut app, "T down"), Color::Reset);
    assert_eq!(background(&mut app, "esc"), Color::Reset);
    assert!(
        matches!(&app.press("T").type_in("pap").effects_of("enter")[..], [Effect::UseTheme(name)] if name == "paper")
    );
    assert_ne!(background(&mut app, ""), Color::Reset);
}

fn home_with(file: &str, text: &str) -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("themes")).unwrap();
    fs::write(folder.path().join(file), text).unwrap();
    let home = Home::at(folder.path());
    (folder, home)
}

#[test]
fn a_broken_theme_or_keymap_names_its_file_and_line() {
    for (text, fault) in [
        ("\nerror = \"reed\"", "mine.toml:2: `reed` is not a colour"),
        ("key = \"red\"\n\nerrors = \"red\"", "mine.toml:3: `errors` is not a role"),
        ("selected = \"on red/200\"", "mine.toml:1: `red/200` is not a tint"),
        ("\n\nkey = red", "mine.toml:3:"),
    ] {
        let message = Theme::load("mine", &home_with("themes/mine.toml", text).1).unwrap_err().message;
        assert!(message.contains(fault), "{message}");
    }
    for (text, fault) in [
        ("quit = \"Q\"\nflee = \"F\"", "keys.toml:2: `flee` is not an action"),
        ("\nquit = \"super+q\"", "keys.toml:2: `super+q` is not a key"),
        ("quit = \"z\"\n\napprove = [\"A\", \"z\"]", "keys.toml:3: `z` is given to `quit` too"),
        ("\nquit = 3", "keys.toml:2: give a key in quotes"),
    ] {
        let message = Keymap::load(&home_with("keys.toml", text).1).err().unwrap().message;
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_rebound_key_works_and_is_the_one_shown() {
    let mut app = App::new("Greet");
    app.model.shared.keymap =
        Keymap::load(&home_with("keys.toml", "\u{feff}Retry = \"Ctrl+R\"\r\ncopy = \"x\"\r\n").1).unwrap();
    assert!(app.effects_of("3 r").is_empty() && app.shows("Press ctrl+r to retry") && app.shows("ctrl+r retry"));
    assert!(matches!(app.effects_of("ctrl+r x")[..], [Effect::Retry(_), Effect::Copy(_)]));
    assert_eq!(app.model.shared.keymap.action_for(Key::parse("ctrl+7").unwrap(), Tab::Lanes), Some(Action::Shell));
}

#[test]
fn no_default_key_hides_another() {
    let keymap = Keymap::default();
    for (binding, &tab) in keymap.0.iter().flat_map(|binding| Tab::VARIANTS.iter().map(move |tab| (binding, tab))) {
        let applies = binding.tabs.is_empty() || binding.tabs.contains(&tab);
        let works = |key: &Key| keymap.action_for(*key, tab) == Some(binding.action);
        assert!(!binding.keys.is_empty() && (!applies || binding.keys.iter().all(works)), "{} in {tab}", binding.name);
    }
}

#[test]
fn the_key_reference_is_the_keymap() {
    let rows = Keymap::default().0.into_iter().map(|binding| {
        let tabs: Vec<_> = binding.tabs.iter().map(Tab::to_string).collect();
        let keys: Vec<_> = binding.keys.iter().map(|key| format!("`{key}`")).collect();
        let tabs = if tabs.is_empty() { "all".to_owned() } else { tabs.join(", ") };
        format!("| {} | {} | {tabs} | `{}` |\n", keys.join(" "), binding.help, binding.name)
    });
    super::check_table("keys.md", &rows.collect::<String>());
}
