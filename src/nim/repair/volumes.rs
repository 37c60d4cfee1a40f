//! A claim that the operator made dies with its owner, and the weights with it. These cut that tie.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{OPERATORS_TURN, Repair};
use crate::health::Scene;
use crate::manifest::annotation::PRUNE;
use crate::manifest::{Id, Json, Kind, Live, PART_OF};
use crate::nim::adapt::is_retired;
use crate::nim::{CACHE, GROUP, SERVICE, models};

/// A label on a released claim: the ApplySet id of the set that its former owner belonged to.
pub const KEPT_BY: &str = "nimsync.dev/kept-by";
/// An annotation on a released claim: its former owner, as `NIMCache/llama`.
pub const MADE_BY: &str = "nimsync.dev/made-by";

/// Where the kinds that can create a claim name it.
const CLAIM_NAMES: [&str; 4] =
    ["/storage/pvc/name", "/pvc/name", "/configStore/pvc/name", "/trainingConfig/modelPVC/name"];

/// The claims that the operator made for a live object or its members, and that may go with it:
/// not those that Git declares, that are marked to stay, or that another resource uses.
pub fn volumes<'a>(object: &Value, live: &'a Live) -> Vec<&'a Value> {
    let makers = makers(object, live);
    let is_used_by_another = |claim: &Value| {
        let users = [SERVICE, CACHE].into_iter().flat_map(|kind| live.named(&kind, object.namespace(), ""));
        let mut others = users.filter(|user| makers.iter().all(|maker| maker.id != Id::of(user)));
        others.any(|user| user["spec"]["storage"]["pvc"]["name"] == claim.name())
    };
    let made = claims(object, live).filter(|claim| makers.iter().any(|maker| maker.made(claim)));
    made.filter(|claim| claim.label(PART_OF).is_none() && claim.annotation(PRUNE) != Some("never"))
        .filter(|claim| !is_used_by_another(claim))
        .collect()
}

/// What must succeed before a live object is deleted or loses a member. It proves nothing unless `live` sees claims.
pub fn protect(object: &Value, live: &Live) -> Vec<Repair> {
    let makers = makers(object, live);
    claims(object, live).filter_map(|claim| release(claim, &makers, object)).collect()
}

/// The claims and caches that an object keeps its data in, or will when its stopped models start again.
pub fn stores(object: &Value) -> Vec<Id> {
    let claims_of = |name: &str, spec: &Value| {
        let named = CLAIM_NAMES.iter().filter_map(|path| spec.pointer(path)?.as_str());
        let mut names: Vec<_> = named.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let is_created =
            |path: &&str| spec.pointer(&path.replace("/name", "/create")) == Some(&Value::Bool(true));
        names.extend((names.is_empty() && CLAIM_NAMES.iter().any(is_created)).then(|| format!("{name}-pvc")));
        Vec::from_iter(names.iter().map(|name| Kind::PVC.id(object.namespace(), name)))
    };
    if Kind::of(object) == CACHE {
        return claims_of(object.name(), &object["spec"]);
    }
    let models = models(object).into_iter().filter(|model| !is_retired(model));
    models.flat_map(|model| claims_of(&model.id.name, model.spec).into_iter().chain(model.cache())).collect()
}

/// The resource that the operator made a released claim for.
pub fn maker_of(claim: &Value) -> Option<Id> {
    let (kind, name) = claim.annotation(MADE_BY)?.split_once('/')?;
    Some(Kind::new(GROUP, kind).id(claim.namespace(), name))
}

/// The released claims of a set whose former owners are gone.
pub fn kept_volumes<'a>(live: &'a Live, set: &str) -> Vec<&'a Value> {
    let is_orphan = |claim: &Value| maker_of(claim).is_some_and(|maker| live.get(&maker).is_none());
    live.of_kind(&Kind::PVC).filter(|claim| claim.label(KEPT_BY) == Some(set) && is_orphan(claim)).collect()
}

/// Like [`protect`], but looks only at the claims that the specs name now, and so at no more than a few.
pub fn release_new(object: &Value, scene: &Scene) -> Vec<Repair> {
    let live = scene.live;
    let makers = makers(object, live);
    let names = makers.iter().filter_map(|maker| maker.resource).flat_map(|resource| {
        let named = CLAIM_NAMES.iter().filter_map(|path| resource["spec"].pointer(path)?.as_str());
        named.map(str::to_owned).chain([format!("{}-pvc", resource.name())])
    });
    let ids: BTreeSet<_> = names.map(|name| Kind::PVC.id(object.namespace(), &name)).collect();
    // A write that collides with the binding delays it by fifteen seconds, and an unbound claim holds nothing.
    let is_binding = |claim: &Value| {
        claim["status"]["phase"] == "Pending"
            && scene.since(&claim["metadata"]["creationTimestamp"]) < OPERATORS_TURN
    };
    let claims = ids.iter().filter_map(|id| live.get(id)).filter(|claim| !is_binding(claim));
    claims.filter_map(|claim| release(claim, &makers, object)).collect()
}

/// A resource for which the operator may have made a claim.
struct Maker<'a> {
    id: Id,
    /// None for a member that does not run.
    resource: Option<&'a Value>,
}

impl Maker<'_> {
    fn mark(&self) -> String {
        format!("{}/{}", self.id.kind.name, self.id.name)
    }

    fn is(&self, owner: &Value) -> bool {
        self.resource.is_some_and(|resource| owner["uid"] == resource.uid())
    }

    fn made(&self, claim: &Value) -> bool {
        claim.owners().iter().any(|owner| self.is(owner)) || claim.annotation(MADE_BY) == Some(&self.mark())
    }
}

fn makers<'a>(object: &'a Value, live: &'a Live) -> Vec<Maker<'a>> {
    let members = models(object).into_iter().filter(|model| model.is_member());
    let members = members.map(|member| Maker { resource: member.resource(live), id: member.id });
    // A member's name may be taken by a NIMService that is not the pipeline's.
    let members = members.filter(|member| member.resource.is_some() || live.get(&member.id).is_none());
    members.chain([Maker { id: Id::of(object), resource: Some(object) }]).collect()
}

fn claims<'a>(object: &Value, live: &'a Live) -> impl Iterator<Item = &'a Value> + use<'a> {
    let is_nvidias = Kind::of(object).group == GROUP;
    live.named(&Kind::PVC, object.namespace(), "").take_while(move |_| is_nvidias)
}

fn release(claim: &Value, makers: &[Maker], object: &Value) -> Option<Repair> {
    let maker = makers.iter().find(|maker| claim.owners().iter().any(|owner| maker.is(owner)))?;
    let others: Vec<_> = claim.owners().iter().filter(|owner| !maker.is(owner)).collect();
    // The uid is the precondition. The version would fail while the claim is being bound.
    let patch = json!({"metadata": {
        "uid": claim.uid(),
        "ownerReferences": (!others.is_empty()).then_some(others),
        "labels": {KEPT_BY: object.label(PART_OF)},
        "annotations": {MADE_BY: maker.mark()},
    }});
    let why = format!("its data must outlive {}", maker.id);
    Some(Repair { target: Id::of(claim), patch, subresource: None, why })
}
