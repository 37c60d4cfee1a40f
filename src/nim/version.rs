//! Which operator is installed, and how that release behaves.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::SERVICE;
use crate::manifest::{Json, Kind};

/// Finds the operator's Deployment under any chart name, along with other operators' that
/// [`Operator::detect`] tells apart by their images.
pub const OPERATOR_SELECTOR: &str = "control-plane=controller-manager";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u32, pub u32, pub u32);

/// An installed operator. Its two halves can be of different releases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operator {
    /// Decides what the API server accepts.
    pub crds: Version,
    /// Decides what then happens. The same as `crds` where the image cannot be read.
    pub image: Version,
}

/// What a release was the first to have in the schema of a NIMService's `spec`.
enum Mark {
    Field(&'static str),
    ZeroReplicas,
    /// Looks like the release before it.
    None,
}

const RELEASES: [(Version, Mark); 11] = [
    (Version(1, 0, 0), Mark::None),
    (Version(1, 0, 1), Mark::Field("runtimeClassName")),
    (Version(2, 0, 0), Mark::Field("proxy")),
    (Version(2, 0, 1), Mark::Field("schedulerName")),
    (Version(2, 0, 2), Mark::None),
    (Version(3, 0, 0), Mark::Field("multiNode")),
    (Version(3, 0, 1), Mark::None),
    (Version(3, 0, 2), Mark::Field("storage.emptyDir")),
    (Version(3, 1, 0), Mark::ZeroReplicas),
    (Version(3, 1, 1), Mark::Field("multiNode.ray")),
    (Version(3, 1, 2), Mark::Field("priorityClassName")),
];

impl Mark {
    fn is_in(&self, spec: &Value) -> bool {
        match self {
            Self::Field(path) => path.split('.').fold(spec, |node, key| &node["properties"][key]).is_object(),
            Self::ZeroReplicas => spec["properties"]["replicas"]["minimum"].as_f64() == Some(0.0),
            Self::None => false,
        }
    }
}

impl Version {
    pub const OLDEST: Self = RELEASES[0].0;
    pub const NEWEST: Self = RELEASES[RELEASES.len() - 1].0;

    /// The oldest release whose CRDs look like this one's.
    fn first_alike(self) -> Self {
        Self::newest_marked(|version, mark| version <= self && !matches!(mark, Mark::None))
    }

    fn newest_marked(accept: impl Fn(Self, &Mark) -> bool) -> Self {
        RELEASES.iter().rfind(|(version, mark)| accept(*version, mark)).map_or(Self::OLDEST, |row| row.0)
    }

    /// Reads the tag of the operator's image. A digest alone, or a tag such as `main`, says nothing.
    fn of_image(image: &str) -> Option<Self> {
        let (name, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
        name.contains("nim-operator").then(|| tag.split(['-', '+']).next()?.parse().ok())?
    }
}

impl Operator {
    /// `None` without the NIMService CRD. Of several operator images, the oldest counts.
    pub fn detect<'a>(crds: &[&Value], deployments: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let crd = crds.iter().find(|crd| Kind::defined_by(crd) == SERVICE)?;
        let served = crd["spec"]["versions"].items().iter().find(|version| version["name"] == "v1alpha1")?;
        let spec = &served["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let crds = Version::newest_marked(|_, mark| mark.is_in(spec));
        let image = deployments
            .flat_map(|deployment| deployment["spec"]["template"]["spec"]["containers"].items())
            .filter_map(|container| Version::of_image(container["image"].text()))
            .min();
        Some(match image {
            Some(image) if image.first_alike() != crds => Self { crds, image },
            image => image.unwrap_or(crds).into(),
        })
    }

    /// False for a release newer than any that nimsync knows, of which no fault is assumed.
    pub fn is_known(self) -> bool {
        self.image <= Version::NEWEST
    }

    fn runs(self, first: Version, last: Version) -> bool {
        (first..=last).contains(&self.image)
    }

    fn runs_since(self, first: Version) -> bool {
        self.runs(first, Version::NEWEST)
    }

    /// For a NIMService. The NeMo kinds refuse it in every known release.
    pub fn refuses_zero_replicas(self) -> bool {
        self.crds < Version(3, 1, 0)
    }

    pub fn refuses_zero_nemo_replicas(self) -> bool {
        self.crds <= Version::NEWEST
    }

    /// Whether a member that leaves a pipeline's list goes on running.
    pub fn keeps_dropped_members(self) -> bool {
        self.image <= Version(2, 0, 2)
    }

    /// Whether a `replicas: 0` that got past the CRD still runs one pod.
    pub fn ignores_zero_replicas(self) -> bool {
        self.image <= Version(3, 0, 1)
    }

    /// Whether it logs a failed model query every five seconds while a Deployment is at zero.
    pub fn logs_at_zero(self) -> bool {
        self.runs(Version(2, 0, 0), Version(3, 0, 1))
    }

    /// For a NIMService that sets `replicas` and is not autoscaled.
    pub fn reverts_hand_scaling(self) -> bool {
        self.image >= Version(3, 1, 2)
    }

    pub fn refuses_replicas_with_autoscaling(self) -> bool {
        (Version(3, 0, 2)..=Version::NEWEST).contains(&self.crds)
    }

    pub fn needs_multi_node_replicas(self) -> bool {
        self.crds >= Version(3, 0, 2) && self.runs_since(Version(3, 0, 2))
    }

    pub fn loses_member_edits(self) -> bool {
        self.runs(Version(3, 1, 0), Version(3, 1, 2))
    }

    /// As opposed to skipping a member whose name another NIMService has.
    pub fn overwrites_namesakes(self) -> bool {
        self.image <= Version(2, 0, 2)
    }

    pub fn service_proxy_needs_certificate(self) -> bool {
        self.runs(Version(2, 0, 0), Version(3, 0, 1))
    }

    pub fn cache_proxy_needs_certificate(self) -> bool {
        self.service_proxy_needs_certificate() || self.image == Version(3, 1, 0)
    }

    pub fn refuses_cert_config(self) -> bool {
        self.runs_since(Version(2, 0, 0))
    }

    pub fn misreads_new_model_manifests(self) -> bool {
        self.image == Version(1, 0, 0)
    }

    pub fn leaves_labels_unquoted(self) -> bool {
        self.image == Version(1, 0, 0)
    }

    pub fn leaves_tolerations_unquoted(self) -> bool {
        self.image <= Version(2, 0, 0)
    }

    /// In a Deployment. No known release puts `command` and `args` into the other workloads.
    pub fn ignores_command(self) -> bool {
        self.image <= Version(3, 0, 1)
    }

    pub fn has_affinity(self) -> bool {
        self.image >= Version(3, 0, 2)
    }

    /// `storage.emptyDir` and `storage.hostPath`.
    pub fn has_node_storage(self) -> bool {
        self.image >= Version(3, 0, 2)
    }

    pub fn reads_hugging_face_token(self) -> bool {
        self.image >= Version(3, 0, 2)
    }

    /// Whether some images are content with either `NGC_API_KEY` or `HF_TOKEN`.
    pub fn takes_either_token(self) -> bool {
        self.image >= Version(3, 1, 2)
    }

    /// The oldest Kubernetes on which it takes `draResources`.
    pub fn kubernetes_for_dra(self) -> (u32, u32) {
        if self.image >= Version(3, 1, 0) { (1, 34) } else { (1, 33) }
    }
}

impl From<Version> for Operator {
    fn from(version: Version) -> Self {
        Self { crds: version, image: version }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u32>, _> = text.trim_start_matches('v').split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major, minor, patch]) => Ok(Self(major, minor, patch)),
            _ => Err(format!("{text:?} is not a version such as 3.0.1")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn detect(fields: Value, image: &str) -> (String, String) {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        let versions = json!([{"name": "v1alpha1", "schema": schema}]);
        let crd =
            json!({"spec": {"group": SERVICE.group, "names": {"kind": "NIMService"}, "versions": versions}});
        let containers = json!([{"image": "gcr.io/kube-rbac-proxy:v0.15.0"}, {"image": image}]);
        let deployment = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        let operator = Operator::detect(&[&crd], [&deployment].into_iter()).unwrap();
        (operator.crds.to_string(), operator.image.to_string())
    }

    #[test]
    fn the_image_decides_between_releases_whose_crds_look_alike() {
        for (image, crds, running) in [
            ("nvcr.io/k8s-nim-operator:v3.0.1", "3.0.1", "3.0.1"),
            ("mirror:5000/k8s-nim-operator:3.0.1-ubi9@sha256:12", "3.0.1", "3.0.1"),
            ("nvcr.io/k8s-nim-operator:v3.1.2", "3.0.0", "3.1.2"),
            ("nvcr.io/k8s-nim-operator:v2.0.2", "3.0.0", "2.0.2"),
            ("nvcr.io/k8s-nim-operator:release-3.0", "3.0.0", "3.0.0"),
            ("nvcr.io/k8s-nim-operator@sha256:12", "3.0.0", "3.0.0"),
            ("nvcr.io/gpu-operator:v3.0.1", "3.0.0", "3.0.0"),
        ] {
            assert_eq!(detect(json!({"proxy": {}, "multiNode": {}}), image), (crds.into(), running.into()));
        }
    }

    #[test]
    fn no_fault_is_assumed_of_a_newer_release() {
        assert_eq!(detect(json!({"priorityClassName": {}}), "k8s-nim-operator:v3.2.0").0, "3.2.0");
        let newer = Operator::from(Version(3, 2, 0));
        assert!(!newer.is_known() && !newer.loses_member_edits() && !newer.needs_multi_node_replicas());
    }

    #[test]
    fn there_is_no_operator_without_its_crd() {
        assert_eq!(Operator::detect(&[], [].into_iter()), None);
    }
}
