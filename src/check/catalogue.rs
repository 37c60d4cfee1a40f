//! What each rule means that is not about NVIDIA's kinds. Those are in `nim::rules`.

/// A rule's page in `nimsync explain`.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Explanation {
    pub name: &'static str,
    /// One line that says what is found.
    pub summary: &'static str,
    /// Why it matters, and what to do. Markdown.
    pub text: &'static str,
}

const fn rule(name: &'static str, summary: &'static str, text: &'static str) -> Explanation {
    Explanation { name, summary, text }
}

/// In any order.
pub const RULES: &[Explanation] = &[
    rule(
        "schema-violation",
        "A value breaks its CRD's schema.",
        "The API server refuses a value of the wrong type, outside its range or not of its pattern, and an \
         object that lacks a required field. The commonest case is an image tag such as `1.10` without \
         quotes, which YAML reads as a number.",
    ),
    rule(
        "unknown-field",
        "A field is not in the CRD, or not in `metadata`.",
        "The API server refuses the object. The field is misspelt, indented wrongly, or belongs to a newer \
         release than the CRD. Helm can leave old CRDs behind when it upgrades an operator.",
    ),
    rule(
        "unknown-version",
        "The CRD does not serve this `apiVersion`.",
        "Use a version that the finding lists. NVIDIA's kinds are all in `apps.nvidia.com/v1alpha1`.",
    ),
    rule(
        "crd-rule",
        "An object breaks one of its CRD's CEL rules.",
        "CRDs state in `x-kubernetes-validations` which fields go together. The finding gives the rule's own \
         message. A rule that needs functions which only the API server has is left to the server.",
    ),
    rule(
        "immutable-field",
        "An edit changes a field that cannot change.",
        "Among NVIDIA's kinds these are a cache's `modelPuller`, a service's `draResources` and all of a \
         NIMBuild's spec. Add an object under a new name, and remove the old one when the new is ready. For \
         an object that holds no data, `nimsync.dev/replace: allow` has nimsync recreate it.",
    ),
    rule(
        "schemas-not-checked",
        "No CRD was at hand for a custom kind.",
        "Misspelt fields and wrong types in those objects will show only when they are applied. Check with \
         `--cluster`, pass `--crds DIR`, or keep the CRDs in `.nimsync/crds`, where `nimsync import` puts them.",
    ),
    rule(
        "invalid-name",
        "Kubernetes does not take this name.",
        "Most names are lower-case letters, digits, `-` and `.`. Namespaces and Services take no dots and at \
         most 63 characters.",
    ),
    rule(
        "invalid-metadata",
        "A label or annotation is malformed.",
        "Values must be strings, so `true` and `1.0` need quotes. A label's value has at most 63 letters, \
         digits, `-`, `_` and `.`; longer or freer text belongs in an annotation.",
    ),
    rule(
        "unknown-annotation",
        "A `nimsync.dev/` annotation has no effect.",
        "Its name or value is not one that nimsync knows, or `nimsync.dev/allow` names no rule. A misspelt \
         `nimsync.dev/prune: never` protects nothing.",
    ),
    rule(
        "plaintext-token",
        "An NGC key or a Hugging Face token is in Git in the clear.",
        "Anyone who can read the repository or its history can use it, and base64 hides nothing. Revoke the \
         token. Put the new one in a Secret that is encrypted with SOPS, or made outside Git.",
    ),
];
