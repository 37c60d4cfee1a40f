//! Where a repository is.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::Error;

#[derive(Clone)]
pub enum Address {
    Path(PathBuf),
    /// A `file://` URL, which means what is committed there.
    File(PathBuf),
    Server(Server),
}

/// A repository on a server. It displays as a URL without credentials.
#[derive(Clone)]
pub struct Server {
    url: Url,
    /// Written as `user@host:path`, where the path starts from the user's home.
    scp: bool,
    /// What an HTTP URL had before its `@`. A user alone may be a token.
    pub login: Option<(String, String)>,
}

impl Address {
    /// Errors never repeat the text, since a malformed URL hides where its password is.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |why: &dyn fmt::Display| Error::Unusable(format!("the Git URL is not valid: {why}"));
        let scp = text.split_once(':').filter(|(host, _)| !host.contains('/') && !text.contains("://"));
        let mut url = match scp {
            _ if Path::new(text).exists() => return Ok(Self::Path(text.into())),
            Some((host, path)) => Url::parse(&format!("ssh://{host}/{path}")),
            None if text.contains("://") => Url::parse(text),
            None => return Ok(Self::Path(text.into())),
        }
        .map_err(|error| invalid(&error))?;

        if url.scheme() == "file" {
            return url.to_file_path().map(Self::File).map_err(|()| invalid(&"write file:///absolute/path"));
        }
        if !["https", "http", "ssh", "git"].contains(&url.scheme()) || !url.has_host() {
            return Err(invalid(&"use https://, http://, ssh://, git://, file:// or user@host:path"));
        }
        if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') {
            return Err(invalid(
                &"it has `?`, `#` or `@` after the host; use --ref, --path and NIMSYNC_GIT_TOKEN for those",
            ));
        }
        let mut login = None;
        if url.scheme() != "ssh" && (!url.username().is_empty() || url.password().is_some()) {
            login = Some((decode(url.username()), decode(url.password().unwrap_or_default())));
            let _ = url.set_username("");
        }
        let _ = url.set_password(None);
        Ok(Self::Server(Server { url, scp: scp.is_some(), login }))
    }

    /// Resolves a submodule's URL, which may be relative to this one.
    pub fn join(&self, other: &str) -> Result<Self, Error> {
        if !other.starts_with("./") && !other.starts_with("../") {
            return Self::parse(other);
        }
        match self {
            Self::Path(path) | Self::File(path) => Ok(Self::File(path.join(other))),
            Self::Server(server) => {
                let mut url = server.url.clone();
                url.set_path(&format!("{}/{other}", server.url.path().trim_end_matches('/')));
                Ok(Self::Server(Server { url, ..server.clone() }))
            }
        }
    }

    /// The same for every way to write one repository's address.
    pub fn identity(&self) -> String {
        let full = match self {
            Self::Path(path) | Self::File(path) => {
                let real = path.canonicalize().or_else(|_| path.with_added_extension("git").canonicalize());
                real.as_deref().unwrap_or(path).display().to_string()
            }
            // Without the port, in which SSH and HTTPS differ. Forges ignore case.
            Self::Server(Server { url, .. }) => {
                let path = decode(url.path());
                format!("{}/{}", url.host_str().unwrap_or_default(), path.trim_matches('/')).to_lowercase()
            }
        };
        full.strip_suffix(".git").unwrap_or(&full).trim_end_matches('/').to_owned()
    }
}

impl Server {
    pub fn url(&self) -> &Url {
        &self.url
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.url.path().strip_prefix('/') {
            Some(path) if self.scp => write!(f, "{}:{}", self.url.authority(), decode(path)),
            _ => self.url.fmt(f),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) | Self::File(path) => path.display().fmt(f),
            Self::Server(server) => server.fmt(f),
        }
    }
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_addresses_are_refused_or_keep_no_password() {
        let samples =
            ["https://me:pw@git.example:8443/a/b.git", "git@git.example:a/b", "file:///a", "ssh://[::1]/a"];
        crate::fuzz::run(&samples, |bytes| {
            let Ok(address) = Address::parse(&String::from_utf8_lossy(bytes)) else { return };
            let _ = (address.identity(), address.to_string(), address.join("../c"));
            assert!(!matches!(address, Address::Server(server) if server.url.password().is_some()));
        });
    }

    #[test]
    fn every_form_of_an_address_has_one_identity() {
        for form in [
            "https://git.example/team/models",
            "https://me:p%40ss@Git.Example:8443/Team/models.git/",
            "ssh://git@git.example:2222/team/models.git",
            "git@git.example:team/models.git",
            "git.example:/team/models",
            "git://git.example/team/models",
        ] {
            assert_eq!(Address::parse(form).unwrap().identity(), "git.example/team/models", "{form}");
        }
    }

    #[test]
    fn no_address_shows_its_password_however_malformed() {
        for form in [
            "https://me:hunter2@git.example/a",
            "https://hunter2@git.example/a",
            "ssh://me:hunter2@git.example/a",
            "https://me:hunter2/x@git.example/a",
            "https://me:12/hunter2@git.example/a",
            "https://me:12#hunter2@git.example/a",
            "htps://me:hunter2@git.example/a",
            "https:/me:hunter2@git.example/a",
            "me:hunter2@git.example/a",
            "https://git.example/a?token=hunter2",
        ] {
            let shown = Address::parse(form).map_or_else(|error| error.to_string(), |ok| ok.to_string());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_relative_submodule_is_beside_its_parent() {
        let join = |base, other| Address::parse(base).unwrap().join(other).unwrap().to_string();
        assert_eq!(join("https://git.example/team/a.git", "../b.git"), "https://git.example/team/b.git");
        assert_eq!(join("git@git.example:team/a.git", "../../lab/b"), "git@git.example:lab/b");
    }
}
