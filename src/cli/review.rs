use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::args::Common;
use super::output::note;
use super::publishing::ForgeArgs;
use crate::publish::{self, Backoff, Ci, Error, Forge, PullRequest};
use crate::report::{Review, SetReview, is_commit, markdown};
use crate::source::{Source, Spec};
use crate::sync::{Options, Proposal, Syncer};

/// For all tries of one exchange with the forge.
const PATIENCE: Duration = Duration::from_secs(90);

/// Review a pull request: what it does to the models, its findings and its rendered diff, as Markdown
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nimsync review --base main --path clusters/prod --path clusters/staging\n  nimsync review --base main --post --pr 7"
)]
pub struct Args {
    /// A Git URL, a folder or a file
    #[arg(default_value = ".", env = "NIMSYNC_SOURCE", hide_env_values = true)]
    source: String,
    /// The branch, tag or commit to review [default: a folder as it stands; for a URL, the pull request]
    #[arg(long = "ref", env = "NIMSYNC_REF", value_name = "REF")]
    reference: Option<String>,
    /// A folder inside the source; repeat it for each set
    #[arg(long, env = "NIMSYNC_PATH", value_name = "DIR")]
    path: Vec<String>,
    /// The branch that it would be merged into [default: the pull request's]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Add the server's dry run, the cluster's capacity and its drift
    #[arg(long)]
    cluster: bool,
    /// Treat it as a stranger's, as the agent does: fetch and look up nothing that it names
    #[arg(long)]
    untrusted: bool,
    /// Keep the review as a comment on the pull request, and set a commit status
    #[arg(long)]
    post: bool,
    /// The pull request's number [default: from the CI job]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    #[command(flatten, next_help_heading = "Publishing")]
    forge: ForgeArgs,
}

/// The two ends of what is reviewed.
#[derive(Clone)]
struct Range {
    target: String,
    /// A stranger's ref, if that is what is reviewed.
    head: Option<String>,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        let ci = Ci::detect().filter(|ci| self.pr.is_none() || self.pr == ci.pull_request);
        let source = self.open(self.path.first())?;
        let pull = self.find_pull_request(&source, ci.as_ref()).await?;
        let asked = pull.as_ref().map(|(_, pull)| pull);
        let target = self
            .base
            .clone()
            .or(ci.as_ref().and_then(|ci| ci.base.clone()))
            .or(asked.map(|it| it.base.clone()));
        let is_chosen = self.reference.is_some() || source.local_folder().is_some();
        let range = Range {
            target: target.context("pass --base with the branch that this would be merged into")?,
            head: match is_chosen {
                true => self.reference.clone().filter(|_| self.untrusted),
                false => asked.map(|pull| pull.head_ref.clone()),
            },
        };

        let mut review = Review { commit: String::new(), base: String::new(), sets: Vec::new() };
        for index in 0..self.path.len().max(1) {
            let (proposal, set) =
                self.review_set(&common, self.open(self.path.get(index))?, range.clone()).await?;
            (review.commit, review.base) = (proposal.head.revision, proposal.base.revision);
            review.sets.push(set);
        }
        // The job may have checked out a test merge, whose status nobody sees.
        let jobs_head = ci.and_then(|ci| ci.head.or(asked.map(|pull| pull.head.clone())));
        if let Some(head) =
            jobs_head.as_ref().filter(|head| self.post && source.is_ancestor(head, &review.commit))
        {
            review.commit.clone_from(head);
        }
        common.output.show(&review.json(), || markdown::review(&review).to_string())?;
        if std::env::var_os("GITHUB_ACTIONS").is_some() {
            note(&review.annotations());
        }
        if let Some((forge, pull)) = pull.filter(|_| self.post) {
            post(&forge, &pull, &review, jobs_head.as_ref()).await?;
        }
        Ok(!review.has_errors())
    }

    fn open(&self, path: Option<&String>) -> Result<Source> {
        let (location, reference) = (self.source.clone(), self.reference.clone());
        Ok(Source::open(Spec { location, reference, path: path.cloned(), ..Spec::default() })?)
    }

    async fn find_pull_request(
        &self,
        source: &Source,
        ci: Option<&Ci>,
    ) -> Result<Option<(Forge, PullRequest)>> {
        if !self.post && self.pr.is_none() {
            return Ok(None);
        }
        let number = self.pr.or(ci.and_then(|ci| ci.pull_request));
        let number = number.context("this is no CI job for a pull request; pass --pr with its number")?;
        let forge = self.forge.open(source)?;
        let pull = persist(async || forge.pull_request(number).await).await;
        Ok(Some((forge, pull.with_context(|| format!("cannot read pull request {number}"))?)))
    }

    async fn review_set(
        &self,
        common: &Common,
        source: Source,
        range: Range,
    ) -> Result<(Proposal, SetReview)> {
        let mut common = common.clone();
        common.name.take_if(|_| self.path.len() > 1);
        let (set, options) = (common.set_of(&source), common.options()?);
        let cluster = if self.cluster { Some(common.connect().await?) } else { None };
        let is_untrusted = self.untrusted || range.head.is_some();
        let mut loader = common.loader(source).distrusting(is_untrusted);
        if let Some(cluster) = &cluster {
            loader = loader.for_cluster(cluster, false);
        }
        let load = move || {
            Proposal::load(&mut loader, &range.target, range.head.as_deref(), is_untrusted)
                .map(|it| (it, loader))
        };
        let (proposal, loader) = spawn_blocking(load).await??;
        let review = match cluster {
            Some(cluster) => {
                let syncer = Syncer::open(cluster, set, Options { preview: true, ..options }).await?;
                syncer.review(&proposal, loader).await?
            }
            None => proposal.review(&set.name, &common.assumptions(&options)),
        };
        Ok((proposal, review))
    }
}

async fn post(forge: &Forge, pull: &PullRequest, review: &Review, jobs_head: Option<&String>) -> Result<()> {
    ensure!(
        is_commit(&review.commit),
        "nothing was posted, since the folder has changes that are not committed"
    );
    // A slow job must not put an old review over a newer one.
    let now = persist(async || forge.pull_request(pull.number).await).await?;
    let is_current = now.head == review.commit;
    ensure!(
        is_current || pull.head == review.commit || jobs_head == Some(&review.commit),
        "nothing was posted, since pull request {} is at {:.7} and the review is of {:.7}; check out its last commit",
        pull.number,
        now.head,
        review.commit
    );
    if !is_current {
        tracing::warn!(
            "pull request {} is now at {:.7}, so its comment is left as it is",
            pull.number,
            now.head
        );
    }
    let posted = persist(async || forge.post_review(review, is_current.then_some(pull.number)).await).await;
    posted.context("cannot post the review")
}

/// Tries again through outages and rate limits, for a while.
async fn persist<T>(attempt: impl AsyncFn() -> publish::Result<T>) -> Result<T> {
    let (mut backoff, mut last) = (Backoff::default(), "the forge does not answer".to_owned());
    let tries = async {
        loop {
            match attempt().await {
                Err(ref error @ Error::Passing(ref why, wait)) if wait < Some(PATIENCE) => {
                    tracing::warn!("{why}; trying again");
                    last = why.clone();
                    backoff.pause(error).await;
                }
                outcome => return outcome,
            }
        }
    };
    Ok(timeout(PATIENCE, tries).await.context(last)??)
}
