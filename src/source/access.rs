//! Getting into a Git server: credentials, proxies and deadlines.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use git2::{Cred, CredentialType, ErrorClass, ErrorCode, ProxyOptions, RemoteCallbacks};
use url::Url;

use super::Error;
use super::address::{Server, decode};
use crate::manifest::redact;
use crate::secret::{self, variable};

/// For a whole transfer. `init` sets the limit on each silence within it.
pub const DEADLINE: Duration = Duration::from_secs(600);
const HELPER_DEADLINE: Duration = Duration::from_secs(30);
const REFUSED: &str =
    "it refuses the credentials; check that the token is current and may read the repository";

/// One visit to a server.
pub struct Access<'a> {
    server: &'a Server,
    /// The source itself, whose host alone gets the token. A submodule may be elsewhere.
    home: Option<&'a Server>,
    deadline: Instant,
    /// libgit2 asks again after each refusal, so each is offered once.
    untried: RefCell<Vec<Offer>>,
    sent: RefCell<Vec<String>>,
}

enum Offer {
    UrlPassword,
    Token,
    Helper,
    UrlUser,
    Agent,
    Key(PathBuf),
}

impl<'a> Access<'a> {
    pub fn new(server: &'a Server, home: Option<&'a Server>) -> Self {
        let mut untried = vec![Offer::UrlPassword, Offer::Token, Offer::Helper, Offer::UrlUser];
        untried.extend(variable("NIMSYNC_SSH_KEY_FILE").map(|file| Offer::Key(file.into())));
        untried.extend(variable("SSH_AUTH_SOCK").map(|_| Offer::Agent));
        let usual = ["id_ed25519", "id_ecdsa", "id_rsa"].into_iter();
        let usual = usual.filter_map(|name| Some(dirs::home_dir()?.join(".ssh").join(name)));
        untried.extend(usual.filter(|file| file.exists()).map(Offer::Key));
        untried.reverse();
        let deadline = Instant::now() + DEADLINE;
        Self { server, home, deadline, untried: untried.into(), sent: RefCell::default() }
    }

    pub fn callbacks(&self) -> RemoteCallbacks<'_> {
        let mut callbacks = RemoteCallbacks::new();
        callbacks.credentials(|url, user, wanted| self.credential(url, user, wanted));
        callbacks.transfer_progress(|_| Instant::now() < self.deadline);
        callbacks.sideband_progress(|_| Instant::now() < self.deadline);
        callbacks
    }

    pub fn proxy(&self) -> ProxyOptions<'static> {
        let mut proxy = ProxyOptions::new();
        // Plain HTTP to loopback may carry the token, which must not leave the machine.
        if self.server.url().scheme() != "http" || !secret::may_travel_to(self.server.url()) {
            proxy.auto();
        }
        proxy
    }

    fn credential(&self, url: &str, user: Option<&str>, wanted: CredentialType) -> Result<Cred, git2::Error> {
        let user = user.unwrap_or("git");
        if wanted.contains(CredentialType::USERNAME) {
            return Cred::username(user);
        }
        // This is the URL after any redirect.
        let http = Url::parse(url).ok().filter(|url| url.scheme().starts_with("http"));
        if http.as_ref().is_some_and(|url| !secret::may_travel_to(url)) {
            return Err(refusal(
                "it wants credentials, which travel only over TLS or to loopback; use https://",
            ));
        }
        while let Some(offer) = self.untried.borrow_mut().pop() {
            match (offer, &http) {
                (Offer::Agent, None) => return Cred::ssh_key_from_agent(user),
                (Offer::Key(file), None) => {
                    let key = fs::read_to_string(&file)
                        .map_err(|error| refusal(&format!("cannot read the SSH key file: {error}")))?;
                    // One with a passphrase would end the attempt; the agent is the way to use it.
                    if !ssh_key::PrivateKey::from_openssh(&key).is_ok_and(|key| key.is_encrypted()) {
                        return Cred::ssh_key_from_memory(user, None, &key, None);
                    }
                }
                (offer, Some(url)) => {
                    let login = self.login(&offer, url).map_err(|error| refusal(&error.to_string()))?;
                    if let Some((user, password)) = login {
                        self.sent
                            .borrow_mut()
                            .push(if password.is_empty() { &user } else { &password }.clone());
                        return Cred::userpass_plaintext(&user, &password);
                    }
                }
                _ => {}
            }
        }
        Err(refusal(match http {
            None => "it accepts no SSH key on offer; set NIMSYNC_SSH_KEY_FILE, or add the key to ssh-agent",
            Some(_) if self.sent.borrow().is_empty() => {
                "it wants credentials, or has no such repository; set NIMSYNC_GIT_TOKEN or a Git credential helper"
            }
            Some(_) => REFUSED,
        }))
    }

    fn login(&self, offer: &Offer, url: &Url) -> io::Result<Option<(String, String)>> {
        let is_here = |server: &&Server| match server.url().scheme() {
            "http" | "https" => server.url().origin() == url.origin(),
            _ => server.url().host_str() == url.host_str(),
        };
        let written =
            [self.server].into_iter().chain(self.home).filter(is_here).find_map(|s| s.login.clone());
        Ok(match offer {
            Offer::UrlPassword => written.filter(|(_, password)| !password.is_empty()),
            Offer::UrlUser => written.filter(|(_, password)| password.is_empty()),
            Offer::Token if self.home.filter(is_here).is_some() => {
                let user = written.map_or_else(|| "x-access-token".to_owned(), |(user, _)| user);
                secret::from_env("NIMSYNC_GIT_TOKEN")?.map(|token| (user, token))
            }
            Offer::Helper => ask_helpers(url, written.map(|(user, _)| user)),
            _ => None,
        })
    }

    /// Says what went wrong and what to do, without any credential that the server may have echoed.
    pub fn explain(&self, error: &git2::Error) -> Error {
        let advice = match (error.code(), error.class()) {
            _ if Instant::now() >= self.deadline => "; the transfer passed its limit of ten minutes",
            (ErrorCode::Certificate, ErrorClass::Ssh) => {
                "; check the server's host key and put it in ~/.ssh/known_hosts"
            }
            (ErrorCode::Certificate, _) => "; for a private CA, set NIMSYNC_GIT_CA_FILE",
            (_, ErrorClass::Http) if error.message().contains("404") => "; check the repository's name",
            _ => "",
        };
        let sent = self.sent.borrow();
        // Gitea refuses without a new challenge, which libgit2 takes for an unknown kind of authentication.
        let refused =
            error.code() == ErrorCode::Auth && error.class() == ErrorClass::Http && !sent.is_empty();
        let cause = if refused { REFUSED.to_owned() } else { scrub(error.message(), &sent) };
        Error::Unreachable(format!("cannot fetch {}: {cause}{advice}", self.server))
    }
}

fn refusal(why: &str) -> git2::Error {
    git2::Error::new(ErrorCode::Auth, ErrorClass::Callback, why)
}

fn scrub(message: &str, secrets: &[String]) -> String {
    let hide = |text: String| secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
    let logins = regex::Regex::new(r"://\S*@").expect("the pattern is valid");
    redact::line(&logins.replace_all(&hide(decode(&hide(message.to_owned()))), "://"))
}

/// Asks the real Git, since git2's imitation has no deadline and drops hosts that are IP addresses.
fn ask_helpers(url: &Url, user: Option<String>) -> Option<(String, String)> {
    let mut url = url.clone();
    url.set_username(&user.unwrap_or_default()).ok()?;
    let mut git = Command::new("git");
    git.args(["credential", "fill"]).env("GIT_TERMINAL_PROMPT", "0");
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (mut input, output) = git.stdin.take().zip(git.stdout.take())?;
    let (sender, answer) = mpsc::channel();
    thread::spawn(move || {
        sender.send(writeln!(input, "url={url}\n").and_then(|()| io::read_to_string(output)))
    });
    let answer = answer.recv_timeout(HELPER_DEADLINE);
    let _ = git.kill();
    let _ = git.wait();
    let answer = answer.ok()?.ok()?;
    let field = |name| answer.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    field("username=").zip(field("password="))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::address::Address;

    fn server(url: &str) -> Server {
        let Ok(Address::Server(server)) = Address::parse(url) else { panic!("{url} is on no server") };
        server
    }

    #[test]
    fn credentials_are_scrubbed_also_when_percent_encoded_g18() {
        let message = "bad p@ss/1, p%40ss%2f1 and p%40ss%2F1 via http://proxy:other@host/";
        assert_eq!(scrub(message, &["p@ss/1".into()]), "bad ***, *** and *** via http://host/");
    }

    #[test]
    fn a_password_is_not_offered_over_plain_http() {
        let server = server("http://me:hunter2@git.example/a");
        let access = Access::new(&server, Some(&server));
        let offered = access.credential("http://git.example/a", None, CredentialType::USER_PASS_PLAINTEXT);
        assert!(offered.err().unwrap().message().contains("only over TLS"));
    }

    #[test]
    fn a_submodule_gets_the_password_only_on_the_same_server() {
        let home = server("https://me:hunter2@git.example/a");
        let gets_it = |url| {
            let other = server(url);
            Access::new(&other, Some(&home)).login(&Offer::UrlPassword, other.url()).unwrap().is_some()
        };
        assert!(gets_it("https://git.example/b"));
        assert!(!gets_it("https://other.example/b") && !gets_it("https://git.example:444/b"));
    }
}
