//! Events hold the causes that no status shows.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Scene, quote};
use crate::manifest::{Id, Json, Kind, Live};

/// The newest of an object's Events that `wanted` accepts.
pub fn latest<'a>(object: &Value, live: &'a Live, wanted: impl Fn(&Value) -> bool) -> Option<&'a Value> {
    let events = live.named(&Kind::EVENT, object.namespace(), &format!("{}.", object.name()));
    let order = |event: &&Value| (time(event), event.resource_version().parse::<u64>().ok());
    // A controller that lost a race to write tries again.
    let is_race = |event: &Value| event["message"].text().contains("the object has been modified");
    events.filter(|event| is_about(event, object) && !is_race(event) && wanted(event)).max_by_key(order)
}

/// The message of the object's last Event, if that is a warning from since the apply.
pub fn warning(object: &Value, scene: &Scene) -> Option<String> {
    let event = latest(object, scene.live, |_| true)?;
    let is_recent = time(event)?.as_second() >= scene.applied_at.as_second();
    (event["type"] == "Warning" && is_recent).then(|| quote(&event["message"]))
}

/// The Events that no verdict will read, since what they are about is gone or unknown. They would stay for an hour.
pub fn spent_events(live: &Live, now: Timestamp) -> Vec<Id> {
    // A new one may have overtaken its subject.
    let is_new = |event: &Value| {
        time(event).is_some_and(|time| now.duration_since(time) < SignedDuration::from_mins(1))
    };
    let has_subject = |event: &Value| {
        let subject = &event["involvedObject"];
        let kind = Kind::of(subject);
        let found =
            [event.namespace(), ""].map(|namespace| live.get(&kind.id(namespace, subject["name"].text())));
        subject["apiVersion"].is_null() || found.into_iter().flatten().any(|object| is_about(event, object))
    };
    live.of_kind(&Kind::EVENT).filter(|event| !is_new(event) && !has_subject(event)).map(Id::of).collect()
}

fn is_about(event: &Value, object: &Value) -> bool {
    let subject = &event["involvedObject"];
    let same_life = subject["uid"].is_null() || subject["uid"] == object.uid();
    subject["kind"] == object["kind"] && subject["name"] == object.name() && same_life
}

fn time(event: &Value) -> Option<Timestamp> {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    times.into_iter().find_map(Json::time).or_else(|| event["metadata"]["creationTimestamp"].time())
}
