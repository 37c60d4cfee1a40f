//! Users, the audit log, restarts, and what is left afterwards.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use sandbox::{Cluster, Options, User, wait_until};
use serde_json::{Value, json};

fn run_as(cluster: &Cluster, user: &User, command: &str) -> anyhow::Result<String> {
    let login = ["--kubeconfig", user.kubeconfig.to_str().unwrap()];
    cluster.try_kubectl(&login.into_iter().chain(command.split(' ')).collect::<Vec<_>>(), "")
}

#[test]
fn each_user_has_only_their_own_rights_and_requests() {
    let cluster = &*crate::pods::CLUSTER;
    let namespace = cluster.namespace("users");
    let create = format!("create configmap settings -n {namespace}");
    for user in [cluster.user("reader"), cluster.service_account(&namespace, "agent")] {
        let refusal = run_as(cluster, &user, &create).unwrap_err().to_string();
        assert!(refusal.contains(&format!("User {:?} cannot create", user.name)), "{refusal}");
    }

    let (admin, idle) = (cluster.new_admin(), cluster.new_admin());
    run_as(cluster, &admin, &format!("{create} --dry-run=server")).unwrap();
    run_as(cluster, &admin, &create).unwrap();
    let mut requests = cluster.requests(&admin);
    requests.retain(|request| request.resource == "configmaps" && request.namespace == namespace);
    let seen: Vec<_> = requests.iter().map(|r| (r.verb.as_str(), r.is_write(), &r.user_agent[..7])).collect();
    assert_eq!(seen, [("create", false, "kubectl"), ("create", true, "kubectl")]);
    assert_eq!(cluster.requests(&idle), []);
}

#[test]
fn pods_start_again_after_the_api_server_was_away() {
    let cluster = Cluster::start(Options::plain());
    let namespace = cluster.namespace("outage");
    cluster.stop_api_server();
    assert!(TcpStream::connect(("127.0.0.1", cluster.port())).is_err());
    cluster.start_api_server();
    cluster.create(crate::pods::pod(&namespace, "1", json!({})));
    cluster.wait_for("Pod", &namespace, "model", |pod| pod["status"]["phase"] == "Running");
}

#[test]
fn nothing_outlives_a_killed_sandbox() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sandbox"));
    let mut up = command
        .args(["up", "--operator", "none"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut exports = BufReader::new(up.stdout.take().unwrap()).lines();
    let export = exports.next().unwrap().unwrap();
    let kubeconfig = Path::new(export.split('\'').nth(1).unwrap());
    let config: Value = serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    assert!(TcpStream::connect(server).is_ok());

    up.kill().unwrap();
    up.wait().unwrap();
    wait_until("the folder to go", || !kubeconfig.parent().unwrap().exists());
    wait_until("the API server to end", || TcpStream::connect(server).is_err());
}
