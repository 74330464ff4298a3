//! The client as the worker's script sees it. `client/web/src/protocol.ts` has the shapes of what passes.

#![cfg(target_family = "wasm")]

use std::cell::RefCell;
use std::time::Duration;

use js_sys::{Array, Function, Object, Reflect, Uint8Array};
use sotto_client::{Browser, Client, Error, Event, Lookup, Outcome, PublicKey, Refresh};
use wasm_bindgen::prelude::*;

thread_local! {
    /// A worker has one client.
    static LISTENER: RefCell<Option<Function>> = const { RefCell::new(None) };
}

fn object(members: &[(&str, JsValue)]) -> JsValue {
    let object = Object::new();
    // Setting a member of a plain object can't fail.
    members.iter().for_each(|(name, value)| drop(Reflect::set(&object, &(*name).into(), value)));
    object.into()
}

fn bytes(bytes: &[u8]) -> JsValue {
    Uint8Array::from(bytes).into()
}

fn number(number: u64) -> JsValue {
    (number as f64).into()
}

fn failure(error: Error) -> JsValue {
    object(&[("code", error.code().into()), ("message", error.to_string().into())])
}

fn tell(event: Event) {
    let event = match event {
        Event::Download { done, total } => {
            object(&[("type", "download".into()), ("done", number(done)), ("total", number(total))])
        }
        Event::Exchanged { query, answer } => {
            object(&[("type", "exchange".into()), ("query", bytes(&query)), ("answer", bytes(&answer))])
        }
        Event::CacheTrouble(message) | Event::RefreshFailed(message) => {
            object(&[("type", "warning".into()), ("message", message.into())])
        }
        _ => return,
    };
    LISTENER.with_borrow(|listener| listener.as_ref().map(|listener| listener.call1(&JsValue::NULL, &event)));
}

fn options(url: String, given: &JsValue) -> Result<sotto_client::Options, Error> {
    let member = |name: &str| Reflect::get(given, &name.into()).unwrap_or_default();
    let invalid = |name: &str| Error::Options(format!("the option {name} has no such value"));
    let seconds = |name: &str, seconds: f64| {
        Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero()).ok_or_else(|| invalid(name))
    };
    let mut options = Client::options(url).on_event(tell).table(member("table").as_string().unwrap_or_default());
    options = member("hintsUrl").as_string().into_iter().fold(options, sotto_client::Options::hints_url);
    options = member("token").as_string().into_iter().fold(options, sotto_client::Options::token);
    options = member("prepared").as_f64().into_iter().fold(options, |options, count| options.prepared(count as usize));
    options = member("maxHint").as_f64().into_iter().fold(options, |options, bytes| options.max_hint(bytes as u64));
    options = options.allow_reveal_bits(member("allowRevealBits").as_f64().unwrap_or(0.0) as u8);
    if member("cache").as_bool() != Some(false) {
        options = options.cache("");
    }
    if let Some(timeout) = member("timeout").as_f64() {
        options = options.timeout(seconds("timeout", timeout)?);
    }
    options = match (member("refresh").as_f64(), member("refresh").as_string().as_deref()) {
        (Some(interval), _) => options.refresh(Refresh::Every(seconds("refresh", interval)?)),
        (_, Some("manual")) => options.refresh(Refresh::Manual),
        (_, Some("when-gone")) => options.refresh(Refresh::WhenGone),
        (_, Some(_)) => return Err(invalid("refresh")),
        _ => options,
    };
    let keys = member("trustKeys");
    let keys = if keys.is_undefined() { Array::new() } else { keys.dyn_into().map_err(|_| invalid("trustKeys"))? };
    for key in keys.iter() {
        options = options
            .trust_key(key.as_string().and_then(|key| PublicKey::parse(&key)).ok_or_else(|| invalid("trustKeys"))?);
    }
    Ok(options)
}

/// A connected client.
#[wasm_bindgen]
pub struct Connection(Client);

#[wasm_bindgen]
impl Connection {
    /// Connects, with the `Options` of `protocol.ts`.
    pub async fn open(url: String, given: JsValue, browser: Browser, listener: Function) -> Result<Self, JsValue> {
        sotto_client::set_browser(browser);
        LISTENER.set(Some(listener));
        options(url, &given).map_err(failure)?.connect().await.map(Self).map_err(failure)
    }

    /// Each key's `Lookup`.
    #[wasm_bindgen(js_name = lookUp)]
    pub async fn look_up(&self, keys: Vec<Uint8Array>, batch: bool) -> Result<Array, JsValue> {
        let keys: Vec<Vec<u8>> = keys.iter().map(Uint8Array::to_vec).collect();
        let lookups = if batch { self.0.get_batch(&keys).await } else { self.0.get_many(&keys).await };
        let plain = |Lookup { outcome, version, .. }| {
            let value = if let Outcome::Value(value) = &outcome { bytes(value) } else { JsValue::NULL };
            object(&[("found", (outcome != Outcome::Absent).into()), ("value", value), ("version", number(version))])
        };
        Ok(lookups.map_err(failure)?.into_iter().map(plain).collect())
    }

    /// The number of the version that the next lookup will ask for.
    pub fn version(&self) -> f64 {
        self.0.version().number() as f64
    }

    /// Moves to the newest version, and returns its number.
    pub async fn refresh(&self) -> Result<f64, JsValue> {
        Ok(self.0.refresh().await.map_err(failure)?.number() as f64)
    }

    /// A `RefreshCost`.
    #[wasm_bindgen(js_name = refreshCost)]
    pub async fn refresh_cost(&self) -> Result<JsValue, JsValue> {
        let cost = self.0.refresh_cost().await.map_err(failure)?;
        Ok(object(&[("version", number(cost.version)), ("bytes", number(cost.bytes))]))
    }

    /// Has at least `count` queries ready, and returns how many are.
    pub async fn prepare(&self, count: usize) -> Result<usize, JsValue> {
        self.0.prepare(count).await.map(|()| self.0.prepared()).map_err(failure)
    }
}
