//! What the traces do not show: other kinds, shapes and versions.

use std::sync::LazyLock;

use sandbox::{Cluster, Options};
use serde_json::{Value, json};

use crate::{LLAMA, cache, cached_service, edited, is_ready, pipeline, resource, service};

static NEWEST: LazyLock<Cluster> = LazyLock::new(|| Cluster::start(Options::operator("3.1.2").nodes(2, 16)));

struct Namespace<'a>(&'a Cluster, String);

impl<'a> Namespace<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self(cluster, cluster.nim_namespace("stand-in"))
    }

    fn refusal(&self, object: Value) -> String {
        self.0.try_apply(&self.1, &object.to_string()).unwrap_err().to_string()
    }

    fn apply_until(&self, object: Value, holds: impl Fn(&Value) -> bool) -> Value {
        self.0.apply(&self.1, &object.to_string());
        self.wait_for(object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap(), holds)
    }

    fn wait_for(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.0.wait_for(kind, &self.1, name, holds)
    }

    fn pods(&self) -> Vec<Value> {
        self.0.list("Pod", &self.1)
    }
}

fn says(text: &str) -> impl Fn(&Value) -> bool {
    move |resource| resource["status"]["conditions"].to_string().contains(text)
}

#[test]
fn a_multi_node_model_has_a_pod_for_each_stage_and_stops_at_zero() {
    let namespace = Namespace::new(&NEWEST);
    let model = |replicas| {
        service("big", json!({"replicas": replicas, "multiNode": {"parallelism": {"pipeline": 2}}}))
    };
    namespace.apply_until(model(1), is_ready);
    assert_eq!(namespace.pods().len(), 2);
    namespace.apply_until(model(0), says("is scaled down"));
    NEWEST.wait_until("the pods to go", || namespace.pods().is_empty());
}

#[test]
fn kserve_keeps_a_pod_at_zero() {
    let namespace = Namespace::new(&NEWEST);
    namespace.apply_until(service("served", json!({"inferencePlatform": "kserve", "replicas": 0})), is_ready);
    assert_eq!(namespace.pods().len(), 1);
}

#[test]
fn a_nemo_service_refuses_zero_and_stays_ready_when_scaled_by_hand() {
    let namespace = Namespace::new(&NEWEST);
    let image = json!({"repository": "nvcr.io/nvidia/guardrails", "tag": "25.08"});
    let store = json!({"pvc": {"name": "models"}});
    let spec = json!({"image": image, "expose": {"service": {"port": 8000}}, "configStore": store});
    let rails =
        |replicas| resource("NemoGuardrail", "rails", edited(spec.clone(), json!({"replicas": replicas})));
    assert!(namespace.refusal(rails(0)).contains("greater than or equal to 1"));
    namespace.apply_until(rails(1), is_ready);
    NEWEST.patch("Deployment", &namespace.1, "rails", json!({"spec": {"replicas": 0}}));
    NEWEST.wait_until("the pods to go", || namespace.pods().is_empty());
    assert!(is_ready(&NEWEST.get("NemoGuardrail", &namespace.1, "rails").unwrap()));
}

#[test]
fn a_build_waits_for_its_cache_without_a_status() {
    let namespace = Namespace::new(&NEWEST);
    let spec = json!({"image": {"repository": LLAMA, "tag": "1.12.0"}, "nimCache": {"name": "weights"}});
    let taken_up = |build: &Value| build["metadata"]["finalizers"].is_array();
    assert_eq!(namespace.apply_until(resource("NIMBuild", "engine", spec), taken_up)["status"], Value::Null);
    namespace.apply_until(
        cache(
            "weights",
            json!({"source": {"ngc": {"model": {"buildable": true, "engine": "tensorrt_llm"}}}}),
        ),
        is_ready,
    );
    namespace.wait_for("NIMBuild", "engine", is_ready);
}

#[test]
fn a_cached_profile_sets_the_gpus() {
    let namespace = Namespace::new(&NEWEST);
    namespace.apply_until(
        cache("weights", json!({"source": {"ngc": {"model": {"profiles": ["tp2"]}}}})),
        is_ready,
    );
    let storage = json!({"pvc": null, "nimCache": {"name": "weights", "profile": "tp2"}});
    namespace.apply_until(service("llama", json!({"resources": null, "storage": storage})), is_ready);
    let pod = &NEWEST.get("Deployment", &namespace.1, "llama").unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"], "2");
}

#[test]
fn weights_are_downloaded_again_only_if_their_claim_went() {
    let namespace = Namespace::new(&NEWEST);
    let renew = |keep_claim: bool| {
        if keep_claim {
            let disown = json!({"metadata": {"ownerReferences": null}});
            NEWEST.patch("PersistentVolumeClaim", &namespace.1, "weights-pvc", disown);
        }
        NEWEST.kubectl(&["delete", "nimcache", "weights", "--cascade=foreground", "-n", &namespace.1]);
        namespace.apply_until(cache("weights", json!({})), is_ready);
        NEWEST.downloads(&namespace.1)
    };
    namespace.apply_until(cache("weights", json!({})), is_ready);
    assert_eq!([renew(false), renew(true)], [2, 2]);
}

#[test]
fn a_failed_download_fails_the_cache() {
    let namespace = Namespace::new(&NEWEST);
    let broken = cache("weights", json!({"source": {"ngc": {"modelPuller": format!("{LLAMA}:crash")}}}));
    namespace.apply_until(broken, says("JobFailed"));
    assert_eq!(NEWEST.downloads(&namespace.1), 0);
}

#[test]
fn the_minimal_crds_refuse_what_nvidias_refuse() {
    let cluster = Cluster::start(Options::plain().crds("3.1.2").minimal_crds());
    let namespace = Namespace::new(&cluster);
    let scale = json!({"scale": {"enabled": true, "hpa": {"maxReplicas": 2}}});
    assert!(namespace.refusal(service("a", scale)).contains("cannot be set when"));
    assert!(namespace.refusal(service("a", json!({"replica": 1}))).contains("not declared in schema"));
    namespace.apply_until(cache("weights", json!({})), |_| true);
    let other = cache("weights", json!({"source": {"ngc": {"modelPuller": "other:1"}}}));
    assert!(namespace.refusal(other).contains("immutable"));
}

#[test]
fn faults_come_and_go_with_upgrades() {
    let cluster = Cluster::start(Options::operator("1.0.0").minimal_crds());
    let namespace = Namespace::new(&cluster);
    let old = json!({"source": {"ngc": {"modelPuller": "nvcr.io/nim/meta/llama3-8b-instruct:1.0.3"}}});
    namespace.apply_until(cache("old", old), is_ready);
    namespace.apply_until(cache("new", json!({})), says("cannot unmarshal"));
    namespace.apply_until(pipeline(true, json!({})), is_ready);
    let emptied = resource("NIMPipeline", "rag", json!({"services": []}));
    namespace.apply_until(emptied, |pipeline| pipeline["status"]["states"].is_null());
    assert!(cluster.get("NIMService", &namespace.1, "embed").is_some_and(|member| is_ready(&member)));

    cluster.upgrade_operator("2.0.2");
    namespace.wait_for("NIMCache", "new", is_ready);
    let proxy = json!({"proxy": {"httpProxy": "http://127.0.0.1:3128"}});
    namespace.apply_until(cache("proxied", proxy), says("configMap.name: Required value"));

    // New CRDs let zero in, and the old image runs a pod all the same.
    cluster.install_crds("3.1.0");
    namespace.apply_until(cached_service("zero", "new", json!({"replicas": 0})), is_ready);
    assert_eq!(cluster.get("Deployment", &namespace.1, "zero").unwrap()["spec"]["replicas"], 1);

    cluster.start_operator("3.1.1");
    cluster.wait_until("the dropped member to go", || {
        cluster.get("NIMService", &namespace.1, "embed").is_none()
    });
    let operator =
        &cluster.list("Deployment", "nim-operator")[0]["spec"]["template"]["spec"]["containers"][0];
    assert!(operator["image"].as_str().unwrap().ends_with("k8s-nim-operator:v3.1.1"));
}
