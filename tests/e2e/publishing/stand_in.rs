//! GitHub, GitLab and a chat on loopback, with the limits and errors that their documentation gives.
//! The repository is `team/models`.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tokio::sync::oneshot;

pub const TOKEN: &str = "stand-in-token";
pub const HOOK: &str = "/hooks/T1/s3cr3t";

pub struct StandIn {
    pub url: String,
    kind: &'static str,
    world: Arc<Mutex<World>>,
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct World {
    pub statuses: Vec<Value>,
    /// Each has its `thread`: the path that lists it.
    pub comments: Vec<Value>,
    pub pulls: Vec<Value>,
    /// How often they were listed.
    pub polls: usize,
    pub chat: Vec<Value>,
    /// Each spoils the next request whose method and path hold its words.
    pub faults: Vec<(&'static str, Fault)>,
    pub is_down: bool,
    /// The token is valid, but not for this repository.
    pub is_hidden: bool,
    /// The App's public key, and the one token of it that is valid.
    pub app: Option<(Vec<u8>, String)>,
}

pub enum Fault {
    Answer(u16, Vec<(&'static str, String)>, &'static str),
    /// The request is carried out, and a proxy loses the answer.
    LostAnswer,
}

impl StandIn {
    /// `github` or `gitlab`.
    pub fn start(kind: &'static str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (world, (running, stopped)) = (Arc::<Mutex<World>>::default(), oneshot::channel());
        let routes = Router::new().fallback(handle).with_state(world.clone());
        let serve = async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! { _ = serve => {}, _ = stopped => {} }
            })
        });
        Self { url, kind, world, _running: running }
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn as_forge(&self, mut command: Command) -> Command {
        command.env("NIMSYNC_FORGE", self.kind).env("NIMSYNC_FORGE_URL", &self.url);
        command.env("NIMSYNC_FORGE_REPO", "team/models").env("NIMSYNC_FORGE_TOKEN", TOKEN);
        command
    }

    pub fn as_chat(&self, mut command: Command) -> Command {
        command.env("NIMSYNC_CHAT_WEBHOOK", format!("{}{HOOK}", self.url));
        command
    }

    /// Number 7, with the fields of both forges. `source` is its repository's id, where the base's is 1.
    pub fn set_pull(&self, head: &str, source: u64, merged_as: Option<&str>) {
        self.world().pulls = vec![json!({
            "number": 7, "head": {"sha": head, "ref": "topic", "repo": {"id": source}},
            "base": {"ref": "main", "repo": {"id": 1}}, "merged_at": merged_as.map(|_| "2026-01-01T00:00:00Z"),
            "iid": 7, "sha": head, "target_branch": "main", "source_project_id": source, "target_project_id": 1,
            "merge_commit_sha": merged_as,
        })];
    }

    /// Oldest first.
    pub fn states(&self, commit: &str) -> Vec<Value> {
        self.world().statuses.iter().filter(|it| it["sha"] == commit).map(|it| it["state"].clone()).collect()
    }
}

type Pairs = Query<HashMap<String, String>>;

async fn handle(
    State(world): State<Arc<Mutex<World>>>,
    method: Method,
    uri: Uri,
    query: Pairs,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut world = world.lock().unwrap();
    let line = format!("{method} {}", uri.path());
    let fault = world.faults.iter().position(|(words, _)| words.split(' ').all(|word| line.contains(word)));
    let fault = fault.map(|index| world.faults.remove(index).1);
    if world.is_down {
        return refuse(503, &format!("no upstream for {uri} with {:?}", headers.get("authorization")));
    } else if let Some(Fault::Answer(code, extra, message)) = &fault {
        let mut response = refuse(*code, message);
        response.headers_mut().extend(
            extra
                .iter()
                .map(|(name, value)| (name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap())),
        );
        return response;
    }
    let body = serde_json::from_str(&body).unwrap_or_default();
    let response = match uri.path() {
        HOOK => {
            world.chat.push(body);
            "ok".into_response()
        }
        path => world.api(method.as_str(), path, &query, &headers, body),
    };
    if fault.is_some() { refuse(504, "Gateway Timeout") } else { response }
}

fn refuse(code: u16, message: &str) -> Response {
    (StatusCode::from_u16(code).unwrap(), Json(json!({"message": message}))).into_response()
}

impl World {
    fn api(&mut self, method: &str, path: &str, query: &Pairs, headers: &HeaderMap, body: Value) -> Response {
        let is_gitlab = path.starts_with("/api/v4/");
        let token = headers
            .get("authorization")
            .and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "))
            .unwrap_or_default();
        let repository =
            if is_gitlab { "/api/v4/projects/team%2Fmodels/" } else { "/api/v3/repos/team/models/" };
        let rest = path.strip_prefix(repository).unwrap_or(path);
        if !is_gitlab && !headers.contains_key("user-agent") {
            return refuse(403, "Request forbidden by administrative rules");
        }
        let user = match &mut self.app {
            Some((key, _)) if rest == "installation" && is_signed(token, key) => {
                return Json(json!({"id": 5, "app_slug": "deployer"})).into_response();
            }
            Some((key, valid))
                if rest == "/api/v3/app/installations/5/access_tokens" && is_signed(token, key) =>
            {
                valid.push('x');
                return Json(json!({"token": valid})).into_response();
            }
            Some((_, valid)) if token == valid => "deployer[bot]",
            _ if token == "actions-token" => "github-actions[bot]",
            _ if token == TOKEN => "robot",
            _ => return refuse(401, "Bad credentials"),
        };
        let page = |items: Vec<&Value>| paged(&items, query, is_gitlab);
        let parts: Vec<_> = rest.split('/').collect();
        match (is_gitlab, method, &parts[..]) {
            (_, "GET", ["", "api", _, "user"]) if user.ends_with("[bot]") => {
                refuse(403, "Resource not accessible by integration")
            }
            (_, "GET", ["", "api", _, "user"]) => {
                Json(json!({if is_gitlab { "username" } else { "login" }: user})).into_response()
            }
            _ if self.is_hidden => refuse(404, "Not Found"),
            (_, "GET", _) if repository.strip_suffix('/') == Some(path) => {
                Json(json!({"id": 1})).into_response()
            }
            (_, "POST", ["statuses", sha]) => self.add_status(sha, body, is_gitlab),
            (false, "GET", ["commits", sha, "statuses"])
            | (true, "GET", ["repository", "commits", sha, "statuses"]) => {
                page(self.statuses.iter().rev().filter(|it| it["sha"] == *sha).collect())
            }
            (false, "GET", ["pulls"]) | (true, "GET", ["merge_requests"]) => {
                self.polls += 1;
                page(self.pulls.iter().collect())
            }
            (false, "GET", ["pulls", "7"]) | (true, "GET", ["merge_requests", "7"]) => {
                Json(&self.pulls[0]).into_response()
            }
            (false, "GET", ["commits", _, "pulls"])
            | (true, "GET", ["repository", "commits", _, "merge_requests"]) => {
                page(self.pulls.iter().collect())
            }
            (false, _, ["issues" | "commits", _, "comments"])
            | (true, _, ["merge_requests", _, "notes"] | ["repository", "commits", _, "discussions"]) => {
                let wrap = |note: &Value| {
                    if rest.ends_with("discussions") {
                        json!({"id": "d1", "notes": [note]})
                    } else {
                        note.clone()
                    }
                };
                if method == "GET" {
                    let all: Vec<_> =
                        self.comments.iter().filter(|it| it["thread"] == rest).map(wrap).collect();
                    return page(all.iter().collect());
                }
                comment_refusal(&body, is_gitlab).unwrap_or_else(|| {
                    Json(wrap(self.add_comment(rest, user, &body["body"]))).into_response()
                })
            }
            (false, "PATCH", ["issues", "comments", id] | ["comments", id])
            | (
                true,
                "PUT",
                ["merge_requests", _, "notes", id]
                | ["repository", "commits", _, "discussions", "d1", "notes", id],
            ) => {
                let comment = &mut self.comments[id.parse::<usize>().unwrap()];
                if comment["user"]["login"] != user {
                    return refuse(403, "Forbidden");
                }
                comment_refusal(&body, is_gitlab).unwrap_or_else(|| {
                    comment["body"] = body["body"].clone();
                    Json(&*comment).into_response()
                })
            }
            _ => refuse(404, "Not Found"),
        }
    }

    pub fn add_comment(&mut self, thread: &str, user: &str, body: &Value) -> &Value {
        let (id, kind) = (self.comments.len(), if user.ends_with("[bot]") { "Bot" } else { "User" });
        let mut comment = json!({"id": id, "thread": thread, "body": body, "user": {"login": user, "type": kind}, "author": {"username": user}});
        if thread.ends_with("comments") {
            comment["html_url"] = format!("http://127.0.0.1/comment/{id}").into();
        }
        self.comments.push(comment);
        &self.comments[id]
    }

    fn add_status(&mut self, sha: &str, mut status: Value, is_gitlab: bool) -> Response {
        let (state, description) =
            (status["state"].as_str().unwrap(), status["description"].as_str().unwrap());
        let last = self.statuses.iter().rfind(|it| it["sha"] == sha && it["context"] == status["context"]);
        let length = description.chars().count();
        if is_gitlab {
            if !["pending", "running", "success", "failed", "canceled", "skipped"].contains(&state)
                || length > 255
            {
                return refuse(400, "state or description is invalid");
            } else if self.pulls.iter().any(|pull| pull["sha"] == sha && pull["source_project_id"] != 1) {
                return refuse(404, "404 References for commit Not Found");
            } else if state == "pending" && last.is_some_and(|last| last["state"] == "pending") {
                return refuse(400, "Cannot transition status via :enqueue from :pending");
            }
            (status["name"], status["status"]) = (status["context"].clone(), status["state"].clone());
        } else if !["pending", "success", "failure", "error"].contains(&state)
            || length > 140
            || description.chars().any(|c| c.len_utf8() == 4)
        {
            return refuse(422, "Validation Failed");
        }
        (status["id"], status["sha"]) = (self.statuses.len().into(), sha.into());
        self.statuses.push(status.clone());
        (StatusCode::CREATED, Json(status)).into_response()
    }
}

fn comment_refusal(comment: &Value, is_gitlab: bool) -> Option<Response> {
    let body = comment["body"].as_str().unwrap();
    assert!(!body.replace('\r', "").lines().any(|line| line.starts_with('/')), "a quick action in {body}");
    let (limit, code) = if is_gitlab { (1_000_000, 400) } else { (65_536, 422) };
    (body.chars().count() > limit).then(|| refuse(code, "body is too long"))
}

fn paged(items: &[&Value], query: &Pairs, is_gitlab: bool) -> Response {
    let number = |name, default| query.get(name).map_or(default, |it: &String| it.parse::<usize>().unwrap());
    let (size, page) = (number("per_page", 20).min(100), number("page", 1));
    let mut response = Json(items.chunks(size).nth(page - 1).unwrap_or_default()).into_response();
    if items.len() > size * page {
        // The link leads to a path that this server lacks, so whoever follows it fails.
        let (name, value) = if is_gitlab {
            ("x-next-page", format!("{}", page + 1))
        } else {
            ("link", r#"</elsewhere>; rel="next""#.into())
        };
        response.headers_mut().insert(name, value.parse().unwrap());
    }
    response
}

/// Whether it is a JSON Web Token of the App 42 that GitHub would take.
fn is_signed(token: &str, key: &[u8]) -> bool {
    let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else { return false };
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let (signed, claims) =
        (format!("{header}.{claims}"), serde_json::from_slice::<Value>(&decode(claims)).unwrap());
    let (now, time) = (jiff::Timestamp::now().as_second(), |name| claims[name].as_i64().unwrap());
    nimsync::tls::init();
    let all =
        rustls::crypto::CryptoProvider::get_default().unwrap().signature_verification_algorithms.mapping;
    let (_, rs256) =
        all.iter().find(|(scheme, _)| *scheme == rustls::SignatureScheme::RSA_PKCS1_SHA256).unwrap();
    let is_current = time("iat") <= now && (now..now + 600).contains(&time("exp"));
    is_current
        && claims["iss"] == "42"
        && rs256[0].verify_signature(key, signed.as_bytes(), &decode(signature)).is_ok()
}
