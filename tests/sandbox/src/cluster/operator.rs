//! Installing, upgrading and stopping the NIM operator and its CRDs.

use std::env;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Cluster, must};
use crate::client::{Json, Task};
use crate::nim::{self, Version};
use crate::node::model;
use crate::wait::poll;
use crate::{Process, shared};

/// The versions whose CRDs `../shared` has.
const SHARED_CRDS: [&str; 5] = ["1.0.0", "2.0.2", "3.0.1", "3.0.2", "3.1.2"];

pub struct Running {
    _tasks: Vec<Task>,
    _outside: Option<Process>,
}

impl Cluster {
    /// Installs the CRDs of a version, and then its operator, as a Helm upgrade does.
    #[track_caller]
    pub fn upgrade_operator(&self, version: &str) {
        self.install_crds(version);
        self.start_operator(version);
    }

    /// Installs or replaces the CRDs, and leaves the operator as it is.
    #[track_caller]
    pub fn install_crds(&self, version: &str) {
        must(self.try_install_crds(version));
    }

    /// Starts or restarts the operator at a version, and leaves the CRDs as they are.
    #[track_caller]
    pub fn start_operator(&self, version: &str) {
        must(self.try_start_operator(version));
    }

    /// From now on nothing acts on NIM resources. The operator's Deployment stays.
    pub fn stop_operator(&self) {
        self.operator.lock().unwrap().take();
    }

    pub(super) fn try_install_crds(&self, version: &str) -> Result<()> {
        let version: Version = version.parse()?;
        let has_real = !self.minimal_crds && SHARED_CRDS.contains(&version.to_string().as_str());
        let (mut own, minimal) = (nim::addon_crds(), nim::minimal_crds(version));
        let kinds: Vec<Value> =
            own.iter().chain(&minimal).map(|crd| crd["spec"]["names"]["kind"].clone()).collect();
        let mut apply = vec!["apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"];
        let real = has_real.then(|| shared(&format!("nim-operator/crds/v{version}"))).flatten();
        let real = real.map(|folder| folder.display().to_string());
        match &real {
            Some(folder) => apply.extend(["-f", folder]),
            None => own.extend(minimal),
        }
        self.try_kubectl(&apply, &json!({"apiVersion": "v1", "kind": "List", "items": own}).to_string())?;
        for kind in kinds {
            poll("the CRDs", || Ok(self.runtime.block_on(self.client.list(kind.text(), "")).is_ok()))?;
        }
        self.restart_controller_manager()?;
        *self.addons.lock().unwrap() = self.runtime.block_on(nim::start_addons(&self.client))?;
        Ok(())
    }

    pub(super) fn try_start_operator(&self, version: &str) -> Result<()> {
        let version: Version = version.parse()?;
        self.stop_operator();
        self.runtime.block_on(nim::install_deployment(&self.client, version))?;
        let running = match outside_command(version) {
            Some(mut command) => {
                command.env("KUBECONFIG", &self.plane.credentials.own.kubeconfig).current_dir(self.folder());
                let models = self.runtime.block_on(model::serve(&self.client))?;
                Running {
                    _tasks: vec![models],
                    _outside: Some(self.plane.scratch.spawn("operator", &mut command)?),
                }
            }
            None => Running {
                _tasks: self.runtime.block_on(nim::start_stand_in(&self.client, version))?,
                _outside: None,
            },
        };
        *self.operator.lock().unwrap() = Some(running);
        Ok(())
    }
}

/// The program that takes the stand-in's place for this version, if the environment names one.
fn outside_command(version: Version) -> Option<Command> {
    let version = version.to_string();
    let mut command = Command::new(env::var_os("SANDBOX_OPERATOR_COMMAND")?);
    command.arg(&version);
    let covered =
        env::var("SANDBOX_OPERATOR_VERSIONS").ok().is_none_or(|list| list.split(',').any(|v| v == version));
    covered.then_some(command)
}
