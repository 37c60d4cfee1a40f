//! The command lines of the real Kubernetes programs.

use std::process::Command;

use anyhow::Result;

use crate::credentials::Credentials;
use crate::programs::{Program, install};
use crate::{Process, Scratch, audit, free_port};

/// Left out: all that wants heartbeats from a kubelet, and all that no test looks at.
const CONTROLLERS: &str = "deployment-controller,replicaset-controller,statefulset-controller,\
    daemonset-controller,job-controller,cronjob-controller,ttl-after-finished-controller,\
    horizontal-pod-autoscaler-controller,garbage-collector-controller,namespace-controller,\
    serviceaccount-controller,root-ca-certificate-publisher-controller,resourcequota-controller,\
    clusterrole-aggregation-controller,endpoints-controller,endpointslice-controller,\
    persistentvolume-binder-controller,persistentvolumeclaim-protection-controller,\
    persistentvolume-protection-controller";

pub struct ControlPlane {
    pub scratch: Scratch,
    pub credentials: Credentials,
    pub port: u16,
    etcd_url: String,
}

impl ControlPlane {
    pub fn prepare() -> Result<Self> {
        // Before any port is chosen, since a first download takes a while.
        for program in [Program::Etcd, Program::ApiServer, Program::Kubectl] {
            install(program)?;
        }
        let (scratch, port) = (Scratch::new()?, free_port());
        let credentials = Credentials::create(scratch.path(), &format!("https://127.0.0.1:{port}"))?;
        std::fs::write(scratch.path().join("audit-policy.json"), audit::policy().to_string())?;
        Ok(Self { scratch, credentials, port, etcd_url: format!("http://127.0.0.1:{}", free_port()) })
    }

    pub fn etcd(&self) -> Result<Process> {
        let (client, peer) = (&self.etcd_url, format!("http://127.0.0.1:{}", free_port()));
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=warn --quota-backend-bytes=8000000000
             --listen-client-urls={client} --advertise-client-urls={client}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        self.start("etcd", Program::Etcd, &flags)
    }

    pub fn api_server(&self) -> Result<Process> {
        let Self { etcd_url, port, .. } = self;
        let flags = format!(
            "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
             --permit-address-sharing --tls-cert-file=server.crt --tls-private-key-file=server.key
             --client-ca-file=ca.crt --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/16
             --disable-admission-plugins=TaintNodesByCondition --kubelet-preferred-address-types=InternalIP
             --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=100000
             --allow-privileged --profiling=false"
        );
        self.start("kube-apiserver", Program::ApiServer, &flags)
    }

    pub fn controller_manager(&self) -> Result<Process> {
        let flags = format!("{} --controllers={CONTROLLERS} --root-ca-file=ca.crt", self.client_flags());
        self.start("kube-controller-manager", Program::ControllerManager, &flags)
    }

    pub fn scheduler(&self) -> Result<Process> {
        self.start("kube-scheduler", Program::Scheduler, &self.client_flags())
    }

    pub fn kubectl(&self) -> Result<Command> {
        let mut kubectl = Command::new(install(Program::Kubectl)?);
        kubectl.env("KUBECONFIG", &self.credentials.own.kubeconfig);
        kubectl.env("KUBECACHEDIR", self.scratch.path().join("kubectl")).env("KUBERC", "off");
        Ok(kubectl)
    }

    fn client_flags(&self) -> String {
        let kubeconfig = self.credentials.own.kubeconfig.file_name().unwrap_or_default().display();
        format!(
            "--kubeconfig={kubeconfig} --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=2000"
        )
    }

    fn start(&self, name: &str, program: Program, flags: &str) -> Result<Process> {
        let mut command = Command::new(install(program)?);
        // Fewer collections: CPU is scarcer than memory here.
        command
            .args(flags.split_whitespace())
            .current_dir(self.scratch.path())
            .env_clear()
            .env("GOGC", "200");
        self.scratch.spawn(name, &mut command)
    }
}
