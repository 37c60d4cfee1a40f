//! What can happen to a set.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::Fault;
use serde_json::json;

use super::content::{ANCHOR, Content, Item, NAMES, PLANTED};
use super::world::World;
use crate::support::manifests::service;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Change,
    Add,
    Remove,
    Rename,
    BreakModel,
    BreakCommit,
    Revert,
    ForcePush,
    EditByHand,
    DeleteByHand,
    ScaleByHand,
    Kill,
    DamageCache,
    BlockCache,
    RestartApiServer,
    Compact,
    Refuse,
    LoseAnswers,
    Hang,
    DeadApiService,
    RefusingWebhook,
    GitOutage,
    ForgeOutage,
    Heal,
}

/// A hundred steps. They are shuffled and dealt, so that a short run meets each.
pub const DECK: [(Step, usize); 24] = {
    use Step::*;
    [
        (Change, 18),
        (Add, 10),
        (Remove, 6),
        (Rename, 4),
        (BreakModel, 2),
        (BreakCommit, 3),
        (Revert, 3),
        (ForcePush, 3),
        (EditByHand, 8),
        (DeleteByHand, 4),
        (ScaleByHand, 4),
        (Kill, 6),
        (DamageCache, 1),
        (BlockCache, 1),
        (RestartApiServer, 1),
        (Compact, 3),
        (Refuse, 4),
        (LoseAnswers, 2),
        (Hang, 1),
        (DeadApiService, 1),
        (RefusingWebhook, 2),
        (GitOutage, 2),
        (ForgeOutage, 2),
        (Heal, 9),
    ]
};

const API_SERVICE: &str = "v1.dead.example.com";
const WEBHOOK: &str = "refuse.example.com";

impl World<'_> {
    pub fn take(&mut self, step: Step) {
        let cluster = self.project.cluster;
        match step {
            Step::Change | Step::Add | Step::Remove | Step::Rename | Step::BreakModel | Step::BreakCommit => {
                let content = self.edited(step);
                self.publish(content);
            }
            Step::Revert => {
                let earlier = &self.branch[self.branch.len().saturating_sub(2)];
                self.publish(self.commits[earlier].clone());
            }
            Step::ForcePush => {
                self.branch.truncate(self.branch.len().saturating_sub(self.rng.usize(1..4)).max(1));
                self.project.repo.git(&["reset", "--hard", self.head()]);
                self.push();
            }
            Step::EditByHand | Step::DeleteByHand | Step::ScaleByHand => self.meddle(step),
            Step::Kill => self.kill(),
            Step::DamageCache => {
                for file in super::files_in(&self.cache()).into_iter().filter(|_| self.rng.bool()) {
                    let _agent_moved_it = fs::remove_file(&file).and_then(|()| fs::write(&file, "damaged"));
                }
            }
            // Each write then fails, as on a full disk.
            Step::BlockCache => {
                drop(fs::remove_dir_all(self.cache()).and_then(|()| fs::write(self.cache(), "")))
            }
            Step::RestartApiServer => {
                cluster.start_api_server();
                self.witness.lose_thread();
            }
            Step::Compact => self.proxy.compact(),
            Step::Refuse => {
                let status = [429, 500, 503, 504][self.rng.usize(..4)];
                self.proxy.set(Fault::Refuse { status, one_in: self.rng.u64(1..6) });
            }
            Step::LoseAnswers => self.proxy.set(Fault::LoseAnswer { one_in: self.rng.u64(2..6) }),
            Step::Hang => {
                self.proxy.set(Fault::Hang);
                self.meddle(Step::EditByHand);
                // Long enough for a renewal of the Lease to hang, and at times for the Lease to run out.
                sleep(Duration::from_millis(self.rng.u64(6500..9000)));
                self.proxy.set(Fault::None);
            }
            Step::DeadApiService if cluster.get("APIService", "", API_SERVICE).is_none() => {
                cluster.create(json!({
                    "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": API_SERVICE},
                    "spec": {"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
                        "service": {"namespace": "default", "name": "missing"}},
                }));
            }
            Step::RefusingWebhook if cluster.get("ValidatingWebhookConfiguration", "", WEBHOOK).is_none() => {
                let authority = BASE64_STANDARD.encode(fs::read(cluster.folder().join("ca.crt")).unwrap());
                let resource = ["nimservices", "configmaps", "persistentvolumeclaims", "deployments/scale"]
                    [self.rng.usize(..4)];
                let (user, namespace) = (&self.install.user.name, &self.project.namespace);
                let is_agents =
                    format!("request.userInfo.username == '{user}' && request.namespace == '{namespace}'");
                cluster.create(json!({
                    "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                    "metadata": {"name": WEBHOOK},
                    "webhooks": [{
                        "name": WEBHOOK, "sideEffects": "None", "admissionReviewVersions": ["v1"],
                        "clientConfig": {"url": self.proxy.refusing_webhook(), "caBundle": authority},
                        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resource]}],
                        "matchConditions": [{"name": "agent", "expression": is_agents}],
                    }],
                }));
            }
            Step::DeadApiService | Step::RefusingWebhook => {}
            Step::GitOutage => self.serve_git(false),
            Step::ForgeOutage => self.forge.world().is_down = true,
            Step::Heal => {
                self.forge.world().is_down = false;
                self.proxy.set(Fault::None);
                self.serve_git(true);
                let _is_a_folder = fs::remove_file(self.cache());
                cluster.delete("APIService", "", API_SERVICE);
                cluster.delete("ValidatingWebhookConfiguration", "", WEBHOOK);
            }
        }
    }

    fn edited(&mut self, step: Step) -> Content {
        let mut content = Content { mistake: None, ..self.commits[self.head()].clone() };
        let (rng, items) = (&mut self.rng, &mut content.items);
        let taken = rng.choice(Vec::from_iter(items.keys().copied().filter(|name| *name != ANCHOR)));
        let free = rng.choice(Vec::from_iter(NAMES.into_iter().filter(|name| !items.contains_key(name))));
        match (step, taken.and_then(|name| items.get_mut(name)), free) {
            (Step::BreakCommit, ..) => {
                let mistakes = ["kind: [broken".to_owned(), service("typo", json!({"replicas": "many"}))];
                content.mistake = rng.choice(mistakes);
            }
            (Step::BreakModel, Some(Item::Model { has_bad_image, .. }), _) => *has_bad_image = true,
            (Step::Change, Some(Item::Model { replicas, tag, has_bad_image, .. }), _) => {
                (*replicas, *has_bad_image) = (rng.usize(..3), false);
                *tag += u32::from(rng.u8(..4) == 0);
            }
            (Step::Change, Some(Item::Settings(value) | Item::Secret(value)), _) => *value = rng.u32(..),
            (Step::Remove, Some(_), _) => drop(items.remove(taken.unwrap())),
            (Step::Rename, Some(_), Some(name)) => {
                let item = items.remove(taken.unwrap()).unwrap();
                items.insert(name, item);
            }
            (.., Some(name)) => drop(items.insert(name, Item::random(rng))),
            _ => {}
        }
        content
    }

    /// The object may not be there, or not yet.
    fn meddle(&mut self, step: Step) {
        let items = self.commits[self.head()].items.iter().filter(|(name, _)| **name != ANCHOR);
        let Some((&name, item)) = self.rng.choice(Vec::from_iter(items)) else { return };
        self.witness.excuse(name);
        let (cluster, namespace) = (self.project.cluster, &self.project.namespace);
        let count = self.rng.u32(1..4);
        let (kind, patch) = match (step, item) {
            // Deleting a model by hand takes a volume along that no agent has seen yet.
            (Step::DeleteByHand, Item::Model { .. }) => return cluster.delete("Deployment", namespace, name),
            (Step::DeleteByHand, Item::Settings(_) | Item::Secret(_)) => {
                return cluster.delete(item.kind(), namespace, name);
            }
            (Step::ScaleByHand, Item::Model { .. }) => {
                ("Deployment", json!({"spec": {"replicas": count - 1}}))
            }
            (_, Item::Model { .. }) if self.rng.bool() => {
                ("NIMService", json!({"spec": {"replicas": count}}))
            }
            (_, Item::Model { .. }) => {
                ("NIMService", json!({"spec": {"env": [{"name": "BY_HAND", "value": "1"}]}}))
            }
            (_, Item::Settings(_)) => {
                ("ConfigMap", json!({"data": {["a", "b"][self.rng.usize(..2)]: "by hand"}}))
            }
            (_, Item::Secret(_)) => ("Secret", json!({"stringData": {"a": format!("{PLANTED}by-hand")}})),
            (_, Item::Cache) => ("NIMCache", json!({"metadata": {"labels": {"by-hand": "1"}}})),
        };
        drop(cluster.try_patch(kind, namespace, name, patch));
    }

    fn serve_git(&self, is_up: bool) {
        let origin = self.project.repo.origin().display().to_string();
        self.project.repo.git(&["-C", &origin, "config", "daemon.uploadpack", &is_up.to_string()]);
    }
}
