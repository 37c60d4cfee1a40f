//! The Secrets, ConfigMaps, volumes and caches that one of NVIDIA's objects cannot run without.

use serde_json::Value;

use super::{BUILD, CACHE, GROUP, Model, SERVICE, models};
use crate::manifest::{FieldPath, Id, Json, Kind};

pub struct Need<'a> {
    pub id: Id,
    /// The field that names it.
    pub path: FieldPath,
    pub usage: Usage<'a>,
}

pub enum Usage<'a> {
    Whole,
    Key(&'a str),
    /// Images are pulled without it where the registry allows.
    Pull,
    /// The `authSecret` of a NIMService with this spec, whose key depends on where the model is from.
    Auth(&'a Value),
}

pub fn needs(object: &Value) -> Vec<Need<'_>> {
    let kind = Kind::of(object);
    let mut found = Finder { object, needs: Vec::new() };
    let (spec, path) = (&object["spec"], FieldPath::from("spec"));
    if kind == CACHE {
        for (name, source) in spec["source"].entries() {
            let path = path.key("source").key(name);
            found.add(Kind::SECRET, source, &path, "authSecret", Usage::Whole);
            found.add(Kind::SECRET, source, &path, "pullSecret", Usage::Pull);
        }
        found.pod(spec, &path);
    } else if kind == BUILD {
        found.add(CACHE, spec, &path, "nimCache.name", Usage::Whole);
        found.pod(spec, &path);
    } else if kind.group == GROUP {
        models(object).iter().filter(|model| !model.is_stopped()).for_each(|model| found.model(model));
    }
    // The operator takes no step, not even to zero, without the cache.
    for model in models(object).iter().filter(|model| model.enabled) {
        found.add(CACHE, model.spec, &model.path, "storage.nimCache.name", Usage::Whole);
    }
    let existing = claims(object).into_iter().filter(|claim| !claim.is_created());
    found.needs.extend(existing.map(|claim| Need {
        id: claim.id,
        path: claim.path.key("name"),
        usage: Usage::Whole,
    }));
    found.needs
}

struct Finder<'a> {
    object: &'a Value,
    needs: Vec<Need<'a>>,
}

impl<'a> Finder<'a> {
    fn add(&mut self, kind: Kind, parent: &Value, path: &FieldPath, field: &str, usage: Usage<'a>) {
        let name = field.split('.').fold(parent, |value, key| &value[key]).text();
        if !name.is_empty() {
            self.needs.push(Need {
                id: kind.id(self.object.namespace(), name),
                path: path.join(field),
                usage,
            });
        }
    }

    fn model(&mut self, model: &Model<'a>) {
        let Model { spec, path, .. } = model;
        self.pod(spec, path);
        if model.id.kind == SERVICE {
            // The user's own variable takes the place of the operator's.
            let is_replaced = spec["env"].items().iter().any(|variable| variable["name"] == "NGC_API_KEY");
            if !is_replaced {
                self.add(Kind::SECRET, spec, path, "authSecret", Usage::Auth(spec));
            }
            return;
        }
        for config in ["databaseConfig", "objectStoreConfig"] {
            let key = spec[config]["credentials"]["passwordKey"].as_str().unwrap_or("password");
            self.add(
                Kind::SECRET,
                &spec[config],
                &path.key(config),
                "credentials.secretName",
                Usage::Key(key),
            );
        }
        for (field, _) in spec["secrets"].entries() {
            let keys: &[_] = match field.as_str() {
                "giteaAdminSecret" => &["GITEA_ADMIN_USERNAME", "GITEA_ADMIN_PASSWORD"],
                "lfsJwtSecret" => &["jwtSecret"],
                _ => &[],
            };
            for usage in keys.iter().map(|key| Usage::Key(key)).chain(keys.is_empty().then_some(Usage::Whole))
            {
                self.add(Kind::SECRET, &spec["secrets"], &path.key("secrets"), field, usage);
            }
        }
        for field in ["configStore.configMap.name", "modelConfig.name", "trainingConfig.configMap.name"] {
            self.add(Kind::CONFIG_MAP, spec, path, field, Usage::Whole);
        }
    }

    /// The fields that every kind passes on to its pods.
    fn pod(&mut self, spec: &'a Value, path: &FieldPath) {
        self.add(Kind::CONFIG_MAP, spec, path, "proxy.certConfigMap", Usage::Whole);
        for (index, name) in spec["image"]["pullSecrets"].items().iter().enumerate() {
            let id = Kind::SECRET.id(self.object.namespace(), name.text());
            let need = || Need { id, path: path.join("image.pullSecrets").index(index), usage: Usage::Pull };
            self.needs.extend((!name.text().is_empty()).then(need));
        }
        for (index, variable) in spec["env"].items().iter().enumerate() {
            for (field, kind) in [("secretKeyRef", Kind::SECRET), ("configMapKeyRef", Kind::CONFIG_MAP)] {
                let source = &variable["valueFrom"][field];
                if source.is_object() && source["optional"] != true {
                    let path = path.key("env").index(index).key("valueFrom").key(field);
                    self.add(kind, source, &path, "name", Usage::Key(source["key"].text()));
                }
            }
        }
    }
}

/// A `pvc` block that the operator acts on.
pub struct Claim<'a> {
    pub id: Id,
    pub block: &'a Value,
    pub path: FieldPath,
}

impl Claim<'_> {
    pub fn is_created(&self) -> bool {
        self.block["create"] == true
    }
}

/// The claim that a `pvc` block names, or has the operator make for `owner`.
pub fn claim_name(owner: &str, block: &Value) -> Option<String> {
    match block["name"].text() {
        "" => (block["create"] == true).then(|| format!("{owner}-pvc")),
        name => Some(name.to_owned()),
    }
}

pub fn claims<'a>(object: &'a Value) -> Vec<Claim<'a>> {
    let claim = |owner: &str, spec: &'a Value, path: &FieldPath| {
        let block = &spec["storage"]["pvc"];
        let name = claim_name(owner, block)?;
        Some(Claim { id: Kind::PVC.id(object.namespace(), &name), block, path: path.join("storage.pvc") })
    };
    if Kind::of(object) == CACHE {
        return Vec::from_iter(claim(object.name(), &object["spec"], &"spec".into()));
    }
    let uncached = models(object).into_iter().filter(|model| model.enabled && model.cache().is_none());
    uncached.filter_map(|model| claim(&model.id.name, model.spec, &model.path)).collect()
}
