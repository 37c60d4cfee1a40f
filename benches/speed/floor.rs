//! The floor: the requests that any reconciler must send, prepared beforehand, with no other work.

use std::mem::take;

use git2::{AutotagOption, FetchOptions, Repository};

use crate::api::{self, Api, Request};
use crate::lab::Site;
use crate::trial::Reconciler;

pub struct Floor {
    api: Api,
    clone: Repository,
    fleet: Vec<Request>,
    /// The apply of the model that is about to change.
    model: Option<Request>,
}

impl Floor {
    pub fn new(site: &Site) -> Self {
        let clone = Repository::init_bare(site.home.path().join("clone")).unwrap();
        let floor = Self { api: Api::new(&site.user), clone, fleet: site.applies(), model: None };
        floor.fetch(site);
        floor
    }

    fn fetch(&self, site: &Site) {
        let mut options = FetchOptions::new();
        options.download_tags(AutotagOption::None).update_fetchhead(false);
        let mut remote = self.clone.remote_anonymous(&site.fleet.url).unwrap();
        remote.fetch(&["+refs/heads/main:refs/heads/main"], Some(&mut options), None).unwrap();
    }
}

impl Reconciler for Floor {
    fn start(&mut self, _site: &Site) {
        self.api.send(take(&mut self.fleet));
    }

    fn prepare(&mut self, site: &Site, model: usize) {
        self.model = Some(api::apply(&site.fleet.models[model], &site.namespace));
    }

    fn on_push(&mut self, site: &Site, _model: usize) {
        self.fetch(site);
        self.api.send(self.model.clone());
    }

    fn on_edit(&mut self) {
        self.api.send(self.model.take());
    }

    fn finish(&mut self, site: &Site, _model: Option<usize>) {
        assert_eq!(self.clone.refname_to_id("refs/heads/main").unwrap().to_string(), site.fleet.head());
    }

    fn process_ids(&self) -> Vec<u32> {
        Vec::new()
    }
}
