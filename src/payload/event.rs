//! An EventBridge event.

use std::{fmt::Display, str::FromStr};

use aws_lambda_events::eventbridge::EventBridgeEvent;
use jiff::Timestamp;
use serde_json::{Map, Value};
use strum::VariantNames;

use super::place::Place;
use crate::model::{
    Event, Fallible, Hook, HookEvent, InstanceId, Notice, Request, SpotWarning, State, Transition, quoted,
};

pub const EXPECTED: &str = "an EC2 state-change event, a lifecycle action or a Spot warning (bare, or in an SQS, SNS, Salt engine or Lambda failure wrapper), \
    a scheduled event, or a command such as {\"action\": \"sweep\"}";
const STATE_CHANGE: &str = "EC2 Instance State-change Notification";

/// What an event says of an instance.
enum Kind {
    StateChange,
    SpotWarning,
    Hook(Transition),
}

pub fn read(object: &Map<String, Value>, place: &Place) -> Fallible<Request> {
    let event: EventBridgeEvent = serde_path_to_error::deserialize(object).map_err(|error| {
        let place = error.path().iter().fold(place.clone(), |place, step| place.member(&step.to_string()));
        place.refuse(format!("is not as EventBridge writes it: {}", quoted(&error.inner().to_string())))
    })?;
    let kind = match event.detail_type.as_str() {
        "Scheduled Event" => return Ok(Request::Sweep),
        STATE_CHANGE => Kind::StateChange,
        "EC2 Spot Instance Interruption Warning" => Kind::SpotWarning,
        "EC2 Instance-launch Lifecycle Action" => Kind::Hook(Transition::Launch),
        "EC2 Instance-terminate Lifecycle Action" => Kind::Hook(Transition::Terminate),
        other => {
            let problem =
                format!("is {}; expected {STATE_CHANGE:?}, a lifecycle action or a Spot warning", quoted(other));
            return Err(place.member("detail-type").refuse(problem));
        }
    };
    let (source, id_member) = match kind {
        Kind::StateChange | Kind::SpotWarning => ("aws.ec2", "instance-id"),
        Kind::Hook(_) => ("aws.autoscaling", "EC2InstanceId"),
    };
    if event.source != source {
        return Err(place.member("source").refuse(format!("is {}; expected {source:?}", quoted(&event.source))));
    }
    let (detail, in_detail) = (&event.detail, place.member("detail"));
    let time = event.time.and_then(|time| Timestamp::from_second(time.timestamp()).ok());
    let read_instance = || in_detail.read(id_member, &detail[id_member], str::parse::<InstanceId>);
    let (instance, state, notice) = match kind {
        Kind::Hook(transition) => {
            let text = |name: &str| detail[name].as_str().map(str::trim);
            let name = |text: &str| (1..=255).contains(&text.len()).then(|| text.to_owned()).ok_or("a hook's name");
            let action = HookEvent {
                hook: Hook {
                    name: in_detail.read("LifecycleHookName", &detail["LifecycleHookName"], name)?,
                    transition,
                },
                token: text("LifecycleActionToken").map(|token| token.chars().take(128).collect()),
                avoids_warm_pool: text("Destination").is_some_and(|place| !place.eq_ignore_ascii_case("WarmPool")),
                time,
            };
            (read_instance()?, State::Running, Some(Notice::Hook(action)))
        }
        Kind::SpotWarning => {
            let hibernates = |text: &str| match text.to_ascii_lowercase().as_str() {
                "terminate" | "stop" => Ok(false),
                "hibernate" => Ok(true),
                _ => Err("one of: terminate, stop, hibernate"),
            };
            let no_time = || place.member("time").refuse("is missing, and a Spot warning counts only while it is new");
            let warning = SpotWarning {
                time: time.ok_or_else(no_time)?,
                hibernates: in_detail.read("instance-action", &detail["instance-action"], hibernates)?,
            };
            (read_instance()?, State::Running, Some(Notice::Spot(warning)))
        }
        Kind::StateChange => {
            let state =
                |text: &str| State::from_str(text).map_err(|_| format!("one of: {}", State::VARIANTS.join(", ")));
            (read_instance()?, in_detail.read("state", &detail["state"], state)?, None)
        }
    };
    Ok(Request::Event(Event {
        instance,
        state,
        account: unless_blanked(place, "account", event.account)?,
        region: unless_blanked(place, "region", event.region)?,
        time,
        id: event.id.map(|id| id.chars().take(128).collect()),
        notice,
    }))
}

/// People blank out the account before they share an event. A mistyped one is still an error.
fn unless_blanked<T: FromStr<Err: Display>>(place: &Place, name: &str, text: Option<String>) -> Fallible<Option<T>> {
    let is_blanked = |text: &String| text.chars().all(|c| matches!(c, 'x' | 'X' | '*' | '-' | ' '));
    text.filter(|text| !is_blanked(text)).map(|text| place.read(name, &text.into(), str::parse)).transpose()
}
