//! A chat webhook, for failure, recovery, hold and drift.

use anyhow::Context;
use jiff::Timestamp;
use reqwest::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{Destination, Error, News, Result, http, secret};
use crate::manifest::redact;
use crate::report::{Drift, Report, State, short};

const WEBHOOK: &str = "NIMSYNC_CHAT_WEBHOOK";
const DRIFTS_SHOWN: usize = 10;
const ALARMS_KEPT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ChatFormat {
    Slack,
    Json,
}

/// What the chat has heard. Unlike a forge, it cannot be asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Told {
    reports_until: Timestamp,
    drift_until: Timestamp,
    /// The failures and holds that no recovery has followed yet, each with the time its commit started.
    alarms: Vec<(String, State, Timestamp)>,
}

/// Where [`Told`] outlives the process.
pub trait Memory: Send + 'static {
    fn load(&mut self) -> impl Future<Output = Result<Option<Told>>> + Send;
    fn save(&mut self, told: &Told) -> impl Future<Output = Result<()>> + Send;
}

pub struct Chat<M> {
    client: Client,
    format: ChatFormat,
    memory: M,
    told: Told,
    is_saved: bool,
}

impl ChatFormat {
    /// A client for the webhook, if one is set.
    pub fn client() -> anyhow::Result<Option<Client>> {
        webhook()?.map(|url| http::client(&url, "the chat webhook")).transpose().context(WEBHOOK)
    }

    fn message(self, event: &str, report: &Report, drifts: &[Drift]) -> Value {
        let Report { name, cluster, commit, subject, summary, .. } = report;
        let place = format!("{name} on {}", cluster.name);
        let mut lines = match event {
            "drift" => vec![format!("{place} drifted from {}", short(commit))],
            _ => vec![format!("{place} {event} at {} ({subject})", short(commit)), summary.clone()],
        };
        lines.extend(drifts.iter().take(DRIFTS_SHOWN).map(Drift::to_string));
        lines.extend(
            (drifts.len() > DRIFTS_SHOWN).then(|| format!("and {} more", drifts.len() - DRIFTS_SHOWN)),
        );
        lines.extend(
            (event == "held")
                .then(|| format!("To go ahead: nimsync approve {} --name {name}", short(commit))),
        );
        let text =
            Vec::from_iter(lines.iter().map(|line| format!("{:.1000}", redact::line(line)))).join("\n");
        match self {
            // The joiner after `@` is for the services that copy Slack's format, and read names in plain text.
            Self::Slack => {
                let text = text
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
                    .replace('@', "@\u{2060}");
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
            }
            Self::Json => {
                json!({"event": event, "text": text, "name": name, "cluster": cluster, "commit": commit,
                "state": report.state, "summary": redact::line(summary), "gpus": report.gpus, "drift": drifts})
            }
        }
    }
}

fn webhook() -> Result<Option<Url>> {
    let parse = |url: String| url.parse().map_err(|_| Error::Denied(format!("{WEBHOOK} holds no URL")));
    secret(WEBHOOK)?.map(parse).transpose()
}

impl Told {
    /// Takes in a report, and names the event if it is one.
    fn hear(&mut self, report: &Report) -> Option<&'static str> {
        let count = self.alarms.len();
        let is_known =
            self.alarms.iter().any(|(commit, state, _)| (commit, *state) == (&report.commit, report.state));
        let event = match report.state {
            State::Failed | State::Held if !is_known => {
                self.alarms.push((report.commit.clone(), report.state, report.started));
                self.alarms.drain(..self.alarms.len().saturating_sub(ALARMS_KEPT));
                if report.state == State::Held { "held" } else { "failed" }
            }
            State::Ready => {
                // An older commit that turns ready is no recovery from a newer one's errors.
                self.alarms
                    .retain(|(commit, _, started)| *commit != report.commit && *started > report.started);
                (self.alarms.len() < count).then_some("recovered")?
            }
            _ => return None,
        };
        self.reports_until = self.reports_until.max(report.finished.unwrap_or(report.started));
        Some(event)
    }
}

impl<M: Memory> Chat<M> {
    /// A chat that has heard nothing yet is not told of the past.
    pub fn new(client: Client, format: ChatFormat, memory: M) -> Self {
        let told =
            Told { reports_until: Timestamp::now(), drift_until: Timestamp::now(), alarms: Vec::new() };
        Self { client, format, memory, told, is_saved: false }
    }

    async fn save(&mut self) -> Result<()> {
        if !self.is_saved {
            self.memory.save(&self.told).await?;
            self.is_saved = true;
        }
        Ok(())
    }
}

impl<M: Memory> Destination for Chat<M> {
    const NAME: &str = "the chat";

    async fn count_delivered(&mut self, backlog: &[News]) -> Result<usize> {
        if let Some(told) = self.memory.load().await? {
            (self.told, self.is_saved) = (told, true);
        }
        let is_old = |news: &News| matches!(news, News::Report(_)) && news.time() <= self.told.reports_until;
        Ok(backlog.iter().rposition(is_old).map_or(0, |index| index + 1))
    }

    async fn deliver(&mut self, news: &News) -> Result<()> {
        // First, so that news which cannot be sent is known later to be unsent.
        self.save().await?;
        let mut told = self.told.clone();
        let message = match news {
            News::Report(report) => told.hear(report).map(|event| self.format.message(event, report, &[])),
            News::Drift(report, drifts) => {
                let unheard: Vec<_> =
                    drifts.iter().filter(|it| it.time > told.drift_until).cloned().collect();
                told.drift_until = told.drift_until.max(news.time());
                (!unheard.is_empty()).then(|| self.format.message("drift", report, &unheard))
            }
        };
        let Some(message) = message else { return Ok(()) };
        let url = webhook()?.filter(crate::secret::may_travel_to);
        let url = url.ok_or_else(|| Error::Denied(format!("{WEBHOOK} no longer holds an https:// URL")))?;
        let secrets = [url.path(), url.query().unwrap_or_default()].map(str::to_owned);
        match http::send(self.client.post(url).json(&message), "the webhook", &secrets).await {
            Err(Error::Refused(404 | 410, why)) => Err(Error::Denied(why)),
            answer => answer,
        }?;
        (self.told, self.is_saved) = (told, false);
        self.save().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(commit: i64, state: State) -> Report {
        Report { state, ..Report::new("prod", &commit.to_string(), Timestamp::from_second(commit).unwrap()) }
    }

    #[test]
    fn only_a_new_failure_a_hold_and_a_true_recovery_are_events() {
        let mut told =
            Told { reports_until: Timestamp::MIN, drift_until: Timestamp::MIN, alarms: Vec::new() };
        for (commit, state, event) in [
            (1, State::Ready, None),
            (2, State::Progressing, None),
            (3, State::Failed, Some("failed")),
            (3, State::Failed, None),
            (2, State::Ready, None),
            (4, State::Held, Some("held")),
            (4, State::Ready, Some("recovered")),
            (5, State::Ready, None),
        ] {
            assert_eq!(told.hear(&report(commit, state)), event, "{commit} {state}");
        }
    }

    #[test]
    fn a_subject_mentions_nobody() {
        let report = Report { subject: "<!channel> <@U1> @here\x1b".into(), ..report(1, State::Failed) };
        let text = ChatFormat::Slack.message("failed", &report, &[])["text"].as_str().unwrap().to_owned();
        assert!(
            text.contains("&lt;!channel&gt;") && !text.contains(['<', '\x1b']) && !text.contains("@here"),
            "{text}"
        );
    }
}
