//! A web page's platform: gRPC-Web, one thread, and what the worker's script lends for downloads and storage.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, LocalBoxStream, Stream, StreamExt};
use js_sys::{Array, Uint8Array};
use wasm_bindgen::prelude::*;

use super::{Opened, Refusal};
use crate::{Error, Options};

#[wasm_bindgen]
extern "C" {
    /// The `Browser` of `client/web/src/browser.ts`.
    pub type Browser;
    #[wasm_bindgen(method, catch)]
    async fn open(this: &Browser, url: &str, offset: f64, fresh: bool) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn read(this: &Browser, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn write(this: &Browser, name: &str, bytes: Uint8Array) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn list(this: &Browser, folder: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn remove(this: &Browser, name: &str) -> Result<JsValue, JsValue>;

    type Body;
    #[wasm_bindgen(method, getter)]
    fn status(this: &Body) -> u16;
    #[wasm_bindgen(method, catch)]
    async fn next(this: &Body) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method)]
    fn cancel(this: &Body);
}

thread_local! {
    static BROWSER: RefCell<Option<Rc<Browser>>> = const { RefCell::new(None) };
}

/// Lends the browser to every client of this worker.
pub fn set_browser(browser: Browser) {
    BROWSER.set(Some(Rc::new(browser)));
}

fn message(error: JsValue) -> String {
    error.unchecked_into::<js_sys::Error>().message().as_string().unwrap_or_default()
}

pub(crate) type Transport = tonic_web_wasm_client::Client;
pub(crate) type Chunks = LocalBoxStream<'static, Result<Bytes, String>>;

pub(crate) fn chunks(stream: impl Stream<Item = Result<Bytes, String>> + 'static) -> Chunks {
    stream.boxed_local()
}

pub(crate) fn dial(url: &str, _: &Options) -> Result<Transport, String> {
    Ok(Transport::new(url.into()))
}

pub(crate) async fn sleep(time: Duration) {
    // A longer timer would fire at once.
    gloo_timers::future::TimeoutFuture::new(time.as_millis().min(i32::MAX as u128) as u32).await;
}

pub(crate) fn spawn(work: impl Future<Output = ()> + 'static) {
    wasm_bindgen_futures::spawn_local(work);
}

/// A body that stops arriving when it is no longer wanted.
struct Reading(Body);

impl Drop for Reading {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(crate) struct Platform {
    browser: Rc<Browser>,
    has_cache: bool,
}

impl Platform {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let browser = BROWSER.with_borrow(Clone::clone).ok_or_else(|| Error::System("no browser was set".into()))?;
        Ok(Self { browser, has_cache: options.cache.is_some() })
    }

    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> Result<T, Error> {
        Ok(work())
    }

    pub async fn open(&self, url: &str, offset: u64, fresh: bool) -> Result<Opened, Refusal> {
        let body =
            self.browser.open(url, offset as f64, fresh).await.map_err(|error| Refusal::Network(message(error)))?;
        let body = Reading(body.unchecked_into());
        let start = match body.0.status() {
            200 => 0,
            206 => offset,
            status => return Err(Refusal::Status(status)),
        };
        let next = async |body: Reading| {
            let chunk = body.0.next().await.map_err(message)?.dyn_into::<Uint8Array>().ok();
            Ok(chunk.map(|chunk| (Bytes::from(chunk.to_vec()), body)))
        };
        Ok((start, chunks(stream::try_unfold(body, next))))
    }

    pub fn has_cache(&self) -> bool {
        self.has_cache
    }

    pub fn describe(&self, name: &str) -> String {
        format!("{name} in the site's storage")
    }

    pub async fn read(&self, name: &str) -> Result<Bytes, String> {
        let bytes = self.browser.read(name).await.map_err(message)?.dyn_into::<Uint8Array>();
        Ok(bytes.map_err(|_| "it is gone")?.to_vec().into())
    }

    pub async fn write(&self, name: &str, bytes: Bytes) -> Result<(), String> {
        self.browser.write(name, Uint8Array::from(&bytes[..])).await.map(drop).map_err(message)
    }

    pub async fn list(&self, folder: &str) -> Vec<(String, u64)> {
        let files = self.browser.list(folder).await.map(|files| Array::from(&files)).unwrap_or_default();
        let describe = |file: Array| Some((file.get(0).as_string()?, file.get(1).as_f64()? as u64));
        files.iter().filter_map(|file| describe(Array::from(&file))).collect()
    }

    pub async fn remove(&self, name: &str) {
        let _ = self.browser.remove(name).await;
    }
}
