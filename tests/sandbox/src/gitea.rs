//! A real Gitea on loopback, with HTTP or HTTPS, and SSH.

use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::credentials::Credentials;
use crate::repo::{run, ssh_key};
use crate::wait::poll;
use crate::{Process, Program, Repo, Scratch, free_port, programs};

/// Its repositories are private and belong to [`Gitea::OWNER`]. Every method panics on failure.
pub struct Gitea {
    /// Such as `http://127.0.0.1:3000`.
    pub url: String,
    /// The owner's, with every right.
    pub token: String,
    /// The line for `known_hosts`.
    pub known_host: String,
    ports: [u16; 2],
    server: Option<Process>,
    scratch: Scratch,
}

impl Gitea {
    pub const OWNER: &str = "team";
    /// Every user's. It needs escaping in a URL.
    pub const PASSWORD: &str = "p@ss/word-1";

    pub fn start() -> Self {
        Self::create("http").unwrap()
    }

    /// With HTTPS, under the authority in [`Self::ca_file`].
    pub fn start_tls() -> Self {
        Self::create("https").unwrap()
    }

    fn create(protocol: &str) -> Result<Self> {
        let scratch = Scratch::new()?;
        let (folder, port, ssh_port) = (scratch.path().display(), free_port(), free_port());
        let url = format!("{protocol}://127.0.0.1:{port}");
        Credentials::create(scratch.path(), &url)?;
        let known_host =
            format!("[127.0.0.1]:{ssh_port} {}", ssh_key(&scratch.path().join("host"), "ed25519"));
        let user = run(Command::new("id").arg("-un"));
        let settings = format!(
            "RUN_USER = {user}\nWORK_PATH = {folder}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n\
             [server]\nPROTOCOL = {protocol}\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}/\n\
             CERT_FILE = {folder}/server.crt\nKEY_FILE = {folder}/server.key\nOFFLINE_MODE = true\n\
             START_SSH_SERVER = true\nSSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\n\
             BUILTIN_SSH_SERVER_USER = git\nSSH_SERVER_HOST_KEYS = {folder}/host\nSSH_ROOT_PATH = {folder}/ssh\n\
             LOCAL_ROOT_URL = {url}/\n\
             [database]\nDB_TYPE = sqlite3\nPATH = {folder}/gitea.db\nSQLITE_JOURNAL_MODE = WAL\n\
             [security]\nINSTALL_LOCK = true\n\
             [oauth2]\nENABLED = false\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n\
             [cron.update_checker]\nENABLED = false\n"
        );
        fs::write(scratch.path().join("app.ini"), settings)?;
        let ports = [port, ssh_port];
        let mut gitea = Self { url, token: String::new(), known_host, ports, server: None, scratch };
        run(gitea.command().arg("migrate"));
        gitea.token = gitea.add_user(Self::OWNER);
        gitea.resume();
        Ok(gitea)
    }

    fn command(&self) -> Command {
        let mut gitea = Command::new(programs::path(Program::Gitea));
        gitea.env_clear().env("PATH", programs::search_path(&[])).env("HOME", self.scratch.path());
        gitea.env("USER", run(Command::new("id").arg("-un")));
        gitea.current_dir(self.scratch.path()).arg("--config").arg(self.scratch.path().join("app.ini"));
        gitea
    }

    /// Kills the server, for an outage.
    pub fn stop(&mut self) {
        self.server = None;
    }

    /// Starts the server again, on the same ports.
    pub fn resume(&mut self) {
        let mut server = self.scratch.spawn("gitea", self.command().arg("web")).unwrap();
        let listens = |&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok();
        poll("Gitea", || server.ensure_running().map(|()| self.ports.iter().all(listens))).unwrap();
        self.server = Some(server);
    }

    pub fn ca_file(&self) -> PathBuf {
        self.scratch.path().join("ca.crt")
    }

    /// Adds an administrator, and returns their token.
    pub fn add_user(&self, name: &str) -> String {
        let mut create = self.command();
        create.args(["admin", "user", "create", "--admin", "--access-token", "--must-change-password=false"]);
        create.args(["--username", name, "--password", Self::PASSWORD]);
        let output = run(create.arg("--email").arg(format!("{name}@example.com")));
        let line =
            output.lines().find(|line| line.starts_with("Access token")).expect("Gitea prints a token");
        line.rsplit(' ').next().unwrap().to_owned()
    }

    /// Lets the owner in with this public key.
    pub fn add_ssh_key(&self, key: &str) {
        self.api("POST", "user/keys", json!({"title": &key[key.len() - 16..], "key": key}));
    }

    /// Creates a repository, and returns an empty work tree that pushes to it.
    pub fn add_repo(&self, name: &str) -> Repo {
        self.api("POST", "user/repos", json!({"name": name, "private": true, "default_branch": "main"}));
        let repo = Repo::new();
        repo.git(&["remote", "set-url", "origin", &self.http_url(name)]);
        repo.git(&["config", "http.extraHeader", &format!("Authorization: token {}", self.token)]);
        repo.git(&["config", "http.sslCAInfo", &self.ca_file().display().to_string()]);
        repo
    }

    pub fn http_url(&self, repo: &str) -> String {
        format!("{}/{}/{repo}.git", self.url, Self::OWNER)
    }

    pub fn ssh_url(&self, repo: &str) -> String {
        format!("ssh://git@127.0.0.1:{}/{}/{repo}.git", self.ports[1], Self::OWNER)
    }

    /// Opens a pull request from a pushed branch into `main`, and returns its number.
    pub fn open_pull_request(&self, repo: &str, branch: &str) -> u64 {
        let request = json!({"title": branch, "head": branch, "base": "main"});
        self.once_ready(&format!("repos/{}/{repo}/pulls", Self::OWNER), request)["number"].as_u64().unwrap()
    }

    /// Merges with a merge commit, and returns that commit's id.
    pub fn merge(&self, repo: &str, number: u64) -> String {
        let path = format!("repos/{}/{repo}/pulls/{number}", Self::OWNER);
        self.once_ready(&format!("{path}/merge"), json!({"Do": "merge"}));
        self.get(&path)["merge_commit_sha"].as_str().unwrap().to_owned()
    }

    /// Sends pushes and pull requests' events to a URL on loopback.
    pub fn add_webhook(&self, repo: &str, url: &str, secret: &str) {
        let config = json!({"url": url, "content_type": "json", "secret": secret});
        let hook =
            json!({"type": "gitea", "active": true, "events": ["push", "pull_request"], "config": config});
        self.api("POST", &format!("repos/{}/{repo}/hooks", Self::OWNER), hook);
    }

    pub fn get(&self, path: &str) -> Value {
        self.api("GET", path, Value::Null)
    }

    /// Calls a path under `/api/v1/` as the owner.
    pub fn api(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_api(method, path, &body).unwrap()
    }

    /// Gitea digests a push, and tests a merge, in the background.
    fn once_ready(&self, path: &str, body: Value) -> Value {
        let mut answer = Ok(Value::Null);
        let _ = poll(path, || {
            answer = self.try_api("POST", path, &body);
            Ok(answer.is_ok())
        });
        answer.unwrap()
    }

    fn try_api(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        // On a thread of its own, since the caller may be inside a runtime.
        thread::scope(|scope| scope.spawn(|| self.call(method, path, body)).join().unwrap())
    }

    #[tokio::main(flavor = "current_thread")]
    async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        crate::use_ring();
        let authority = reqwest::Certificate::from_pem(&fs::read(self.ca_file())?)?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]);
        let client = client.timeout(Duration::from_secs(60)).build()?;
        let request = client.request(method.parse()?, format!("{}/api/v1/{path}", self.url));
        let response = request.bearer_auth(&self.token).json(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{method} {path}: {status}: {text}");
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}
