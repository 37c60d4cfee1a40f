//! GitHub, GitLab and Gitea behind one client. They differ in names and paths far more than in ideas.

mod app;
mod comments;
mod locate;
mod pulls;
mod statuses;

use anyhow::ensure;
use reqwest::{Client, Method};
use serde_json::Value;
use tokio::sync::OnceCell;

pub(super) use comments::Thread;
pub use locate::Hints;
pub use pulls::PullRequest;
pub(super) use statuses::{Outcome, Status};

use super::http::{self, Answer};
use super::{Error, Result, secret};
use crate::secret::variable;
use app::App;
use locate::Location;

const TOKEN: &str = "NIMSYNC_FORGE_TOKEN";
const MOST_PAGES: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ForgeKind {
    Github,
    Gitlab,
    /// Forgejo too
    #[value(alias = "forgejo")]
    Gitea,
}

pub struct Forge {
    at: Location,
    client: Client,
    app: Option<App>,
    /// Whose comments are ours.
    login: OnceCell<Option<String>>,
}

impl Forge {
    pub fn has_credentials() -> Result<bool> {
        Ok(variable(app::ID).is_some() || secret(TOKEN)?.is_some())
    }

    /// Needs no network.
    pub fn new(hints: &Hints) -> anyhow::Result<Self> {
        ensure!(Self::has_credentials()?, "the forge needs a token: set {TOKEN} or {TOKEN}_FILE");
        let at = Location::find(hints)?;
        let app = variable(app::ID).map(App::new);
        ensure!(
            app.is_none() || at.kind == ForgeKind::Github,
            "{} is set, and the forge is not GitHub",
            app::ID
        );
        Ok(Self {
            client: http::client(&at.api.parse()?, "the forge's token")?,
            at,
            app,
            login: OnceCell::new(),
        })
    }

    /// A path under the repository's.
    fn path(&self, rest: &str) -> String {
        match self.at.kind {
            ForgeKind::Gitlab => format!("projects/{}/{rest}", self.at.repository.replace('/', "%2F")),
            _ => format!("repos/{}/{rest}", self.at.repository),
        }
    }

    /// One of the repository's pages.
    fn page_url(&self, rest: &str) -> String {
        let scope = if self.at.kind == ForgeKind::Gitlab { "-/" } else { "" };
        format!("{}/{}/{scope}{rest}", self.at.web, self.at.repository)
    }

    async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.call(Method::GET, path, None).await?.body)
    }

    /// A repository that the token may not see answers 404, as a commit does that is gone for good.
    async fn is_hidden(&self) -> Result<bool> {
        match self.get(self.path("").trim_end_matches('/')).await {
            Err(Error::Refused(code, _)) => Ok(code == 404),
            answer => answer.map(|_| false),
        }
    }

    /// All pages. They are asked for by number, since a `Link` could lead to another host.
    async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let size = if self.at.kind == ForgeKind::Gitea { "limit=50" } else { "per_page=100" };
        let joiner = if path.contains('?') { '&' } else { '?' };
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let answer = self.call(Method::GET, &format!("{path}{joiner}{size}&page={page}"), None).await?;
            let Value::Array(items) = answer.body else {
                return Err(Error::Denied(format!("{}/{path} gave no list; check --forge-url", self.at.api)));
            };
            let is_last = items.is_empty() || !answer.has_next_page;
            all.extend(items);
            if is_last {
                break;
            }
        }
        Ok(all)
    }

    async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Answer> {
        let Some(app) = &self.app else {
            let token = secret(TOKEN)?.ok_or_else(|| Error::Denied(format!("{TOKEN} is empty")))?;
            return self.call_with(token, method, path, body).await;
        };
        match self.call_with(app.token(self, false).await?, method.clone(), path, body).await {
            // An App's token can be revoked before its hour is over.
            Err(Error::Denied(why)) if why.contains(": 401 ") => {
                self.call_with(app.token(self, true).await?, method, path, body).await
            }
            answer => answer,
        }
    }

    async fn call_with(
        &self,
        token: String,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let url = format!("{}/{path}", self.at.api);
        let what = format!("{method} {}", url.split('?').next().unwrap_or_default());
        let mut request = self.client.request(method, url).bearer_auth(&token);
        if self.at.kind == ForgeKind::Github {
            request = request.header("accept", "application/vnd.github+json");
            request = request.header("x-github-api-version", "2022-11-28");
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        http::send(request, &what, &[token]).await
    }
}
