//! Headless Chromium, driven over WebDriver.

use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::Duration;

use sandbox::{Process, Scratch, free_port, wait_until};
use serde_json::{Value, json};

pub struct Browser {
    session: String,
    _driver: Process,
    _scratch: Scratch,
}

impl Browser {
    pub fn start() -> Self {
        let (scratch, port) = (Scratch::new().unwrap(), free_port());
        let mut command = Command::new(std::env::var_os("CHROMEDRIVER").unwrap_or("chromedriver".into()));
        let mut driver = scratch.spawn("chromedriver", command.arg(format!("--port={port}"))).expect(
            "this test needs a browser: install chromium and chromium-driver, or set CHROMEDRIVER to a chromedriver",
        );
        wait_until("chromedriver's port", || {
            driver.ensure_running().unwrap();
            TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
        });
        let profile = format!("--user-data-dir={}", scratch.path().join("profile").display());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,600",
            &profile,
        ];
        // Chromium's own sandbox does not start as root.
        flags.extend((scratch.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let sessions = format!("http://127.0.0.1:{port}/session");
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("{sessions}/{}", session["sessionId"].as_str().unwrap());
        Self { session, _driver: driver, _scratch: scratch }
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The visible text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!("[...document.querySelectorAll({})].map(it => it.innerText)", json!(selector));
        serde_json::from_value(self.eval(&texts)).unwrap()
    }

    pub fn click(&self, selector: &str) {
        let found = self.call("element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().and_then(|it| it.values().next()?.as_str()).unwrap();
        self.call(&format!("element/{id}/click"), json!({}));
    }

    /// A command of the DevTools protocol's Emulation domain.
    pub fn emulate(&self, command: &str, parameters: Value) {
        self.call("goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}));
    }

    /// Script errors, failed loads and breaches of the page's policy.
    pub fn complaints(&self) -> Value {
        self.call("se/log", json!({"type": "browser"}))
    }

    fn call(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn post(url: &str, body: Value) -> Value {
    nimsync::tls::init();
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(120)).build().unwrap();
    let answer = client.post(url).json(&body).send().await.unwrap();
    let (is_done, mut answer) = (answer.status().is_success(), answer.json::<Value>().await.unwrap());
    assert!(is_done, "{url}: {answer}");
    answer["value"].take()
}
