//! Argo CD as a contender.

use sandbox::{ArgoCd, User};

use crate::fleet::ROOT;
use crate::lab::Site;
use crate::trial::Reconciler;

pub struct Argo<'a> {
    argo: ArgoCd<'a>,
    /// Model N is in Application N modulo their number.
    pub applications: Vec<String>,
}

impl<'a> Argo<'a> {
    /// With one Application, or one for each team's folder.
    pub fn new(site: &Site<'a>, is_split: bool) -> Self {
        let argo = ArgoCd::install(site.cluster);
        let applications = if is_split { site.fleet.teams() } else { vec![ROOT.to_owned()] };
        for name in &applications {
            let path = if is_split { format!("{ROOT}/{name}") } else { ROOT.to_owned() };
            argo.add(name, &site.fleet.url, &path, &site.namespace);
        }
        Self { argo, applications }
    }

    fn application(&self, model: usize) -> &String {
        &self.applications[model % self.applications.len()]
    }
}

impl Reconciler for Argo<'_> {
    fn start(&mut self, _site: &Site) {
        self.argo.run();
    }

    fn on_push(&mut self, _site: &Site, model: usize) {
        self.argo.refresh(self.application(model));
    }

    fn finish(&mut self, site: &Site, model: Option<usize>) {
        let commit = site.fleet.head();
        let concerned = |name: &&String| model.is_none_or(|model| *name == self.application(model));
        for name in self.applications.iter().filter(concerned) {
            self.argo.wait_synced(name, &commit);
        }
    }

    fn process_ids(&self) -> Vec<u32> {
        self.argo.process_ids()
    }

    fn user(&self, _site: &Site) -> User {
        self.argo.user.clone()
    }
}
