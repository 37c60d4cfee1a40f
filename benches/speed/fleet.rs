//! The models, and the Git repository that describes them.

use std::fmt::Write as _;
use std::fs;
use std::process::Command;

use nimsync::manifest::yaml;
use sandbox::{Process, Repo};
use serde_json::{Value, json};

pub const API_VERSION: &str = "apps.nvidia.com/v1alpha1";
/// The folder that holds the fleet.
pub const ROOT: &str = "fleet";
const TEAMS: usize = 50;

const TEMPLATE: &str = "\
{{- range .Values.models }}
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata: {{- toYaml .metadata | nindent 2 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
";

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A file for each NIMService.
    Plain,
    /// The same, each at zero replicas.
    Stopped,
    /// The same files, and a kustomization that lists them.
    Kustomize,
    /// One template, and the models in the chart's values.
    Helm,
    /// A quarter each of NIMServices, NIMCaches, ConfigMaps and Secrets.
    Mixed,
}

pub struct Fleet {
    pub repo: Repo,
    pub url: String,
    /// Each model's NIMService, as `main` has it.
    pub models: Vec<Value>,
    shape: Shape,
    upgrades: usize,
    _daemon: Process,
}

type File = (String, String);

impl Fleet {
    pub fn new(objects: usize, shape: Shape) -> Self {
        let (repo, count) = (Repo::new(), if shape == Shape::Mixed { objects / 4 } else { objects });
        let (url, _daemon) = repo.serve();
        let models = (0..count).map(|index| service(index, shape)).collect();
        let fleet = Self { repo, url, models, shape, upgrades: 0, _daemon };
        let mut files = fleet.frame();
        if shape != Shape::Helm {
            files.extend((0..count).map(|index| fleet.file(index)));
        }
        fleet.import(&commit(&files));
        fleet
    }

    pub fn plain(objects: usize) -> Self {
        Self::new(objects, Shape::Plain)
    }

    /// Adds commits that each change a file beside the fleet.
    pub fn with_history(self, commits: usize) -> Self {
        let note = |index| commit(&[(format!("notes/{}.md", index % 100), format!("Note {index}\n"))]);
        self.import(&(0..commits).map(note).collect::<String>());
        self
    }

    /// Adds files beside the fleet, a hundred to a folder.
    pub fn with_neighbours(self, files: usize) -> Self {
        let file =
            |index| (format!("apps/{}/{}/{index}.txt", index / 10_000, index / 100), format!("{index}\n"));
        self.import(&commit(&(0..files).map(file).collect::<Vec<_>>()));
        self
    }

    /// Commits a new image tag for one model, another each time. Returns the model's index.
    pub fn upgrade(&mut self) -> usize {
        self.upgrades += 1;
        let index = self.upgrades * 137 % self.models.len();
        self.models[index]["spec"]["image"]["tag"] = format!("2.0.{}", self.upgrades).into();
        self.import(&commit(&if self.shape == Shape::Helm { self.frame() } else { vec![self.file(index)] }));
        index
    }

    /// Commits the removal of every model.
    pub fn empty(&mut self) {
        let removal = |index| format!("D {}\n", self.file(index).0);
        let remainder = commit(&[(format!("{ROOT}/README.md"), "No models.\n".into())]);
        self.import(&(remainder + &(0..self.models.len()).map(removal).collect::<String>()));
        self.models.clear();
    }

    /// Brings the work tree up to `main`.
    pub fn check_out(&self) {
        self.repo.git(&["pull", "--quiet", "--ff-only", "origin", "main"]);
    }

    pub fn head(&self) -> String {
        self.repo.git(&["-C", self.repo.origin().to_str().unwrap(), "rev-parse", "main"])
    }

    /// The folders below [`ROOT`]. Model N is in folder N modulo their number.
    pub fn teams(&self) -> Vec<String> {
        (0..self.models.len().min(TEAMS)).map(team).collect()
    }

    pub fn objects(&self) -> Vec<Value> {
        (0..self.models.len()).flat_map(|index| self.objects_of(index)).collect()
    }

    /// How the model's image tag stands in its JSON.
    pub fn mark(&self, index: usize) -> String {
        format!(r#""tag":{}"#, self.models[index]["spec"]["image"]["tag"])
    }

    fn objects_of(&self, index: usize) -> Vec<Value> {
        let mut objects = if self.shape == Shape::Mixed { companions(index) } else { Vec::new() };
        objects.push(self.models[index].clone());
        objects
    }

    fn file(&self, index: usize) -> File {
        let documents: Vec<_> = self.objects_of(index).iter().map(yaml::write).collect();
        (format!("{ROOT}/{}", path(index)), documents.join("---\n"))
    }

    /// The files that belong to no one model.
    fn frame(&self) -> Vec<File> {
        let file = |name, content: Value| (format!("{ROOT}/{name}"), yaml::write(&content));
        match self.shape {
            Shape::Plain | Shape::Stopped | Shape::Mixed => Vec::new(),
            Shape::Kustomize => {
                let resources: Vec<_> = (0..self.models.len()).map(path).collect();
                vec![file("kustomization.yaml", json!({"resources": resources}))]
            }
            Shape::Helm => vec![
                file("Chart.yaml", json!({"apiVersion": "v2", "name": "fleet", "version": "1.0.0"})),
                file("values.yaml", json!({"models": self.models})),
                (format!("{ROOT}/templates/models.yaml"), TEMPLATE.into()),
            ],
        }
    }

    /// Adds commits to the served repository's `main`, with no work tree to slow a large one.
    fn import(&self, commits: &str) {
        let origin = self.repo.origin();
        let parent = if origin.join("refs/heads/main").exists() {
            "reset refs/heads/main\nfrom refs/heads/main^0\n"
        } else {
            ""
        };
        let script = origin.with_file_name("commits");
        fs::write(&script, format!("{parent}{commits}")).unwrap();
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(origin);
        git.args(["fast-import", "--quiet", "--date-format=now"]);
        sandbox::run(git.stdin(fs::File::open(script).unwrap()));
    }
}

/// In the format of `git fast-import`.
fn commit(files: &[File]) -> String {
    let mut text =
        "commit refs/heads/main\ncommitter Sandbox <sandbox@example.com> now\ndata 7\nChange\n".to_owned();
    for (path, content) in files {
        writeln!(text, "M 644 inline {path}\ndata {}\n{content}", content.len()).unwrap();
    }
    text
}

fn team(index: usize) -> String {
    format!("team-{:02}", index % TEAMS)
}

fn name(index: usize) -> String {
    format!("model-{index:05}")
}

fn path(index: usize) -> String {
    format!("{}/{}.yaml", team(index), name(index))
}

fn service(index: usize, shape: Shape) -> Value {
    let name = name(index);
    let storage = match shape {
        Shape::Mixed => json!({"nimCache": {"name": name}}),
        _ => json!({"pvc": {"name": "models"}}),
    };
    json!({
        "apiVersion": API_VERSION, "kind": "NIMService",
        "metadata": {"name": name, "labels": {"team": team(index)}},
        "spec": {
            "image": {"repository": format!("nvcr.io/nim/example/{name}"), "tag": "1.0.0", "pullSecrets": ["ngc-secret"]},
            "authSecret": "ngc-api-secret",
            "storage": storage,
            "replicas": u8::from(shape != Shape::Stopped),
            "env": [{"name": "NIM_SERVED_MODEL_NAME", "value": name}, {"name": "NIM_LOG_LEVEL", "value": "INFO"}],
            "resources": {"limits": {"nvidia.com/gpu": 1}},
            "expose": {"service": {"type": "ClusterIP", "port": 8000}},
        },
    })
}

fn companions(index: usize) -> Vec<Value> {
    let metadata = json!({"name": name(index)});
    let puller = format!("nvcr.io/nim/example/{}:1.0.0", name(index));
    let cache = json!({
        "source": {"ngc": {"modelPuller": puller, "pullSecret": "ngc-secret", "authSecret": "ngc-api-secret"}},
        "storage": {"pvc": {"create": true, "size": "50Gi", "volumeAccessMode": "ReadWriteMany"}},
    });
    vec![
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"prompt": "Be brief."}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "bWFkZSB1cA=="}}),
        json!({"apiVersion": API_VERSION, "kind": "NIMCache", "metadata": metadata, "spec": cache}),
    ]
}
