//! The `command` effect.

use crate::harness::*;

fn running(script: &str, settings: &str) -> Shop {
    let shop = Shop::new().with(&format!("effects.run = {{ on = 'order.paid', type = 'command', argv = ['sh', 'run.sh', '$HOME; x'], retry = ['1ms'] {settings} }}"));
    shop.write("run.sh", script);
    shop.start()
}

fn read(shop: &Shop, name: &str) -> String {
    std::fs::read_to_string(shop.path(name)).unwrap()
}

fn is_alive(shop: &Shop) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", read(shop, "pid").trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn it_gets_the_payload_and_key_and_none_of_our_environment() {
    let mut shop = running(
        "cat > payload; env > environment; printf %s \"$1\" > argument",
        ", env = { WANTED = 'yes' }",
    );
    shop.restart_with(&[("BTCPAY_API_KEY", "HUSH")]);
    shop.register("O42", "25.00 USD");
    shop.pay(
        STRIPE,
        &Sale {
            name: Some(HOSTILE.into()),
            ..sale("25.00 USD").for_order("O42")
        },
    );

    assert_eq!(
        serde_json::from_str::<Value>(&read(&shop, "payload")).unwrap()["data"]["order"]["buyer"]["name"],
        HOSTILE
    );
    assert_has(
        read(&shop, "environment"),
        &format!(
            "PAIDONCE_IDEMPOTENCY_KEY={}",
            shop.intent("O42", "run")["idempotency_key"]
                .as_str()
                .unwrap()
        ),
    );
    assert_has(read(&shop, "environment"), "WANTED=yes");
    assert_lacks(read(&shop, "environment"), "HUSH");
    assert_eq!(read(&shop, "argument"), "$HOME; x");
    assert!(!shop.path("pwned").exists());
}

#[test]
fn each_ending_leads_to_its_state_and_output_is_bounded() {
    for (script, state, attempts) in [
        ("exit 75", "failed", 2),
        (
            "head -c 20000000 /dev/zero | tr '\\0' x; echo last; exit 3",
            "failed",
            1,
        ),
        ("kill -9 $$", "unknown", 1),
    ] {
        let shop = running(script, "");
        shop.buy(STRIPE, "O42");
        let intent = shop.intent("O42", "run");
        assert_eq!(
            (&intent["state"], &intent["attempts"]),
            (&json!(state), &json!(attempts)),
            "{script}"
        );
        let error = intent["error"].as_str().unwrap();
        assert!(
            error.len() < 600 && error.ends_with("xlast") == script.contains("last"),
            "{error}"
        );
    }
}

#[test]
fn a_background_child_that_holds_the_output_open_does_not_delay_the_result() {
    let shop = running(
        "sleep 300 & echo $! > pid; echo started",
        ", timeout = '200s'",
    );
    shop.buy(STRIPE, "O42");
    assert_eq!(shop.intent("O42", "run")["state"], "done");
    assert!(is_alive(&shop));
    let child = rustix::process::Pid::from_raw(read(&shop, "pid").trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(child, rustix::process::Signal::KILL).unwrap();
    shop.assert_once("O42");
}

#[test]
fn a_timeout_ends_the_whole_process_group() {
    let shop = running("sleep 300 & echo $! > pid; wait", ", timeout = '2s'");
    shop.buy(STRIPE, "O42");
    assert_eq!(
        [
            &shop.intent("O42", "run")["state"],
            &shop.intent("O42", "run")["error"]
        ],
        ["unknown", "timed out after 2s"]
    );
    until("its child has gone", || !is_alive(&shop));
}
