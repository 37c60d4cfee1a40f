//! Which forge it is, and where. The token goes there, so nothing is guessed that is not certain.

use anyhow::{Context, Result, ensure};
use url::Url;

use super::ForgeKind::{self, Gitea, Github, Gitlab};
use crate::publish::Ci;

const API_PATHS: [(ForgeKind, &str); 3] = [(Github, "/api/v3"), (Gitlab, "/api/v4"), (Gitea, "/api/v1")];

/// Not `Debug`, since a URL may hold a password.
#[derive(Default)]
pub struct Hints {
    pub kind: Option<ForgeKind>,
    /// Of the forge's pages, or of its API.
    pub url: Option<String>,
    pub repository: Option<String>,
    /// The Git remote.
    pub remote: Option<String>,
    pub ci: Option<Ci>,
}

pub struct Location {
    pub kind: ForgeKind,
    /// Neither ends in a slash.
    pub api: String,
    pub web: String,
    /// Such as `team/models`.
    pub repository: String,
}

impl Location {
    pub fn find(hints: &Hints) -> Result<Self> {
        let remote = hints.remote.as_deref().and_then(server_url);
        let host = remote.as_ref().and_then(Url::host_str);
        // A job may sync a repository from another server than its own.
        let is_its_own = |ci: &&Ci| {
            let server = ci.server.as_deref().and_then(server_url);
            hints.kind.is_none_or(|kind| kind == ci.kind)
                && host.zip(server.as_ref().and_then(Url::host_str)).is_none_or(|(ours, its)| ours == its)
        };
        let ci = hints.ci.as_ref().filter(is_its_own);

        let beside_remote = remote.as_ref().map(|remote| match remote.scheme() {
            "http" | "https" => remote.origin().ascii_serialization(),
            _ => format!("https://{}", host.unwrap_or_default()),
        });
        let given = hints.url.clone().or_else(|| ci.and_then(|ci| ci.api.clone().or(ci.server.clone())));
        let url =
            given.or(beside_remote).context("the source is on no server; pass --forge and --forge-url")?;
        let url = Url::parse(&url)
            .ok()
            .filter(Url::has_host)
            .context("--forge-url must be like https://git.example.com")?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "--forge-url must hold no credentials"
        );

        let text = url.as_str().trim_end_matches('/');
        let api_path = API_PATHS.iter().find(|(_, path)| text.ends_with(path));
        let (name, root) = (
            url.host_str().unwrap_or_default(),
            api_path.map_or(text, |it| &text[..text.len() - it.1.len()]),
        );
        let kind = hints.kind.or(ci.map(|ci| ci.kind)).or(api_path.map(|it| it.0)).or(well_known(name));
        let kind = kind.with_context(|| {
            format!("cannot tell which forge {name} is; pass --forge github, gitlab or gitea")
        })?;
        let (api, web) = if well_known(name) == Some(Github) {
            let name = name.trim_start_matches("api.");
            (format!("https://api.{name}"), format!("https://{name}"))
        } else if hints.url.is_none() && ci.is_some_and(|ci| ci.api.is_some()) {
            (
                text.to_owned(),
                ci.and_then(|ci| ci.server.as_deref()).unwrap_or(root).trim_end_matches('/').to_owned(),
            )
        } else {
            let path = API_PATHS.iter().find(|it| it.0 == kind).map_or("", |it| it.1);
            (format!("{root}{path}"), root.to_owned())
        };

        // A fork's merge request belongs to the project that it is aimed at.
        let of_ci = ci
            .filter(|ci| remote.is_none() || ci.pull_request.is_some())
            .and_then(|ci| ci.repository.clone());
        let of_remote = || Some(repository_in(remote.as_ref()?, kind, &web));
        let repository = hints.repository.clone().or(of_ci).or_else(of_remote).unwrap_or_default();
        let is_name = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            repository.contains('/') && repository.split('/').all(is_name),
            "cannot tell the repository's name on the forge; pass --forge-repo OWNER/NAME"
        );
        Ok(Self { kind, api, web, repository })
    }
}

/// Reads `git@host:path` too. None for a path on this machine.
fn server_url(text: &str) -> Option<Url> {
    let url =
        if text.contains("://") { text.to_owned() } else { format!("ssh://{}", text.replacen(':', "/", 1)) };
    Url::parse(&url).ok().filter(|url| url.host_str().is_some_and(|host| !host.is_empty()))
}

fn well_known(host: &str) -> Option<ForgeKind> {
    match host {
        "github.com" | "api.github.com" => Some(Github),
        "gitlab.com" => Some(Gitlab),
        "gitea.com" | "codeberg.org" => Some(Gitea),
        _ => host.ends_with(".ghe.com").then_some(Github),
    }
}

fn repository_in(remote: &Url, kind: ForgeKind, web: &str) -> String {
    let prefix = Url::parse(web).map(|web| format!("{}/", web.path())).unwrap_or_default();
    let path = remote.path().strip_prefix(&prefix).unwrap_or(remote.path()).trim_matches('/');
    let parts: Vec<_> = path.strip_suffix(".git").unwrap_or(path).split('/').collect();
    // Only GitLab nests its groups.
    parts[if kind == Gitlab { 0 } else { parts.len().saturating_sub(2) }..].join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(hints: Hints, remote: &str) -> String {
        let location = Location::find(&Hints { remote: Some(remote.into()), ..hints });
        location.map_or_else(
            |error| error.to_string(),
            |it| format!("{:?} {} {}", it.kind, it.api, it.repository),
        )
    }

    #[test]
    fn only_a_well_known_host_names_its_forge() {
        let of = |remote| found(Hints::default(), remote);
        assert_eq!(of("git@github.com:ml/models.git"), "Github https://api.github.com ml/models");
        assert_eq!(of("https://acme.ghe.com/ml/models"), "Github https://api.acme.ghe.com ml/models");
        assert_eq!(of("ssh://git@gitlab.com:22/a/b/c.git"), "Gitlab https://gitlab.com/api/v4 a/b/c");
        assert!(of("https://github.com.example/ml/models").contains("pass --forge "));
        assert!(of("/srv/git/models.git").contains("on no server"));
    }

    #[test]
    fn a_forge_may_be_named_by_its_pages_or_its_api() {
        let at = |kind, url: &str| Hints { kind, url: Some(url.into()), ..Hints::default() };
        let remote = "https://git.example/lab/a/b/c.git";
        for hints in
            [at(Some(Gitlab), "https://git.example/lab/"), at(None, "https://git.example/lab/api/v4")]
        {
            assert_eq!(found(hints, remote), "Gitlab https://git.example/lab/api/v4 a/b/c");
        }
        assert_eq!(
            found(at(Some(Github), "https://git.example"), remote),
            "Github https://git.example/api/v3 b/c"
        );
        assert_eq!(
            found(at(None, "https://me:pw@git.example"), remote),
            "--forge-url must hold no credentials"
        );
    }

    #[test]
    fn a_jobs_variables_count_only_for_its_own_server() {
        let ci = Ci {
            kind: Gitea,
            server: Some("https://git.example".into()),
            api: Some("https://git.example/api/v1".into()),
            repository: Some("ops/jobs".into()),
            pull_request: None,
            head: None,
            base: None,
        };
        let of = |remote| found(Hints { ci: Some(ci.clone()), ..Hints::default() }, remote);
        assert_eq!(of("git@git.example:ml/models"), "Gitea https://git.example/api/v1 ml/models");
        assert!(of("https://other.example/ml/models").contains("pass --forge "));
    }
}
