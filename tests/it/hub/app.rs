//! The full-screen app, with a hub.

use super::*;

#[test]
fn top_browses_public_repos_with_no_login_then_logs_in_tracks_and_logs_out() {
    let (team, other) = (Team::new(), World::empty());
    team.zz(&["repo", "create", "open-book", "--public", "--description", "Anyone may read"]).ok();
    team.zz(&["repo", "ask", "open-book", "Turn the page"]).ok();
    team.zz(&["repo", "grant", OTHER, "viewer"]).ok();
    other.set_env("ZZ_API_BASE", &team.hub.url);
    let mut app = Terminal::open(&other, &["top"]);
    app.wait_for("logged out").wait_for("you@example.com/open-book").wait_for("Anyone may read");
    assert_lacks(&app.screen().contents(), APP);

    let shown = app.press("l").wait_for("/login/").screen().contents();
    let path = &shown[shown.find("/login/").unwrap()..][..39];
    Api::browser_of(&team.hub, &team, OTHER).submit(path, "").is(200);
    app.wait_for("other on hub")
        .wait_for(APP)
        .press("/book")
        .wait_until_gone(APP)
        .press("\r")
        .press("t")
        .wait_for("Watching");
    app.press("2").wait_for("turn-page");
    assert_eq!(other.json(&["ask", "list"])[0]["payload"]["description"], "Turn the page");

    app.press("l").wait_for("Log out?").press("y").wait_for("logged out");
    assert!(!other.exists("../home/.zz/credentials.json"));
}

#[test]
fn a_lost_hub_shows_as_such_and_its_feed_goes_on_where_it_was() {
    let Team { world, hub } = Team::new();
    world.post("first task");
    let mut app = Terminal::open(&world, &["top"]);
    app.wait_for("first-task").press("4").wait_for("first task");
    let (place, address) = (hub.place.clone(), hub.address().to_owned());
    drop(hub);
    app.wait_for("hub lost").wait_for("first task");

    let _hub = Hub::start_at(&world, place, &address, &[]);
    world.post("second task");
    let shown = app.wait_for("second task").wait_until_gone("hub lost").screen().contents();
    assert_eq!([shown.matches("first task").count(), shown.matches("second task").count()], [1, 1]);
}
