use std::sync::mpsc;

use super::*;

fn sending_to(url: &str) -> String {
    format!(
        "accepts: [go]\ntools: []\npublishes: [{{event: news, idempotency_key: 'n {{n}}', with: {{url: '{url}'}}}}]"
    )
}

const SEND: &str = "publish news {{ event.payload | tojson }}";

#[test]
fn a_webhook_is_retried_under_one_key_and_a_slow_one_delays_no_agent() {
    let (world, (open, gate)) = (World::empty(), mpsc::channel::<()>());
    let gate = Mutex::new(gate);
    let (url, got) = receiver(move |number| match number {
        0 => gate.lock().unwrap().recv().map_or((503, "retry-after: 1\r\n"), |()| (200, "")),
        _ => (204, ""),
    });
    let (_model, runtime) = world.agent("a", &sending_to(&url), SEND).start_agents();
    (0..6).for_each(|n| drop(world.publish("go", json!({ "n": format!("{n}\r\nx: é") }))));
    world.wait_for_runs(6);
    assert_eq!(world.status()["dispatch"]["egress"], json!({ "active": 1, "waiting": 5, "stuck": 0, "completed": 0 }));
    drop(open);
    assert_eq!(world.settled()["egress"]["completed"], 6);
    let got = got.lock().unwrap();
    let again = got[1..].iter().find(|it| it.body == got[0].body).unwrap();
    assert_eq!((got.len(), &again.body["type"], again.header("x")), (7, &json!("news"), None));
    assert!(
        again
            .header("idempotency-key")
            .is_some_and(|key| key.starts_with("n ") && Some(key) == got[0].header("idempotency-key"))
    );
    assert_lacks(
        &(runtime.log() + &world.zz(&["event", "list", "--json"]).all() + &world.zz(&["reload"]).all()),
        "secret-path",
    );
}

#[test]
fn a_webhook_that_refuses_or_redirects_is_stuck_until_its_address_is_mended() {
    let world = World::empty();
    let ((wrong, refused), (right, got)) =
        (receiver(|number| [(404, ""), (301, "location: /\r\n")][number]), receiver(|_| (200, "")));
    let (_model, _runtime) = world.agent("a", &sending_to(&wrong), SEND).start_agents();
    (0..2).for_each(|n| drop(world.publish("go", json!({ "n": n }))));
    assert_eq!((&world.settled()["egress"]["stuck"], refused.lock().unwrap().len()), (&json!(2), 2));
    world.zz(&["status"]).ok().says("egress    0 active, 0 waiting, 2 stuck").says("answered 301");
    world.agent("a", &sending_to(&right), SEND).zz(&["reload"]).ok();
    world.zz(&["event", "retry"]).ok();
    assert_eq!((&world.settled()["egress"]["completed"], got.lock().unwrap().len()), (&json!(2), 2));
}

#[test]
fn an_ask_waits_in_the_outbox_until_the_project_is_linked() {
    let world = World::small();
    world.join_the_chosen_forge();
    let (_model, _runtime) =
        world.agent("a", "tools: [post_ask]", r#"post_ask {"description": "Tidy", "priority": 2}"#).start_agents();
    world.publish("agent.a.scheduled", json!({}));
    wait_until("status says why", || world.zz(&["status"]).all().contains("zz repo add"));
    world.link(&[]);
    world.settled();
    let ask = world.ask(&world.the("work", "open"));
    let from = if Forge::chosen() == Forge::Local { "you@example.com[a]" } else { "you@example.com" };
    assert_eq!((&ask["from"], &ask["priority"]), (&json!(from), &json!(2)));
}
