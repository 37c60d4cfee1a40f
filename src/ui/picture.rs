//! The nodes' GPUs, as one cell each.

use std::collections::{BTreeSet, HashMap};
use std::iter::repeat_n;

use crate::manifest::Id;
use crate::nim::gpus::{Holding, NodeGpus};
use crate::report::status::Status;

/// The style sheet has as many.
const COLOURS: usize = 8;
/// With more cells than these in all, they are too small for names.
const MOST_NAMED: u64 = 64;
/// Time slicing lets a node claim any number.
const MOST_A_NODE: usize = 512;

pub struct Picture<'a> {
    pub nodes: Vec<(&'a NodeGpus, Vec<Cell<'a>>)>,
    pub is_dense: bool,
    colours: HashMap<&'a Id, usize>,
}

#[derive(Clone)]
pub struct Cell<'a> {
    pub class: String,
    pub label: &'a str,
    pub title: String,
    /// What to search for, to find the model that holds it.
    pub search: Option<String>,
}

impl<'a> Picture<'a> {
    pub fn of(status: &'a Status) -> Self {
        // By name, so that a model keeps its colour whatever its state.
        let models: BTreeSet<_> = status.models.iter().map(|model| &model.id).collect();
        let total = status.nodes.iter().map(|node| node.allocatable).fold(0, u64::saturating_add);
        let colours = models.into_iter().zip((0..COLOURS).cycle()).collect();
        let picture = Self { nodes: Vec::new(), is_dense: total > MOST_NAMED, colours };
        Self { nodes: status.nodes.iter().map(|node| (node, picture.cells(node))).collect(), ..picture }
    }

    pub fn colour(&self, model: &Id) -> String {
        self.colours.get(model).map_or("other".into(), |colour| format!("c{colour}"))
    }

    pub fn held(&self, node: &NodeGpus) -> u64 {
        node.held.iter().map(|holding| holding.gpus).fold(0, u64::saturating_add)
    }

    fn cells(&self, node: &'a NodeGpus) -> Vec<Cell<'a>> {
        let word = if node.schedulable { "free" } else { "closed" };
        let free = Cell { class: word.into(), label: word, title: word.into(), search: None };
        let held = node.held.iter().flat_map(|holding| repeat_n(self.cell(holding), holding.gpus as usize));
        let rest = node.allocatable.saturating_sub(self.held(node));
        held.chain(repeat_n(free, rest as usize)).take(MOST_A_NODE).collect()
    }

    fn cell(&self, holding: &'a Holding) -> Cell<'a> {
        let holder = holding.model.as_ref().unwrap_or(&holding.pod);
        let leaving = if holding.terminating { " leaving" } else { "" };
        Cell {
            class: self.colour(holder) + leaving,
            label: &holder.name,
            title: format!("{}{leaving}", holding.pod),
            search: self
                .colours
                .contains_key(holder)
                .then(|| format!("{}/{}", holder.namespace, holder.name)),
        }
    }
}
