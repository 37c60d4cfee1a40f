//! The status page, in a real browser.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use sandbox::{Cluster, Options, Process, Scratch, wait_until};
use serde_json::json;

use crate::support::browser::Browser;
use crate::support::manifests::{config_map, service};
use crate::support::{NEW, Project};

const MARKUP: &str = "<img src=x onerror=alert(1)></title></pre>";

/// Returns the server and its address.
fn serve(project: &Project, scratch: &Scratch) -> (Process, String) {
    let mut server = scratch.spawn("ui", &mut project.command(&["ui", "--listen", "127.0.0.1:0"])).unwrap();
    wait_until("the page's address", || {
        server.ensure_running().unwrap();
        server.log().contains("Open that")
    });
    let address =
        server.log().lines().find_map(|line| line.strip_prefix("http://")).unwrap().replace('/', "");
    (server, address)
}

fn ask(address: &str, request: &str, host: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{request} HTTP/1.0\r\nhost: {host}\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn the_page_shows_who_holds_each_gpu_and_follows_a_swap_without_losing_the_readers_place() {
    let (project, scratch) = (Project::new(&NEW), Scratch::new().unwrap());
    let models = |llama: u64, mistral: u64| {
        [service("llama", json!({"replicas": llama})), service("mistral", json!({"replicas": mistral}))]
    };
    let [llama, mistral] = models(2, 0);
    project.sync(&[&llama, &mistral]);
    let (server, address) = serve(&project, &scratch);
    let browser = Browser::start();
    browser.open(&format!("http://{address}/"));
    let holders = || browser.eval("[...document.querySelectorAll('.cell[href]')].map(it => it.textContent)");
    assert_eq!(holders(), json!(["llama", "llama"]));
    assert_eq!(browser.texts("#models .state"), ["ready", "stopped"]);
    browser.click("input");
    browser.eval("document.activeElement.value = 'half-typed'");

    let [llama, mistral] = models(0, 1);
    let note = config_map("note", json!({"text": MARKUP}));
    project.repo.write("objects.yaml", [llama, mistral, note].join("---\n")).publish(MARKUP);
    project.run(&["sync"]).exits(0);
    wait_until("the swap on the page", || {
        holders() == json!(["mistral"])
            && browser.texts("#models td strong, #models .state") == ["mistral", "ready", "llama", "stopped"]
    });
    wait_until("the commit's verdict", || browser.texts(".timeline .word") == ["ready", "ready"]);
    assert_eq!(browser.eval("document.activeElement.value"), "half-typed");

    let background = |scheme: &str| {
        browser.emulate(
            "setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.eval("getComputedStyle(document.body).backgroundColor")
    };
    assert_ne!(background("light"), background("dark"));
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({"width": 380, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
    );
    assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.click(".timeline a");
    wait_until("the commit's page", || !browser.texts("#changes").is_empty());
    assert!(browser.texts("h1")[0].ends_with(MARKUP));
    assert!(browser.texts(".removed").contains(&"-  replicas: 2".to_owned()));
    assert!(browser.texts(".added").iter().any(|line| line.contains(MARKUP)));
    assert_eq!(browser.texts(".columns img").len(), 0);
    assert_eq!(browser.complaints(), json!([]));

    browser.open(&format!("http://{address}/?q=stopped"));
    assert_eq!(browser.texts("#models td strong"), ["llama"]);
    drop(server);
    wait_until("the page to say that it is stale", || {
        browser.texts("[role=status]")[0].contains("out of date")
    });
}

#[test]
fn the_server_only_reads_and_answers_only_its_own_user_at_loopback_names() {
    let (project, scratch) = (Project::new(&NEW), Scratch::new().unwrap());
    project.sync(&[&config_map("settings", json!({"a": "1"}))]);
    let before = NEW.requests(&project.user).len();
    let (_server, address) = serve(&project, &scratch);
    let ask = |request: &str, host: &str| ask(&address, request, host);
    let page = ask("GET /", &address);
    assert!(page.contains(" 200 ") && page.contains("content-security-policy: default-src 'none'"), "{page}");
    assert!(page.contains(&project.namespace));
    let refusal = ask("GET /", "other.example");
    assert!(refusal.contains(" 403 ") && !refusal.contains(&project.namespace), "{refusal}");
    // Only root can be another user.
    let mut other = Command::new("bash");
    let get = r#"exec 3<>"/dev/tcp/$0"; printf 'GET / HTTP/1.0\r\nhost: localhost\r\n\r\n' >&3; cat <&3"#;
    match other.args(["-c", get, &address.replace(':', "/")]).current_dir("/").uid(65534).output() {
        Ok(answer) => {
            assert!(String::from_utf8(answer.stdout).unwrap().contains("only for the user who runs"))
        }
        Err(error) => eprintln!("left out: a request as another user: {error}"),
    }
    assert!(ask("POST /", &address).contains(" 405 "));
    assert!(ask("GET /commit/unknown", &address).contains(" 404 "));
    assert!(NEW.requests(&project.user)[before..].iter().all(|request| !request.is_write()));
    project.run(&["ui", "--listen", "0.0.0.0:0"]).exits(2).says("only on loopback");
}

#[test]
fn the_page_and_a_watch_say_when_they_are_cut_off_and_carry_on_afterwards() {
    let cluster = Cluster::start(Options::plain());
    let (project, scratch) = (Project::new(&cluster), Scratch::new().unwrap());
    project.sync(&[&config_map("settings", json!({"a": "1"}))]);
    let (_server, address) = serve(&project, &scratch);
    let watch = scratch.spawn("watch", &mut project.command(&["status", "--watch"])).unwrap();
    wait_until("the first answer", || watch.log().starts_with("ready"));
    let page = || ask(&address, "GET /", "localhost");

    cluster.stop_api_server();
    wait_until("word of the outage", || {
        page().contains("class=\"stale\"") && watch.log().contains("trying again")
    });
    cluster.start_api_server();
    cluster.delete("ConfigMap", &project.namespace, "settings");
    wait_until("word of the deletion", || [page(), watch.log()].iter().all(|it| it.contains("was deleted")));
    assert!(!page().contains("class=\"stale\""));
}
