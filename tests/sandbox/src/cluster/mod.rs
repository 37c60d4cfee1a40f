//! A running cluster, behind a blocking API. Its methods panic on failure, as suits a test.

mod faulty_proxy;
mod objects;
mod operator;
mod users;

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::client::{Client, Task};
use crate::control_plane::ControlPlane;
use crate::node::Nodes;
use crate::wait::poll;
use crate::{Node, Options, Process};

pub use faulty_proxy::{Fault, FaultyProxy};

pub struct Cluster {
    runtime: Runtime,
    client: Client,
    nodes: Nodes,
    operator: Mutex<Option<operator::Running>>,
    addons: Mutex<Vec<Task>>,
    controller_manager: Mutex<Option<Process>>,
    _scheduler: Process,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    plane: ControlPlane,
    minimal_crds: bool,
    serial: AtomicUsize,
}

impl Cluster {
    #[track_caller]
    pub fn start(options: Options) -> Self {
        must(Self::try_start(options))
    }

    pub fn try_start(options: Options) -> Result<Self> {
        crate::use_ring();
        let plane = ControlPlane::prepare()?;
        let runtime = Runtime::new()?;
        let client = runtime.block_on(connect(&plane))?;
        let (mut etcd, mut api_server) = (plane.etcd()?, plane.api_server()?);
        poll("the API server", || {
            etcd.ensure_running()?;
            is_ready(&runtime, &client, &mut api_server)
        })?;

        let cluster = Self {
            _scheduler: plane.scheduler()?,
            nodes: runtime.block_on(Nodes::start(&client, plane.scratch.path(), &options))?,
            operator: Mutex::default(),
            addons: Mutex::default(),
            controller_manager: Mutex::default(),
            api_server: Mutex::new(Some(api_server)),
            _etcd: etcd,
            minimal_crds: options.minimal_crds,
            serial: AtomicUsize::new(1),
            runtime,
            client,
            plane,
        };
        match &options.crds {
            Some(version) => cluster.try_install_crds(version)?,
            None => cluster.restart_controller_manager()?,
        }
        if let Some(version) = &options.operator {
            cluster.try_start_operator(version)?;
        }
        Ok(cluster)
    }

    /// The kubeconfig of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        &self.plane.credentials.admin.kubeconfig
    }

    /// The cluster's temporary folder, with each server's log.
    pub fn folder(&self) -> &Path {
        self.plane.scratch.path()
    }

    /// The API server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.plane.port
    }

    #[track_caller]
    pub fn add_node(&self, node: Node) {
        must(self.runtime.block_on(self.nodes.add(&node)));
    }

    /// How often weights were downloaded in the namespace: once for each volume that a cache's Job or a
    /// model's pod has filled. A pod that finds them on its volume downloads nothing.
    pub fn downloads(&self, namespace: &str) -> usize {
        self.nodes.kubelet.downloads(namespace)
    }

    /// Kills the API server. Its data stays in etcd.
    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Starts the API server anew on the same port, and waits until it is ready.
    #[track_caller]
    pub fn start_api_server(&self) {
        self.stop_api_server();
        let mut server = must(self.plane.api_server());
        must(poll("the API server", || is_ready(&self.runtime, &self.client, &mut server)));
        *self.api_server.lock().unwrap() = Some(server);
        // After an outage its garbage collector can leave orphans for minutes.
        must(self.restart_controller_manager());
    }

    /// Its garbage collector looks for new kinds only twice a minute, but knows them all when it starts.
    fn restart_controller_manager(&self) -> Result<()> {
        let mut slot = self.controller_manager.lock().unwrap();
        slot.take();
        let manager = slot.insert(self.plane.controller_manager()?);
        poll("the controller manager", || {
            manager.ensure_running()?;
            Ok(self.runtime.block_on(self.client.get("ServiceAccount", "default", "default"))?.is_some())
        })
    }

    fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.serial.fetch_add(1, Ordering::Relaxed))
    }
}

async fn connect(plane: &ControlPlane) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(&plane.credentials.own.kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    config.default_retry = false;
    config.disable_compression = true;
    Ok(Client::new(config.try_into()?, File::create(plane.scratch.path().join("simulation.log"))?))
}

fn is_ready(runtime: &Runtime, client: &Client, api_server: &mut Process) -> Result<bool> {
    api_server.ensure_running()?;
    Ok(runtime.block_on(client.read("/readyz")).is_ok())
}

#[track_caller]
fn must<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("sandbox: {error:#}"),
    }
}

/// A runtime on its own thread, which can be used and dropped even from within another runtime.
struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(Self(Some(builder.worker_threads(1).thread_name("sandbox").enable_all().build()?)))
    }

    fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("it is taken only on drop");
        std::thread::scope(|scope| scope.spawn(|| runtime.block_on(future)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
