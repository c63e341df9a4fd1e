//! The pages in headless Chromium, driven over WebDriver. If `EXCEED_SCREENSHOTS` names a folder,
//! each page that is inspected leaves its pictures there.

mod live;
mod report;

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::live_page::HOSTILE;

const DESKTOP: (u32, u32) = (1200, 900);
const PHONE: (u32, u32) = (360, 740);
/// WebDriver's codes for keys.
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';

struct Browser {
    driver: Child,
    address: String,
    session: String,
}

impl Browser {
    fn start() -> Self {
        let mut command = Command::new("chromedriver");
        let driver = command.arg("--port=0").stdout(Stdio::piped()).spawn();
        let driver = driver.expect("chromedriver is installed");
        let mut browser = Self { driver, address: String::new(), session: "/session".into() };
        let mut lines = BufReader::new(browser.driver.stdout.take().unwrap()).lines();
        let port = lines.find_map(|line| {
            Some(line.ok()?.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
        });
        browser.address = format!("127.0.0.1:{}", port.expect("chromedriver tells its port"));
        thread::spawn(move || lines.count());

        let mut args = vec![
            "--headless",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's sandbox refuses to start as root.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/session/{}", started["sessionId"].as_str().unwrap());
        browser.emulate(DESKTOP, "light");
        browser
    }

    fn request(&self, method: &str, path: &str, body: &str) -> Option<Value> {
        let Self { address, session, .. } = self;
        let mut socket = TcpStream::connect(address).ok()?;
        let head = format!("Host: {address}\r\nContent-Length: {}", body.len());
        let request = format!("{method} {session}{path} HTTP/1.1\r\n{head}\r\n\r\n{body}");
        socket.write_all(request.as_bytes()).ok()?;
        let mut response = BufReader::new(socket);
        let head = response.by_ref().lines().map_while(Result::ok);
        head.take_while(|line| !line.is_empty()).for_each(drop);
        let mut body = serde_json::Deserializer::from_reader(response).into_iter::<Value>();
        Some(body.next()?.ok()?["value"].take())
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let value = self.request("POST", path, &body.to_string()).expect("chromedriver answers");
        assert!(value.get("error").is_none(), "{path} {body}: {}", value["message"]);
        value
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": params}))
    }

    fn emulate(&self, (width, height): (u32, u32), scheme: &str) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
        self.devtools("Emulation.setScrollbarsHidden", json!({"hidden": true}));
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression, in which `all(SELECTOR)` is an array of elements.
    #[track_caller]
    fn eval(&self, expression: &str) -> Value {
        let script =
            format!("const all = it => [...document.querySelectorAll(it)]; return {expression}");
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The text of each visible element that matches.
    fn texts(&self, selector: &str) -> Vec<String> {
        let visible = format!("all({}).filter(it => it.checkVisibility())", json!(selector));
        serde_json::from_value(self.eval(&(visible + ".map(it => it.textContent.trim())"))).unwrap()
    }

    fn focus(&self, selector: &str) {
        self.eval(&format!("all({})[0].focus()", json!(selector)));
    }

    fn press(&self, keys: impl IntoIterator<Item = char>) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions = Vec::from_iter(keys.into_iter().flat_map(stroke));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "k", "actions": actions}]}));
    }

    /// Checks what must hold of every page, at desktop and phone width and in light and dark.
    #[track_caller]
    fn inspect(&self, name: &str) {
        let looks = [(PHONE, "dark"), (PHONE, "light"), (DESKTOP, "dark"), (DESKTOP, "light")];
        for (size, scheme) in looks {
            self.emulate(size, scheme);
            self.take_screenshot(&format!("{name}-{}-{scheme}.png", size.0));
            let width = self.eval("document.documentElement.scrollWidth");
            assert_eq!(width, size.0, "{name} scrolls sideways");
            let paper = self.eval("getComputedStyle(document.documentElement).backgroundColor");
            let wanted = if scheme == "dark" { "rgb(20, 25, 31)" } else { "rgb(255, 255, 255)" };
            assert_eq!(paper, wanted, "{name} lacks its style");
        }
        assert_eq!(self.eval("all('img').length"), 0, "{name} took a text for markup");
        // A script that fails, and anything that the policy blocks, is in the log.
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]), "{name}");
    }

    fn take_screenshot(&self, file: &str) {
        let Some(folder) = std::env::var_os("EXCEED_SCREENSHOTS") else { return };
        let size = &self.devtools("Page.getLayoutMetrics", json!({}))["cssContentSize"];
        let clip =
            json!({"x": 0, "y": 0, "width": size["width"], "height": size["height"], "scale": 1});
        let whole = json!({"captureBeyondViewport": true, "clip": clip});
        let png = self.devtools("Page.captureScreenshot", whole);
        let png = BASE64_STANDARD.decode(png["data"].as_str().unwrap()).unwrap();
        fs::write(PathBuf::from(folder).join(file), png).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.request("DELETE", "", "");
        self.driver.kill().ok();
        self.driver.wait().ok();
    }
}
