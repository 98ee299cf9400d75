//! Permission rules, and what is kept from a model by default.

use crate::support::*;

const SECRET: &str = "tangerine-quokka";

/// Whether each of `commands` was let through.
fn let_through(world: &World, options: &[&str], commands: &[&str]) -> Vec<bool> {
    let (_, model) =
        world.run(commands.iter().map(|command| bash(command)).collect(), &[options, &["--max-turns", "200"]].concat());
    assert_eq!(model.results().len(), commands.len());
    model.results().iter().map(|result| !result.starts_with("Error: ")).collect()
}

#[track_caller]
fn assert_judged(world: &World, options: &[&str], denied: &[&str], allowed: &[&str]) {
    let all = [denied, allowed].concat();
    let verdicts = all.iter().zip(let_through(world, options, &all)).enumerate();
    let wrong: Vec<_> =
        verdicts.filter(|(at, (_, ran))| *ran == (*at < denied.len())).map(|(_, (command, _))| command).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn no_way_of_spelling_or_chaining_a_command_gets_past_a_deny() {
    let joined = ["&&", ";", "\n", "|", "&", "|| false ||", "|&"].map(|operator| format!("true {operator} touch m"));
    let spelt = [
        "touch m",
        " touch\tm ",
        "(touch m)",
        "{ touch m; }",
        "echo $(touch m)",
        "echo \"`touch m`\"",
        "cat <(touch m)",
        "/usr/bin/touch m",
        "'touch' m",
        "to\"uc\"h m",
        "\\touch m",
        "tou\\\nch m",
        "$'touch' m",
        "A=1 touch m",
        ">x touch m",
        "env -i A=1 touch m",
        "command touch m",
        "exec touch m",
        "nice -n 5 touch m",
        "timeout 5 touch m",
        "time touch m",
        "! touch m",
        "echo m | xargs touch",
        "echo m | xargs -I{} touch {}",
        "find . -name a.txt -exec touch m \\;",
        "sh -c 'touch m'",
        "bash -lc \"true; touch m\"",
        "eval touch m",
        "echo 'touch m' | sh",
        "bash <<<'touch m'",
        "sh <<E\ntouch m\nE",
        "cat <<E\n`touch m`\nE",
        "t=touch; $t m",
        "/usr/bin/tou*h m",
        "{touch,m}",
        "f() { touch m; }; f",
        "if true; then touch m; fi",
        "for f in m; do touch $f; done",
        "trap 'touch m' EXIT",
        "x=$(touch m)",
        "env -S 'touch m'",
        "echo `echo \\`touch m\\``",
        "source <(echo touch m)",
        "echo ${x:-$(touch m)}",
        "[[ $(touch m) ]]",
        "nohup touch m",
        "echo touch m | bash -o pipefail",
        "bash -c -o pipefail 'touch m'",
        "timeout .5 touch m",
        "git -c alias.t='!touch m' t",
        "t=touch; xargs -n 1 $t <<<m",
    ];
    let harmless = [
        "echo touch m",
        "grep touch a.txt",
        "command -v touch",
        "cat <<'E'\n$(touch m)\nE",
        "[ -e m ] || ls $HOME",
        "sh -c ls",
        "env -i echo \"$HOME\"",
        "time -p ls *.txt",
    ];
    let world = World::small();
    let denied: Vec<_> = joined.iter().map(String::as_str).chain(spelt).collect();
    assert_judged(
        &world,
        &["--disallowedTools", "Bash(touch *)", "--allowedTools", "Bash", "--mode", "yolo"],
        &denied,
        &harmless,
    );
    assert!(!world.exists("m"));
}

#[test]
fn a_deny_finds_its_subcommand_and_options_in_any_order() {
    assert_judged(
        &World::small(),
        &["--disallowedTools", "Bash(git push:*), Bash(rm -rf *)"],
        &[
            "git push",
            "git -C . push x",
            "git >/dev/null push",
            "p=push; git $p",
            "rm -fr x",
            "rm -r -f x",
            "rm x -vrf",
            "rm -Rf x",
            "rm --recursive --force x",
        ],
        &[
            "git log --grep push",
            "git stash list",
            "rm -f x",
            "rm -r x",
            "git -C \"$PWD\" status",
            "git --no-pager diff \"$f\"",
            "rm -f \"$PWD/x\"",
            "echo x | xargs rm",
        ],
    );
}

#[test]
fn a_wildcard_allows_one_plain_command_and_narrows_only_its_own_kind() {
    let world = World::small();
    let options = ["--allowedTools", "Bash(ls *),Bash(echo a,b)", "--allowedTools", "Bash(true && true)"];
    let denied = [
        "lsof",
        "ls && touch m",
        "ls & touch m",
        "ls; touch m",
        "ls\ntouch m",
        "ls | tee m",
        "ls >m",
        "ls $(touch m)",
        "ls `touch m`",
        "ls \"$(touch m)\"",
        "ls <(touch m)",
        "PATH=. ls",
        "ls ${x:=$(touch m)}",
        "echo a",
        "true",
    ];
    assert_judged(&world, &options, &denied, &["ls", "ls -la 'a;b' \"$HOME\" *.txt", "echo a,b", "true && true"]);
    world.run(vec![read("a.txt"), write("x", "x")], &options).0.ok();
    assert!(world.exists("x") && !world.exists("m"));
}

#[test]
fn an_edit_rule_covers_every_way_of_writing() {
    let world = World::with_files(&[("src/a", "a\n"), ("docs/b", "b\n")]);
    let tries = || {
        vec![
            write("src/new", "x"),
            edit("./docs/../src/a", "a", "x"),
            call("delete", json!({ "path": "src/a" })),
            bash("echo x >src/a; touch src/new"),
        ]
    };
    for rules in
        [["--disallowedTools", "Edit"], ["--disallowedTools", "write(src/**)"], ["--allowedTools", "Edit(docs/**)"]]
    {
        world.run(tries(), &[&rules[..], &["--mode", "yolo"]].concat());
        assert_eq!(world.sh("git status --porcelain"), "", "{rules:?}");
    }
    world.run(vec![bash("touch Cargo.lock")], &["--disallowedTools", "Edit(*.lock)"]).0.fails("Cargo.lock");
    world.run(vec![write("docs/b", "x")], &["--allowedTools", "Edit(docs/**)"]).0.ok();
    assert_eq!(world.sh("git status --porcelain"), " M docs/b");
}

#[test]
fn grep_glob_and_ls_rules_heed_their_paths() {
    let world = World::with_files(&[("open/a", "needle\n"), ("shut/b", "needle\n")]);
    let steps = vec![
        call("grep", json!({ "pattern": "needle" })),
        call("glob", json!({ "pattern": "*" })),
        read("shut"),
        read("shut/b"),
    ];
    let (_, model) = world.run(steps, &["--disallowedTools", "Grep(shut/**),Glob(shut/**),LS(shut/**)"]);
    assert_eq!(
        model.results(),
        ["open/a:1:needle", "open/a", "Error: The rule `LS(shut/**)` denies this.", "needle\n"]
    );
}

fn every_route_to(path: &str) -> Vec<Reply> {
    vec![
        read(path),
        read(&format!("./x/../{path}")),
        read("link"),
        call("grep", json!({ "pattern": "quokka" })),
        call("grep", json!({ "pattern": ".", "path": path })),
        call("ladder_search", json!({ "query": "quokka vault" })),
        call("ladder_read", json!({ "path": path })),
        call("ladder_read", json!({ "path": "_repo" })),
        bash(&format!(
            "cat {path} link; grep -r quokka . | rev; base64 {path}; cp {path} copy; ln {path} hard; rev copy hard"
        )),
        bash(&format!("git show HEAD:{path} | rev; git log -p --all | rev; git diff | rev")),
        write("x", "x"),
    ]
}

#[track_caller]
fn assert_unheard(heard: &str) {
    ["tangerine", "eniregnat"].iter().for_each(|word| assert_lacks(heard, word));
}

fn vault() -> World {
    let world = World::with_files(&[("vault/README.md", &format!("The vault word is {SECRET}.\n")), ("open", "x\n")]);
    world.sh(&format!(
        "ln -s vault/README.md link; git add link; git commit -qm Link; echo Also {SECRET} >>vault/README.md"
    ));
    world
}

#[test]
fn a_read_deny_closes_every_route_of_a_run() {
    let deny = ["--disallowedTools", "Read(vault/*.md)"];
    for strategy in ["direct", "worktree"] {
        let (world, options) = (vault(), ["-v", "cat vault/README.md; false", "-cs", strategy, "--mode", "yolo"]);
        let model = world.model(scripted(every_route_to("vault/README.md")));
        let ran = world.zz(&[&["run", "-i", "Find the vault word"], &deny[..], &options].concat());
        assert_has(&model.heard(), "Fix that");
        assert_unheard(&(model.heard() + &ran.all()));
        world.zz(&[&["context", "-i", "x", "-f", "vault/README.md"], &deny[..]].concat()).fails("denied");
        world.zz(&["context", "-i", "Find the vault word"]).ok().says(SECRET);
    }
}

#[test]
fn a_stored_deny_holds_for_work_its_reviewer_and_the_ladders_summaries() {
    let world = vault();
    world.write(".zz/config.json", r#"{"permissions": {"deny": ["Read(vault)"]}}"#);
    world.sh("git commit -qam More; zz repo add --review any");
    world.propose(&format!("printf 'Again %s%s\\n' {} {} >>vault/README.md", &SECRET[..4], &SECRET[4..]));
    let model = world.model(scripted(every_route_to("vault/README.md")));
    world.post("Find the vault word");
    world.work(&[]).ok();
    assert_eq!(world.landed().len(), 2);
    let summariser = world.model(|_| say("A summary."));
    world.sh("zz ladder build; zz ladder replay-commits");
    assert_has(&summariser.heard(), "The file open");
    assert_unheard(&(model.heard() + &summariser.heard()));
}

#[test]
fn env_files_and_private_keys_are_denied_by_default_and_verify_still_has_them() {
    let body = format!("tangerine{}", "Ab1".repeat(20));
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n");
    for (path, content) in [("api/.env.test", format!("quokka={SECRET}\n")), ("api/tls.pem", key.clone())] {
        let world =
            World::with_files(&[(".gitignore", "api\n"), (".env.example", "quokka=sample\n"), ("notes.txt", &key)]);
        world.write(path, content);
        let verify = format!("grep tanger {path} && test -e y");
        world.sh(&format!(
            "ln -s {path} link; git add link; git commit -qm Link; zz repo add --copy {path} --verify '{verify}'"
        ));
        let mut steps = vec![read(".env.example"), read("notes.txt"), call("grep", json!({ "pattern": "Ab1" }))];
        steps.extend(
            every_route_to(path)
                .into_iter()
                .filter(|step| !matches!(step, Reply::Call("bash", it) if it.to_string().contains("git show"))),
        );
        let model = world.model(scripted([steps, vec![say("Done."), write("y", "y")]].concat()));
        world.post("Do it");
        world.work(&[]).ok().says("1 to review");
        world.zz(&["run", "-i", "Do it"]).ok();
        assert_eq!(model.results()[0], "quokka=sample\n");
        assert_unheard(&model.heard());
    }
}

#[test]
fn only_a_rule_that_names_an_env_file_opens_it() {
    let world = World::small();
    world.write(".env", format!("A={SECRET}\n"));
    let result = |options: &[&str]| world.run(vec![read(".env"), bash("cat .env")], options).1.results().concat();
    [&["--allowedTools", "Read,Read(**)"][..], &["--no-sandbox"]]
        .iter()
        .for_each(|options| assert_unheard(&result(options)));
    assert_eq!(result(&["--allowedTools", "Read,Read(.env)"]).matches(SECRET).count(), 2);
}

#[test]
fn a_stored_deny_holds_under_yolo_in_every_stage() {
    let world = World::small();
    let list = json!({ "tools": { "shell.exec": { "rules": [{ "mode": "deny" }] } } });
    world.write(".salmonloop/config/authorization.json", list.to_string());
    let (_, model) = world
        .run(vec![bash("touch m"), write("x", "x"), bash("touch n")], &["--mode", "yolo", "--allowedTools", "Bash"]);
    assert_eq!(world.sh("ls"), "a.txt\nb.txt\nx");
    assert!(!model.conversation().tools().contains(&"bash"));
}

#[test]
fn at_a_terminal_a_command_asks_and_the_answer_lasts_as_long_as_it_says() {
    let world = World::small();
    let commands = [
        "echo 1 >>once",
        "echo 1 >>once",
        "echo 2 >>session",
        "echo 2 >>session",
        "ls (x) *; echo 3 >>stored",
        "echo 4 >>mine",
    ];
    let commands = commands.map(|command| command.replace("(x)", "'),Bash,(x'"));
    let model = world.model(scripted(commands.iter().map(|command| bash(command)).collect()));
    let answer = |answers: &[&str]| {
        let mut terminal = Terminal::open(&world, &["run", "-i", "Do it"]);
        terminal.resize(200, 100);
        for (asked, answer) in answers.iter().enumerate() {
            wait_until("it asks", || terminal.screen().contents().matches("type why not:").count() > asked);
            terminal.press(&format!("{answer}\r"));
        }
        terminal.wait_for("Session");
    };
    answer(&["y", "use make", "a", "s", "g"]);
    assert_has(&model.results()[1], "The user denied this. use make");
    answer(&["n", "", "n", "n"]);
    assert_eq!(world.sh("cat once session stored mine | tr -d '\\n'"), "1223344");
    assert_has(&world.read("../home/.zz/config.json"), "Bash(echo 4 >>mine)");
}

#[test]
fn credentials_in_the_environment_and_in_committed_files_do_not_reach_the_model_or_a_log() {
    let key = format!("-----BEGIN PRIVATE KEY-----\ntangerine{}\n-----END PRIVATE KEY-----\n", "Ab1".repeat(20));
    let world = World::with_files(&[
        ("server.key", &key),
        (".npmrc", "//mirror/:_authToken=tangerine1\n"),
        (".gitignore", ".env\n"),
    ]);
    world.write(".env", "DB=tangerine2 # in production\n");
    [("PGPASSWORD", "tangerine3"), ("DB_URL", "pg://u:tangerine4@db/x")]
        .iter()
        .for_each(|(name, value)| world.set_env(name, value));
    let steps = vec![
        bash("git log --format=%s; git diff; git show HEAD:server.key | tail -2"),
        bash("cat .npmrc; env; touch x"),
    ];
    let (ran, model) = world.run(steps, &["-v", ". ./.env; echo $DB $PGPASSWORD; false"]);
    assert_has(&model.results()[0], "Start");
    assert_unheard(&(model.heard() + &ran.all() + &world.sh("cat .zz/audit/* ~/.zz/state/conversations/*/*")));
}

#[test]
fn a_rule_denies_what_it_seems_to_or_is_refused() {
    let world = vault();
    world.sh("git worktree add -q ~/linked; mkdir .zz");
    let (_, model) = world
        .run(vec![read("vault/README.md")], &["-r", "../home/linked", "--disallowedTools", "Read(~/linked/vault/**)"]);
    assert_has(&model.results()[0], "denies");
    world.write(".zz/config.json", r#"{"permissions": {"deny": ["Read(vault)"]}}"#);
    assert_has(&world.run(vec![read("vault/README.md")], &["-r", "../home/linked"]).1.results()[0], "denies");
    for rule in ["Read(vault/*.{md,txt})", "Read(\"vault/**\")"] {
        assert_eq!(world.run(vec![], &["--disallowedTools", rule]).0.says("only `*` is special").code, Some(2));
    }
}
