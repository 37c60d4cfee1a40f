//! Downloads and engine builds.

use serde_json::Value;

use super::{CHECK_OPERATOR, is_leaving};
use crate::health::{self, Pods, Scene, State, Verdict, quote};
use crate::manifest::{Id, Json, Kind};
use crate::nim::CACHE;

/// Errors that the operator makes on its way to a healthy cache, and leaves in the status while it waits.
const HARMLESS: [&str; 3] = ["-pod\" not found", "the object has been modified", "already exists"];

/// What keeps a model or a build from using this cache.
pub fn obstacle(id: &Id, scene: &Scene) -> Option<Verdict> {
    let Some(cache) = scene.live.get(id) else {
        let missing = Verdict::failing(format!("waits for cache {}, which does not exist", id.name));
        return scene.live.lacks(id).then(|| missing.next("add the NIMCache, or correct the name"));
    };
    let verdict = if cache.is_terminating() { health::terminating(cache) } else { verdict(cache, scene) };
    (verdict.state != State::Ready).then(|| verdict.because(format_args!("waits for cache {}: ", id.name)))
}

pub fn verdict(cache: &Value, scene: &Scene) -> Verdict {
    let (namespace, name, status) = (cache.namespace(), cache.name(), &cache["status"]);
    if status["state"] == "Ready" {
        let claim = status["pvc"].text();
        let id = Kind::PVC.id(namespace, claim);
        if scene.live.get(&id).is_some_and(Json::is_terminating) {
            return Verdict::failing(format!("its claim {claim} is being deleted"))
                .next("once it is gone, delete the NIMCache to download again");
        }
        return match !claim.is_empty() && scene.live.lacks(&id) {
            true => Verdict::failing(format!("its claim {claim} is gone"))
                .next("delete the NIMCache to download again"),
            false => Verdict::ready("downloaded"),
        };
    }
    let child = |kind: Kind, suffix| scene.live.get(&kind.id(namespace, &format!("{name}-{suffix}")));
    let progress = if let Some(job) = child(Kind::JOB, "job") {
        match health::job(job, scene) {
            None => Verdict::progressing("downloading"),
            Some(Verdict { state: State::Ready, .. }) => {
                Verdict::progressing("waits for the operator to see the download")
            }
            Some(news) => news.because("its download Job: "),
        }
    } else if let Some(pod) = child(Kind::POD, "pod") {
        let pods = Pods::new(vec![pod], &cache["spec"], scene);
        let news = pods.last_failure().or_else(|| pods.trouble());
        news.unwrap_or_else(|| {
            scene_since(pod, scene).awaiting("the operator to read the model's manifest", CHECK_OPERATOR)
        })
    } else if status["state"] == "Failed" {
        Verdict::failing("its download failed").next("the operator tries again in ten minutes")
    } else if status["state"].is_null()
        || scene.live.sees(&Kind::JOB, namespace) && status["state"] != "InProgress"
    {
        scene.awaiting("the operator to start the download", CHECK_OPERATOR)
    } else {
        Verdict::progressing("downloading")
    };
    error(cache).filter(|_| progress.state != State::Failed).unwrap_or(progress)
}

/// Pulling the image may have taken long, so the wait starts when the pod did.
fn scene_since<'a>(pod: &Value, scene: &Scene<'a>) -> Scene<'a> {
    let started = pod.condition("Ready")["lastTransitionTime"].time();
    Scene { applied_at: started.unwrap_or(scene.applied_at).max(scene.applied_at), ..*scene }
}

fn error(cache: &Value) -> Option<Verdict> {
    let condition = cache.condition("NIM_CACHE_RECONCILE_FAILED");
    let message = quote(&condition["message"]);
    if condition["status"] != "True" || HARMLESS.iter().any(|part| message.contains(part)) {
        return None;
    }
    let verdict = Verdict::failing(format!("the operator says: {message}"));
    Some(if message.contains("cannot unmarshal") {
        let step = "it cannot read this image's model manifest: upgrade it to 1.0.1 or later, \
                    or drop the cache and give the service a plain volume (storage.pvc)";
        Verdict { may_pass: false, ..verdict }.next(step)
    } else {
        verdict.next("correct the cache's spec")
    })
}

pub fn build(build: &Value, scene: &Scene) -> Verdict {
    let (namespace, state) = (build.namespace(), &build["status"]["state"]);
    if state == "Ready" {
        return Verdict::ready("built");
    }
    if let Some(obstacle) = obstacle(&CACHE.id(namespace, build["spec"]["nimCache"]["name"].text()), scene) {
        return obstacle;
    }
    let ids = ["engine-build-pod", "local-manifest-pod"]
        .map(|it| Kind::POD.id(namespace, &format!("{}-{it}", build.name())));
    let all = ids.iter().filter_map(|id| scene.live.get(id)).collect();
    let pods = Pods { is_leaving: &|pod| is_leaving(pod, scene), ..Pods::new(all, &build["spec"], scene) };
    let conditions = build["status"]["conditions"].items().iter();
    let last =
        conditions.max_by_key(|condition| condition["lastTransitionTime"].time()).unwrap_or(&Value::Null);
    let is_failed = state == "Failed" || build.condition("NIM_BUILD_RECONCILE_FAILED")["status"] == "True";
    let own = match state.text() {
        _ if is_failed => Verdict::failing(format!("the operator says: {}", quote(&last["message"]))),
        "" => scene.awaiting("the operator to start the build", CHECK_OPERATOR),
        _ => Verdict::progressing("building"),
    };
    Verdict::worst([pods.last_failure(), pods.trouble()].into_iter().flatten().chain([own.clone()]))
        .unwrap_or(own)
}
