use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::builder::BoolishValueParser;
use serde::Serialize;
use serde_json::Value;

use super::args::Common;
use super::output::note;
use super::render::require_no_errors;
use crate::check::has_errors;
use crate::manifest::{Object, Tree, redact};
use crate::nim::gpus::{self, Ledger};
use crate::render::{Options, Renderer};
use crate::report::{short, text};
use crate::scale::{self, Edited, Order};
use crate::source::{Checkout, Source, Spec};

/// How many commits that changed a count are searched for the last one in which a model ran.
const HISTORY: usize = 200;

/// Change models' replicas in this work tree, and commit that; needs no cluster
///
/// NAME=0 stops a model, and NAME=on gives it back the count or autoscaling that it last ran with. In a
/// kustomize overlay, the overlay's patch is changed and never its base.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nimsync scale llama=0 mistral=1 --push
  nimsync scale --path clusters/prod mixtral=on --branch wake-mixtral")]
pub struct Args {
    /// A model, as NAME or NAMESPACE/NAME, and a count or `on`
    #[arg(required = true, value_name = "NAME=N")]
    orders: Vec<Order>,
    /// The set's folder, inside this one
    #[arg(long, env = "NIMSYNC_PATH", value_name = "DIR")]
    path: Option<String>,
    /// Commit on a new branch of this name
    #[arg(long, env = "NIMSYNC_BRANCH", value_name = "NAME")]
    branch: Option<String>,
    /// Push the branch afterwards
    #[arg(long, env = "NIMSYNC_PUSH", value_parser = BoolishValueParser::new())]
    push: bool,
    /// Only edit the files
    #[arg(long, env = "NIMSYNC_NO_COMMIT", value_parser = BoolishValueParser::new(), conflicts_with_all = ["push", "branch"])]
    no_commit: bool,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    ledger: Ledger,
    files: Vec<String>,
    commit: Option<String>,
    branch: Option<String>,
}

impl Args {
    pub async fn run(self, common: Common) -> Result<bool> {
        common.output.without_markdown()?;
        let source = Source::open(Spec { location: ".".into(), path: self.path.clone(), ..Spec::default() })?;
        let checkout = source.checkout()?.context("this is a bare repository; scale needs a work tree")?;
        if !self.no_commit && !checkout.is_git {
            bail!("this folder is not in a Git repository; use --no-commit to edit the files only");
        }
        if self.push && self.branch.is_none() && checkout.branch().is_none() {
            bail!("no branch is checked out, so there is none to push; name a new one with --branch");
        }
        let options = Options { namespace: common.namespace.clone(), ..Options::default() };
        let (tree, ledger) = Scaler { source: &source, checkout: &checkout, options }.edit(&self.orders)?;

        let files = Vec::from_iter(tree.files.keys().cloned());
        let commit = match self.no_commit || files.is_empty() {
            true => checkout.write(&tree.files).map(|()| None)?,
            false => Some(checkout.commit(&tree.files, &self.message(&ledger), self.branch.as_deref())?),
        };
        let outcome =
            Outcome { branch: commit.as_ref().and_then(|_| checkout.branch()), ledger, files, commit };
        common.output.show(&outcome, || outcome.text())?;
        if let Some(branch) = outcome.branch.filter(|_| self.push) {
            let remote = checkout.push(&branch).context("the commit is made, but not pushed")?;
            say(&format!("Pushed {branch} to {remote}"));
        }
        Ok(true)
    }

    fn message(&self, ledger: &Ledger) -> String {
        let orders = Vec::from_iter(self.orders.iter().map(Order::to_string)).join(" ");
        format!("Scale {orders}\n\n{}", text::gpus(ledger.gpus, true).unwrap_or_default())
    }
}

impl Outcome {
    fn text(&self) -> String {
        let files = self.files.join(", ");
        let done = match (&self.commit, &self.branch) {
            _ if files.is_empty() => return "Nothing to change\n".into(),
            (Some(commit), Some(branch)) => format!("Committed {files} as {} on {branch}", short(commit)),
            (Some(commit), None) => format!("Committed {files} as {}", short(commit)),
            (None, _) => format!("Edited {files}"),
        };
        let Ledger { gpus, models, findings } = &self.ledger;
        let gpus = text::gpus(*gpus, true).unwrap_or_default();
        format!("{}{gpus}\n{}\n{}", text::models(models), redact::line(&done), text::findings(findings))
    }
}

struct Scaler<'a> {
    source: &'a Source,
    checkout: &'a Checkout,
    options: Options,
}

impl Scaler<'_> {
    /// Carries out the orders in memory, so that one which fails leaves no file changed.
    fn edit(&self, orders: &[Order]) -> Result<(Edited, Ledger)> {
        let (mut renderer, path) = (Renderer::default(), self.source.path());
        let mut tree = Edited::new(self.checkout.tree.clone());
        let before = renderer.render(&tree, path, &self.options);
        require_no_errors(&before.findings)?;
        let namespace = before.config.default_namespace(self.options.namespace.as_deref());
        let mut render = |tree: &dyn Tree| {
            let rendered = renderer.render(tree, path, &self.options);
            (!has_errors(&rendered.findings)).then_some(rendered.objects)
        };

        let mut objects = before.objects.clone();
        let (mut past, mut named) = (Renderer::default(), std::collections::HashSet::new());
        for order in orders {
            let (index, model) = order.find(&objects, namespace)?;
            if !named.insert(model.id.clone()) {
                bail!("{} is named twice; give each model one count", order.name);
            }
            let mut earlier = None;
            if order.needs_history(&model) {
                earlier = self.last_run(order, &objects[index], namespace, &mut past);
                if earlier.is_none() {
                    say(&format!("No recent commit has {} running, so it gets one replica", order.name));
                }
            }
            for setting in order.settings(&model, earlier.as_ref())? {
                scale::apply(&mut tree, &mut objects, index, &setting, &mut render)?;
            }
        }
        tree.files.retain(|path, bytes| self.checkout.tree.read(path).as_ref() != Ok(bytes));
        let [old, new] = [&before.objects, &objects].map(|objects| placed(objects, namespace));
        Ok((
            tree,
            gpus::ledger(&Vec::from_iter(&old), &Vec::from_iter(&new), None, before.config.gpu_budget, None),
        ))
    }

    /// The model's spec in the newest commit in which its count was not zero.
    fn last_run(
        &self,
        order: &Order,
        object: &Object,
        namespace: &str,
        renderer: &mut Renderer,
    ) -> Option<Value> {
        let patches = object.origin.patches.iter().map(|patch| patch.file.path.as_str());
        let files = Vec::from_iter(patches.chain([&object.origin.file.path, scale::home(object)]));
        // The rest of the set comes second, for a model whose file has moved.
        let everything = vec![if self.source.path().is_empty() { "." } else { self.source.path() }];
        let changes = [files, everything].into_iter().flat_map(|paths| {
            self.checkout.commits_changing("replicas", &paths, HISTORY).unwrap_or_default()
        });
        let running_spec = |revision: String| {
            let tree = self.source.at(&revision).ok()?.tree;
            let rendered = renderer.render(&*tree, self.source.path(), &self.options);
            let (_, model) = order.find(&rendered.objects, namespace).ok()?;
            (model.spec["replicas"] != 0).then(|| model.spec.clone())
        };
        // The commit that set a count still has it, if the last one before the stop is broken.
        let sides = changes.flat_map(|commit| [commit.clone(), format!("{commit}~1")]);
        ["HEAD".to_owned()].into_iter().chain(sides).find_map(running_spec)
    }
}

fn say(line: &str) {
    note(&(redact::line(line) + "\n"));
}

/// The objects, each with a namespace.
fn placed(objects: &[Arc<Object>], namespace: &str) -> Vec<Value> {
    let place = |object: &Arc<Object>| {
        let mut object = Object::clone(object);
        if object.id.namespace.is_empty() {
            object.set_namespace(namespace);
        }
        object.json
    };
    objects.iter().map(place).collect()
}
