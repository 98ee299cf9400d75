//! Signing in with a real browser, at a real OpenID Connect provider.

use super::*;

/// node's `oidc-provider`, with its own login pages. The name typed there is the address.
fn provider(world: &World, port: u16, hub: &str) -> Background {
    let script = format!(
        "import Provider from 'oidc-provider';
        new Provider('http://127.0.0.1:{port}', {{
            clients: [{{ client_id: 'zz', client_secret: 'a-secret', redirect_uris: ['{hub}/sign-in/callback'] }}],
            claims: {{ email: ['email', 'email_verified'] }},
            findAccount: (_, sub) => ({{ accountId: sub, claims: () => ({{ sub, email: sub, email_verified: !sub.startsWith('unverified') }}) }}),
        }}).listen({port}, '127.0.0.1', () => console.log('listening'));"
    );
    let folder =
        std::env::var("OIDC_PROVIDER_DIR").expect("OIDC_PROVIDER_DIR is where npm has installed oidc-provider");
    let server =
        world.start_program("sh", &["-c", r#"cd "$0" && exec node --input-type=module -e "$1""#, &folder, &script]);
    server.wait_for("listening");
    server
}

#[test]
#[ignore = "needs Chromium, its driver and oidc-provider"]
fn the_provider_lets_in_only_verified_addresses_that_are_allowed_or_invited() {
    let world = World::empty();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    world.set_env("ZZ_OIDC_CLIENT_SECRET", "a-secret");
    let hub = Hub::start(
        &world,
        &["--oidc", &format!("http://127.0.0.1:{port}"), "--client-id", "zz", "--allow", "example.com"],
    );
    let (_provider, browser) = (provider(&world, port, &hub.url), Browser::start(&world));
    assert!(hub.ready["invite"].is_null());
    let sign_in = |page: &str, address: &str| {
        browser.post("/goog/cdp/execute", json!({ "cmd": "Network.clearBrowserCookies", "params": {} }));
        browser
            .open(page)
            .click("Sign in with 127.0.0.1")
            .shows("Sign-in")
            .fill("login", address)
            .fill("password", "any");
        browser.click("Sign-in").click("Continue")
    };

    let page = format!("{}/sign-in", hub.url);
    sign_in(&page, "guest@example.org").shows("has not been invited");
    sign_in(&page, "unverified@example.com").shows("does not vouch for your address");
    hub.run(&world, &["invite", "guest@example.org"]).ok();
    sign_in(&page, "guest@example.org").shows("Sign out");
    browser.open(&format!("{page}/oidc")).shows("Sign out");
    browser.open(&format!("{page}/callback?code=stolen&state=theirs")).shows("began elsewhere");

    world.write_script("../open", "echo $1 >$SHARED/opened");
    world.set_env("BROWSER", world.root.join("open").display());
    let login = world.start(&["login", "--api-base", &hub.url]);
    wait_until("the browser is opened", || world.exists("../opened") && world.read("../opened").ends_with('\n'));
    sign_in(world.read("../opened").trim(), "You@Example.com").click("Log it in").shows("go back to the terminal");
    login.finish().ok().says("as you@example.com");

    hub.run(&world, &["remove", YOU]).ok();
    sign_in(&page, YOU).shows("has not been invited");
}

#[test]
#[ignore = "needs Chromium and its driver"]
fn the_first_invite_leads_to_the_repos_their_lanes_and_their_ladder() {
    let world = World::linked_here(&[]);
    let (hub, browser) = (Hub::start(&world, &[]), Browser::start(&world));
    world.propose("echo '<img src=x>' >x");
    let login = world.start(&["login", "--api-base", &hub.url]);
    login.wait_for("five minutes");
    browser.open(login.log().split_whitespace().find(|word| word.contains("/login/")).unwrap());
    browser
        .fill("link", &text(&hub.ready["invite"]))
        .click("Use the invite")
        .shows("You are the first")
        .fill("address", YOU);
    browser.click("Accept").click("Log it in");
    login.finish().ok();
    world.zz(&["repo", "publish"]).ok();

    browser
        .open(&hub.url)
        .click(APP)
        .shows("echo '<img src=x>' >x")
        .click("Ladder")
        .click("a.txt")
        .shows("by a parser");
    browser.click("Sign out").shows("There is none that you can see");
    browser.open(&format!("{}/{APP}", hub.url)).shows("Sign in to see private ones");
}
