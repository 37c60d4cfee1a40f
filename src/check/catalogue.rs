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
        "A key, after any `prefix/`, and a label's value have at most 63 letters, digits, `-`, `_` and `.`. \
         Longer or freer text, such as a model's `org/name`, belongs in an annotation's value.",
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
    rule(
        "not-imported",
        "`import` left out a resource that holds a token, a password or a value that SOPS decrypted.",
        "The file would carry it into Git, and changing the field would restart the model. The resource goes on \
         running as it is. Move the value into a Secret, read it with `valueFrom`, and import again.",
    ),
    rule(
        "member-differs",
        "`import` found a pipeline member that does not run as its pipeline says.",
        "Operators 3.1.0 to 3.1.2 lose edits to members, so the pipeline and its NIMService can drift apart. The \
         file has what the pipeline says, and a sync applies that, which may restart the model.",
    ),
    rule(
        "broken-manifest",
        "kubectl would refuse a file, or silently lose part of it.",
        "The file looks like a manifest, and skipping it would delete its objects, so it stops the commit. \
         If it is no manifest, exclude it in `nimsync.yaml`.",
    ),
    rule(
        "settings",
        "`nimsync.yaml` has a mistake, or lies where it is not read.",
        "The one that counts is at the source's path, or the nearest above it.",
    ),
    rule(
        "bad-path",
        "A path does not exist, or leads out of the repository.",
        "Nothing outside the repository is ever read. Correct the path or link, or commit what it names.",
    ),
    rule(
        "unreachable-input",
        "Something that the commit needs could not be had.",
        "That is a disk, a submodule, a remote base, a chart repository or the cluster. The commit itself \
         may be fine.",
    ),
    rule(
        "git-lfs",
        "A file is a Git LFS pointer.",
        "nimsync does not fetch LFS content, so commit the file itself or exclude it.",
    ),
    rule(
        "limit",
        "The source is past one of nimsync's limits.",
        "A source may hold 32 MiB a file, and 512 MiB and 100,000 objects in all. A renderer may run for \
         120 seconds.",
    ),
    rule(
        "missing-program",
        "`kustomize`, `helm` or `sops` is not on PATH.",
        "Kustomizations, charts and encrypted files are handled by the real programs. Install the one that \
         is named.",
    ),
    rule(
        "render-failed",
        "kustomize or helm refused its input.",
        "The finding gives the program's own message. An input that would have to run a plugin is refused \
         too.",
    ),
    rule(
        "untrusted-source",
        "A pull request names something that would have to be fetched.",
        "A pull request is rendered without fetching anything. Commit remote bases and chart dependencies \
         to have them reviewed.",
    ),
    rule(
        "encrypted",
        "A file is encrypted with SOPS, and could not be decrypted.",
        "To apply it, nimsync needs its age key in `SOPS_AGE_KEY_FILE`; to check or review it, none. \
         Ciphertext is never applied.",
    ),
    rule(
        "helm-hook",
        "A chart has a hook, and nimsync runs none.",
        "Install and upgrade hooks are applied as ordinary objects; test, delete and rollback hooks are \
         left out.",
    ),
    rule(
        "unstable-render",
        "The same commit does not always give the same objects.",
        "A chart uses random values or the time, or an input is not pinned. Fix the value, or pin the \
         input.",
    ),
    rule(
        "missing-path",
        "The commit lacks the path that the set follows.",
        "Taking that for an empty folder would delete the whole set, so the commit is not applied. Correct \
         `--path`, or put the folder back.",
    ),
    rule(
        "untrusted-commit",
        "The commit is not signed by a trusted key.",
        "With `--allowed-signers` or `--gpg-keys`, only a commit that one of those keys signed is applied. \
         Commit with `git commit -S`.",
    ),
    rule(
        "held-at-zero",
        "nimsync holds a model at zero, since the operator cannot.",
        "The operator refuses or ignores `replicas: 0`. nimsync leaves the resource a count that it \
         accepts, scales the workload to zero itself, and wakes it when Git has replicas again. The weights \
         stay.",
    ),
    rule(
        "log-noise-at-zero",
        "The operator logs an error while a model is stopped.",
        "Releases 2.0.0 to 3.0.1 query a stopped model every five seconds and log the failure. That does no \
         harm. `nimsync.dev/stop: remove` avoids it.",
    ),
    rule(
        "stopped-by-removal",
        "A stopped model's NIMService is taken away.",
        "That is what `nimsync.dev/stop: remove` asks for. Its volume stays, so a restart downloads \
         nothing.",
    ),
    rule(
        "autoscaling-paused",
        "Autoscaling is turned off while a model is stopped.",
        "The operator refuses `replicas: 0` together with `scale.enabled`. Autoscaling returns when \
         `replicas: 0` leaves Git.",
    ),
    rule(
        "kserve-zero",
        "KServe may keep a stopped model's pods running.",
        "The operator does not reliably pass zero on to KServe, so nimsync counts the pods. \
         `nimsync.dev/stop: remove` frees the GPUs for certain.",
    ),
    rule(
        "proxy-as-variables",
        "A `proxy` without a certificate is applied as environment variables.",
        "Some releases make no pod for a `proxy` without `certConfigMap`, so nimsync sets the variables \
         that it stands for. After an operator upgrade they stay until a commit replaces the pods anyway.",
    ),
    rule(
        "member-patched",
        "nimsync edits a pipeline member's NIMService itself.",
        "Releases 3.1.0 to 3.1.2 lose edits to a member that exists already, so nimsync makes the same edit \
         to its NIMService.",
    ),
    rule(
        "member-retired",
        "A member that left Git stays in its pipeline, disabled.",
        "This operator would leave a member running that is simply dropped from the list, and deletes it \
         only if it is listed as disabled.",
    ),
    rule(
        "invalid-secret",
        "A Secret's value is not a string, or not base64.",
        "Put numbers and booleans in quotes. Values under `data` must be base64; plain ones belong under \
         `stringData`.",
    ),
    rule(
        "duplicate-object",
        "Two manifests describe the same object.",
        "Kind, namespace and name are the same, whatever the API versions. Applying both would keep only \
         one, so remove or rename the other. If the files are a base and its overlay, point `--path` at the \
         overlay.",
    ),
    rule(
        "unknown-kind",
        "The cluster does not serve this kind in this version.",
        "The kind or `apiVersion` is misspelt or outdated, or its operator is not installed. A CRD may come \
         in the same commit as its resources. An agent tries again until the kind is there.",
    ),
    rule(
        "namespace-not-allowed",
        "An object is outside the namespaces that `--allow-namespace` names.",
        "Whoever runs nimsync has confined the set. Cluster-scoped objects are outside too, except those \
         namespaces themselves.",
    ),
    rule(
        "reserved-name",
        "A ConfigMap or Lease in the state namespace is named `nimsync-…`.",
        "Such names are kept for the sets' records, reports and Leases. A commit that could write these \
         could approve itself. Give the object another name or namespace.",
    ),
    rule(
        "missing-permission",
        "The agent lacks a right that the commit needs.",
        "The message names the verb and the kind. Grant that to the agent's ServiceAccount, as with the \
         chart's `rbac.moreKinds`; the commit then goes ahead by itself.",
    ),
    rule(
        "managed-elsewhere",
        "Another set, Argo CD, Flux or Helm manages the object.",
        "Two tools would undo each other's work, and either could delete it. Stop the other from syncing \
         it, then pass `--adopt`: the object keeps its UID and runs on.",
    ),
    rule(
        "bad-dependency",
        "`nimsync.dev/depends-on` names no single member of the set.",
        "Write `Kind/name`, or `Kind/namespace/name` for another namespace, with commas between several.",
    ),
    rule(
        "dependency-cycle",
        "Objects wait for each other through `nimsync.dev/depends-on`.",
        "None of them could ever be applied. Remove one of the dependencies that the finding lists.",
    ),
    rule(
        "refused",
        "The API server refuses the object in a dry run.",
        "The finding has the server's own words. A sync would fail this object and those that need it, \
         apply the rest, and delete nothing.",
    ),
    rule(
        "broken-base",
        "The commit that a review compares with has errors of its own.",
        "Objects that cannot be read there show as new, and their removal does not show.",
    ),
    rule(
        "not-tried",
        "The server's dry run could not be used.",
        "It needs the right to patch the object, and cannot use a CRD that is not applied yet. The diff was \
         made locally, so it may miss what defaults and webhooks do.",
    ),
    rule(
        "not-visible",
        "Some kind could not be read.",
        "Without nodes and all pods, the GPU capacity is unknown; without pods or Events, a failure's cause \
         is less exact; without Secrets, nothing tells that one is missing. Members of a kind whose API is \
         down are neither compared nor deleted until it is back.",
    ),
    rule(
        "mass-deletion",
        "The commit would delete all of the set, or five objects and more than half of it.",
        "That is often a moved folder or a bad merge, so nothing of the commit is applied. If it is meant, \
         run `nimsync approve COMMIT`, or sync with `--allow-mass-delete`.",
    ),
    rule(
        "deletions-put-off",
        "Nothing was deleted, since the server refused one of the commit's changes.",
        "The refused object may be the new name of one that left Git. The deletions follow once a pass has \
         no refusal.",
    ),
    rule(
        "changes-not-listed",
        "The report may lack some of the commit's changes.",
        "A report is stored after the last write. A sync that ended before then is finished by the next, which \
         lists only what was left to do. The verdict covers every object.",
    ),
    rule(
        "sync-refused",
        "`sync` would refuse this source for this set.",
        "The set follows another repository or path, or this checkout is older than the applied commit. The \
         finding says how to go ahead on purpose.",
    ),
    rule(
        "stop-unfinished",
        "A model's stop or start could not be finished yet.",
        "On operators that refuse `replicas: 0`, nimsync scales the workload once the operator has written \
         it. That can wait for something slow, such as a download. An agent finishes it by itself; \
         otherwise sync again.",
    ),
];
