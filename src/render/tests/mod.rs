//! Rendering with the real kustomize, helm and sops.

mod cache;
mod helm;
mod kubectl;
mod kustomize;
mod plain;
mod sops;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Mutex;

use sandbox::Program;

use super::*;
use crate::manifest::{FieldPath, MemoryTree};

const CHART: &str = "apiVersion: v2\nname: llm\nversion: 1.0.0\n";

fn renderer() -> Renderer {
    Renderer::with_environment([("PATH".into(), sandbox::programs::renderers())])
}

fn render(tree: &MemoryTree, path: &str) -> Rendered {
    renderer().render(tree, path, &Options::default())
}

fn untrusted(tree: &MemoryTree, path: &str) -> Rendered {
    renderer().render(tree, path, &Options { untrusted: true, decrypt: true, ..Options::default() })
}

fn model(name: &str) -> String {
    format!("apiVersion: example.com/v1\nkind: Model\nmetadata:\n  name: {name}\nspec:\n  replicas: 1\n")
}

fn crd(kind: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: a.example.com}}\n\
         spec: {{group: example.com, names: {{kind: {kind}}}}}\n"
    )
}

fn tree(files: &[(&str, &str)]) -> MemoryTree {
    files.iter().copied().collect()
}

impl Rendered {
    /// Sorted. There must be no error.
    fn names(&self) -> Vec<&str> {
        assert!(!has_errors(&self.findings), "{:#?}", self.reports());
        let mut names = Vec::from_iter(self.objects.iter().map(|object| object.id.name.as_str()));
        names.sort();
        names
    }

    fn object(&self, name: &str) -> &Arc<Object> {
        let found = self.objects.iter().find(|object| object.id.name.starts_with(name));
        found.unwrap_or_else(|| panic!("no {name} in {:?}", self.names()))
    }

    fn place(&self, name: &str, field: impl Into<FieldPath>) -> String {
        let finding = Finding::note("", "").on(self.object(name), field);
        format!("{}:{}", finding.file.unwrap(), finding.line.unwrap())
    }

    fn reports(&self) -> Vec<String> {
        let report = |finding: &Finding| {
            let (file, line) =
                (finding.file.as_deref().unwrap_or_default(), finding.line.unwrap_or_default());
            format!(
                "{file}:{line} {}: {} ({})",
                finding.rule,
                finding.message,
                finding.fix.as_deref().unwrap_or_default()
            )
        };
        self.findings.iter().map(report).collect()
    }

    /// There must be one finding for each of `starts`, in order.
    #[track_caller]
    fn assert_reports(&self, starts: &[&str]) {
        let reports = self.reports();
        let fits = reports.len() == starts.len()
            && reports.iter().zip(starts).all(|(report, start)| report.starts_with(start));
        assert!(fits, "{reports:#?} should start with {starts:#?}");
    }
}

fn run(program: Program, folder: &std::path::Path, arguments: &[&str]) -> Vec<u8> {
    let mut command = Command::new(sandbox::programs::path(program));
    let output =
        command.args(arguments).current_dir(folder).env_clear().env("HOME", folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Files over HTTP on loopback.
struct Server {
    url: String,
    files: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    requests: Arc<AtomicU64>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            files: Arc::default(),
            requests: Arc::default(),
        };
        let (files, requests) = (server.files.clone(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = Vec::from_iter(
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
                );
                let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return };
                requests.fetch_add(1, Relaxed);
                let (status, body) = files
                    .lock()
                    .unwrap()
                    .get(&path[1..])
                    .map_or((404, Vec::new()), |body| (200, body.clone()));
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&body);
            }
        });
        server
    }

    fn serve(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.into(), body.into());
    }
}

impl Drop for Server {
    /// A connection with no request ends the thread.
    fn drop(&mut self) {
        let _ = TcpStream::connect(&self.url["http://".len()..]);
    }
}
