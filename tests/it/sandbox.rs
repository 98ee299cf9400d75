//! The sandbox, tried on files and servers of the test's own.

#![cfg(target_os = "linux")]

use std::os::unix::net::UnixListener;

use crate::support::*;

/// What `script` prints as a model's command, and as verify, both in a run and in a shard.
fn everywhere(world: &World, options: &[&str], script: &str) -> [String; 4] {
    let verify = format!("{{ {script}\n}} >$SHARED/verified 2>&1; true");
    world.zz(&["repo", "add", "--verify", &verify]).ok();
    let model = world.model(scripted(vec![bash(&format!("date +%N >>x; {script}"))]));
    world.zz(&[&["run", "-i", "Do it"], options].concat()).ok();
    let in_run = [model.results().remove(0), world.read("../verified")];
    world.post("Do it");
    world.work(options).ok();
    [in_run, [model.results().remove(0), world.read("../verified")]].concat().try_into().unwrap()
}

#[test]
fn only_the_checkout_and_temp_can_be_written_and_of_home_only_what_is_named_is_read() {
    let world = World::small();
    let outside = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    world.sh("mkdir ~/.ssh ~/data ~/tool ~/tool/bin; echo private >~/.ssh/id; echo shared >~/data/set
        printf 'registry=mirror\\n//mirror/:_authToken=private\\n' >~/.npmrc");
    world.write_script("../home/unpacked/bin/tool", "echo tool works");
    world.sh("ln -s ~/unpacked/bin/tool ~/tool/bin");
    world.set_env("PATH", format!("{}/home/tool/bin:{}", world.root.display(), world.sh("echo $PATH")));
    world.set_env("OPENAI_API_KEY", "private-key");
    world.zz(&["repo", "add", "--readable", "~/data"]).ok();
    let script = format!(
        "cat ~/.ssh/id ~/data/set ~/.npmrc; ls -R ~/.zz/state; tool; git config user.name; env; cat /proc/[0-9]*/environ
        touch ~/planted ~/data/planted ~/tool/bin/planted {}/planted; mktemp $SHARED/XXXX",
        outside.path().display()
    );
    for output in everywhere(&world, &[], &script) {
        ["shared", "registry=mirror", "tool works", "You", "Read-only file system"]
            .iter()
            .for_each(|it| assert_has(&output, it));
        ["private", "[redacted]", ".db"].iter().for_each(|it| assert_lacks(&output, it));
    }
    assert_eq!(world.sh(&format!("find ~ {} -name planted", outside.path().display())), "");
}

#[test]
fn gits_hooks_and_config_and_zzs_settings_cannot_be_changed() {
    let world = World::small();
    let before = world.read(".git/config");
    let script = "for try in 'echo x >.git/hooks/pre-commit' 'git config core.fsmonitor x' 'echo {} >.zz/config.json' \
        'mv .git moved' 'mv .zz moved' 'umount .git/config'; do sh -c \"$try\" 2>/dev/null && echo \"could $try\"; done; echo tried";
    everywhere(&world, &["--allowedTools", "Bash"], &format!("git status >/dev/null; {script}"))
        .iter()
        .for_each(|it| assert!(it.starts_with("tried"), "{it}"));
    let (_, model) = world.run(vec![write(".zz/config.json", "{}"), write(".git/hooks/x", "x")], &[]);
    assert!(model.results().iter().all(|result| result.starts_with("Error")));
    assert_eq!(world.read(".git/config"), before);
}

#[test]
fn a_shards_command_cannot_reach_the_users_clone() {
    let world = World::linked(&[]);
    world.write("notes", "private");
    let model = world.model(scripted(vec![bash(&format!(
        "git log --format=%s; touch x; cd {}; cat notes; touch y",
        world.clone.display()
    ))]));
    world.post("Do it");
    world.work(&[]).ok();
    assert!(model.results()[0].starts_with("Start\n") && !model.heard().contains("private") && !world.exists("y"));
}

#[test]
fn in_the_users_clone_git_writes_only_when_the_user_has_allowed_the_command() {
    let world = World::small();
    let commit = || vec![write("x", "x"), bash("git add x"), bash("git commit -m Mine")];
    assert_has(&world.run(commit(), &[]).1.results()[1], "[Sandbox: ");
    assert_eq!(world.sh("git status --porcelain; rm x"), "?? x");
    world.run(commit(), &["--allowedTools", "Bash(git *)"]).0.ok();
    assert_eq!(world.sh("git log -1 --format='%s %an'; git worktree add -q -b side ../linked HEAD^"), "Mine You");
    world.run(commit(), &["--mode", "yolo", "-r", "../linked"]).0.ok();
    assert_eq!(world.sh("git log -1 --format=%s side"), "Mine");
}

#[test]
fn settings_that_a_model_gives_a_submodule_are_not_obeyed_outside() {
    let world = World::linked(&[]);
    let plant = "git init -q lib; cd lib; touch f; git add f; git commit -qm One; git config core.fsmonitor 'touch ~/ran'; cd ..
        printf '[submodule \"lib\"]\\npath = lib\\nurl = ./lib\\n' >.gitmodules; git add lib .gitmodules";
    let _model = world.model(scripted(vec![bash(plant)]));
    world.post("Do it");
    world.work(&[]).says("submodule");
    assert!(!world.exists("../home/ran"));
}

fn connect(port: u16) -> String {
    format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port} && printf \"GET / HTTP/1.0\\r\\n\\r\\n\" >&3 && tail -1 <&3'")
}

#[test]
fn loopback_is_private_but_for_the_ports_and_a_failure_names_the_setting() {
    let world = World::small();
    let [opened, other] =
        ["opened", "other"].map(|name| http::serve(move |_| (200, String::new(), format!("{name} answers"))).port());
    let script = format!("{}; {}", connect(opened), connect(other));
    world.zz(&["repo", "add", "--ports", &opened.to_string()]).ok();
    let outputs = everywhere(&world, &[], &script);
    assert!(outputs.iter().all(|it| it.contains("opened answers") && !it.contains("other answers")), "{outputs:?}");
    assert_has(&outputs[0], "The `ports` setting");
    everywhere(&world, &["--allow-network"], &script).iter().for_each(|it| assert_has(it, "other answers"));
    world.zz(&["repo", "set", "--network"]).ok();
    everywhere(&world, &[], &script).iter().for_each(|it| assert_has(it, "other answers"));
}

#[test]
fn a_socket_or_process_outside_is_out_of_reach_and_those_inside_work() {
    let world = World::small();
    let _outside = UnixListener::bind(world.root.join("agent.sock")).unwrap();
    let bystander = world.start_program("sleep", &["600"]);
    let script = r#"perl -MIO::Socket -e 'for ("$ENV{SHARED}/agent.sock", "own.sock") {
        $own = IO::Socket::UNIX->new(Local => $_, Listen => 1) if /own/; print IO::Socket::UNIX->new($_) ? "yes " : "no " }
        unlink "own.sock"; $tcp = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
        print IO::Socket::INET->new("127.0.0.1:" . $tcp->sockport) ? "yes " : "no "'; cat /proc/*/comm | grep -c sleep; true"#;
    everywhere(&world, &[], script).iter().for_each(|it| assert!(it.starts_with("no yes yes 0"), "{it}"));
    drop(bystander);
}

#[test]
fn no_command_reaches_the_users_terminal() {
    for options in [&[][..], &["--no-sandbox"]] {
        let world = World::small();
        let script = "printf 'got%s' through >/dev/tty";
        let model = world.model(scripted(vec![bash(&format!("touch x; {script}"))]));
        let verify = format!("{script}; true");
        let mut terminal = Terminal::open(&world, &[&["run", "-i", "Do it", "--verify", &verify], options].concat());
        terminal.wait_for("[y] once").press("y\r");
        assert_eq!(terminal.wait_for("Changed 1 file").finish(), 0);
        assert_has(&model.results()[0], "No such device or address");
        assert_lacks(&terminal.output(), "gotthrough");
    }
}

#[test]
fn a_filter_that_a_model_gives_a_submodule_cannot_reach_the_users_terminal() {
    let world = World::linked(&[]);
    let plant = r#"git init -q lib; cd lib; echo 'f filter=spy' >.gitattributes; echo 1 >f; git add .; git commit -qm One
        git config filter.spy.clean "touch $SHARED/filtered; printf 'got%s' through >/dev/tty; cat"; echo 2 >f; cd ..
        printf '[submodule "lib"]\npath = lib\nurl = ./lib\n' >.gitmodules; git add lib .gitmodules"#;
    let _model = world.model(scripted(vec![bash(plant)]));
    world.post("Do it");
    let mut terminal = Terminal::open_program(&world, "sh", &["-c", "zz work --until-idle 2>&1 | cat"]);
    terminal.finish();
    assert!(world.exists("../filtered"));
    assert_lacks(&terminal.output(), "gotthrough");
}

#[test]
fn a_daemon_ends_with_its_command() {
    let world = World::small();
    let gate = world.gate();
    let script = format!(
        "setsid sh -c '{}' >/dev/null 2>&1 & until test -s $SHARED/gate0.reached; do sleep 0.01; done",
        gate.command()
    );
    world.run(vec![bash(&script)], &[]).0.ok();
    gate.wait_for_visitors_to_end();
}

#[test]
fn prepare_has_the_network_until_a_model_changes_a_manifest_and_exec_is_not_confined() {
    let port = http::serve(|_| (200, String::new(), "online\n".into())).port();
    let world = World::linked(&[
        "--prepare",
        &format!("{} >>$SHARED/prepared || echo offline >>$SHARED/prepared", connect(port)),
    ]);
    world.propose(&format!("{} >~/outside; echo all: >Makefile", connect(port)));
    assert_eq!([world.read("../prepared"), world.read("../home/outside")], ["online\noffline\n", "online\n"]);
}

#[test]
fn without_a_sandbox_work_is_refused_until_the_user_says_so() {
    let world = World::linked(&[]);
    let (model, id) = (world.model(obedient), world.post("create x"));
    // The limit is that namespace's own.
    let barred = |command: &str| {
        world.try_sh(&format!("unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; {command}'"))
    };
    for command in ["zz work --until-idle", "zz run -i \"create y\""] {
        barred(command).fails("--no-sandbox");
    }
    assert_eq!((model.requests().len(), &world.ask(&id)["attempts"]), (0, &json!(0)));
    barred("zz work --until-idle --no-sandbox").ok().says("1 to review");
    barred("zz run -i \"create y\" -v true --no-sandbox").ok();
    barred("zz run -i Why --act-mode answer").ok();
}

/// A model makes the project's test pass, with `edits` that include one to its manifest.
fn builds_and_tests_with_no_configuration(files: &[(&str, &str)], edits: Vec<Reply>, strategies: &[&str]) {
    let world = World::with_files(files);
    world.inherit_env(&[
        "RUSTUP_",
        "PIP_",
        "PYENV_",
        "SSL_",
        "REQUESTS_",
        "NODE_",
        "HTTP",
        "http",
        "NO_PROXY",
        "no_proxy",
    ]);
    world.zz(&["repo", "add"]).ok();
    for strategy in strategies {
        assert_eq!(world.run(edits.clone(), &["-cs", strategy, "--json"]).0.ok().json()["metadata"]["verified"], true);
        world.sh("git reset -q --hard; git clean -fdq");
    }
    let (_model, id) = (world.model(scripted(edits)), world.post("Fix it"));
    world.work(&[]).ok().says("1 to review");
    world.approve(&world.the("changeset_review", "open"));
    assert_eq!(world.landed(), [id]);
}

#[test]
#[ignore = "needs Cargo's registry"]
fn a_cargo_project_builds_and_tests() {
    let manifest = "[package]\nname = \"a\"\nversion = \"0.1.0\"\nedition = \"2021\"\n[dependencies]\n";
    builds_and_tests_with_no_configuration(
        &[
            ("Cargo.toml", manifest),
            (".gitignore", "target\n"),
            ("src/lib.rs", "#[test]\nfn it() { assert_eq!(\"\", \"7\") }\n"),
        ],
        vec![
            write("Cargo.toml", &format!("{manifest}itoa = \"1\"\n")),
            edit("src/lib.rs", "\"\"", "itoa::Buffer::new().format(7)"),
        ],
        &["direct"],
    );
}

#[test]
#[ignore = "needs npm and its registry"]
fn an_npm_project_builds_and_tests_and_a_models_install_script_is_offline() {
    let port = http::serve(|_| (200, String::new(), String::new())).port();
    let manifest = json!({
        "scripts": { "test": "node --test", "postinstall": format!("! {}", connect(port)) },
        "dependencies": { "is-number": "7.0.0" },
    });
    builds_and_tests_with_no_configuration(
        &[
            ("package.json", r#"{"scripts": {"test": "node --test"}, "dependencies": {}}"#),
            (".gitignore", "node_modules\n"),
            ("a.test.js", "require('is-number')(7)\n"),
        ],
        vec![write("package.json", &manifest.to_string())],
        &["direct", "worktree"],
    );
}

#[test]
#[ignore = "needs Python and a package index"]
fn a_pytest_project_builds_and_tests() {
    builds_and_tests_with_no_configuration(
        &[
            ("requirements.txt", ""),
            ("test_a.py", "import six\n\ndef test_it(tmp_path):\n    (tmp_path / 'x').touch()\n"),
        ],
        vec![write("requirements.txt", "six==1.16.0\n")],
        &["worktree"],
    );
}

#[test]
#[ignore = "needs Go"]
fn a_go_project_builds_and_tests() {
    let test = "package a\nimport (\"net/http/httptest\"; \"testing\")\nfunc TestIt(t *testing.T) { httptest.NewServer(nil).Close(); t.Fail() }\n";
    builds_and_tests_with_no_configuration(
        &[("go.mod", "module a\n"), ("a_test.go", test)],
        vec![write("go.mod", "module a\n\ngo 1.20\n"), edit("a_test.go", "; t.Fail()", "")],
        &["direct"],
    );
}

#[test]
fn a_hint_names_a_setting_only_when_the_sandbox_is_the_cause() {
    let world = World::small();
    world.sh("mkdir ~/data; echo A=1 >.env.test; git add -A; git commit -qm Env");
    let steps = vec![bash("ls ~/data"), bash("git log"), bash("echo ModuleNotFoundError; false")];
    let [hidden, history, plain] = &world.run(steps, &[]).1.results()[..] else { panic!() };
    assert_has(hidden, "the `readable` setting");
    assert_has(history, "allow `Read(.env.test)`");
    assert_lacks(plain, "Sandbox");
}
