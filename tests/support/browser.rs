//! Headless Chromium, driven through its DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,900";

pub struct Browser {
    child: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    events: Vec<Value>,
    sent: u64,
    session: Option<Value>,
    /// The address of the open page.
    url: String,
    dir: tempfile::TempDir,
}

impl Browser {
    /// The program is `$CHROMIUM`, or `chromium` on the `PATH`.
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // It reads commands from descriptor 3 and answers on 4.
        let mut child = Command::new("bash")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null &>/dev/null"#, "bash"])
            .args(FLAGS.split_whitespace())
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", dir.path().join("profile").display()))
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let (commands, answers) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let parsed = answers.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            parsed.map(|message| sender.send(message)).all(|sent| sent.is_ok())
        });
        let mut browser = Self {
            child,
            commands,
            messages,
            events: Vec::new(),
            sent: 0,
            session: None,
            url: String::new(),
            dir,
        };
        let downloads =
            json!({ "behavior": "allow", "downloadPath": browser.dir.path(), "eventsEnabled": true });
        browser.call("Browser.setDownloadBehavior", downloads);
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut command = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.commands, "{command}\0").expect("Chromium has ended; is it installed?");
        let id = self.sent;
        let answer = self.wait_for(method, |message| message["id"] == id);
        assert!(answer["error"].is_null(), "{method}: {}", answer["error"]);
        answer["result"].clone()
    }

    /// Takes the first such message, and keeps the others.
    #[track_caller]
    fn wait_for(&mut self, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
        let began = Instant::now();
        loop {
            if let Some(place) = self.events.iter().position(&is_it) {
                return self.events.remove(place);
            }
            let message = self.messages.recv_timeout(PATIENCE.saturating_sub(began.elapsed()));
            self.events
                .push(message.unwrap_or_else(|cause| panic!("waiting for Chromium's {what}: {cause}")));
        }
    }

    pub fn open(&mut self, file: &Path) {
        self.events.clear();
        self.url = format!("file://{}", file.display()).replace(' ', "%20");
        self.call("Page.navigate", json!({ "url": self.url }));
        self.wait_for("load", |event| event["method"] == "Page.loadEventFired");
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let result = self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(result["exceptionDetails"].is_null(), "{script}: {}", result["exceptionDetails"]);
        result["result"]["value"].clone()
    }

    /// What is to be seen of the first such element.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.evaluate(&format!("document.querySelector({selector:?}).innerText")).as_str().unwrap().to_owned()
    }

    /// The texts of those that are not hidden.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility()).map(it => it.textContent)"
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    pub fn count(&mut self, selector: &str) -> usize {
        self.texts(selector).len()
    }

    /// Scrolls to the first such element, and gives its middle.
    fn centre(&mut self, selector: &str) -> Value {
        let spot = self.evaluate(&format!(
            "{{ const it = document.querySelector({selector:?}); it.scrollIntoView({{ block: 'center' }}); \
             const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        // Scrolling is over two frames later.
        let frames = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))";
        self.call("Runtime.evaluate", json!({ "expression": frames, "awaitPromise": true }));
        spot
    }

    fn mouse(&mut self, selector: &str, actions: &[&str]) {
        let spot = self.centre(selector);
        for action in actions {
            let button = if *action == "mouseMoved" { "none" } else { "left" };
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": action, "x": spot[0], "y": spot[1], "button": button, "clickCount": 1 }),
            );
        }
    }

    pub fn hover(&mut self, selector: &str) {
        self.mouse(selector, &["mouseMoved"]);
    }

    pub fn click(&mut self, selector: &str) {
        self.mouse(selector, &["mouseMoved", "mousePressed", "mouseReleased"]);
    }

    pub fn tap(&mut self, selector: &str) {
        let spot = self.centre(selector);
        for (kind, points) in
            [("touchStart", json!([{ "x": spot[0], "y": spot[1] }])), ("touchEnd", json!([]))]
        {
            self.call("Input.dispatchTouchEvent", json!({ "type": kind, "touchPoints": points }));
        }
    }

    pub fn press(&mut self, key: &str, modifiers: u32) {
        for kind in ["rawKeyDown", "keyUp"] {
            let code = if key == "Tab" { 9 } else { 0 };
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "modifiers": modifiers }),
            );
        }
    }

    /// Chooses a value in the page's filter, by the menu's name and the choice's text.
    pub fn filter(&mut self, name: &str, text: &str) {
        self.evaluate(&format!(
            "{{ const menu = [...document.querySelectorAll('select')].find(it => it.previousElementSibling.textContent == {name:?}); \
             menu.value = [...menu.options].find(it => it.text == {text:?}).value; menu.dispatchEvent(new Event('change', {{ bubbles: true }})) }}"
        ));
    }

    /// Clicks, and gives the name and the text of the file that arrives.
    pub fn download(&mut self, selector: &str) -> (String, String) {
        self.click(selector);
        let begun =
            self.wait_for("download", |event| event["method"] == "Browser.downloadWillBegin")["params"]
                .take();
        self.wait_for("end of the download", |event| {
            event["method"] == "Browser.downloadProgress"
                && event["params"]["guid"] == begun["guid"]
                && event["params"]["state"] == "completed"
        });
        let name = begun["suggestedFilename"].as_str().unwrap();
        (name.to_owned(), std::fs::read_to_string(self.dir.path().join(name)).unwrap())
    }

    /// Console messages, exceptions, dialogs, and requests for anything but the page, since it was opened.
    pub fn complaints(&mut self) -> Vec<String> {
        self.evaluate("0");
        let is_complaint = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Runtime.exceptionThrown"
            | "Runtime.consoleAPICalled"
            | "Log.entryAdded"
            | "Page.javascriptDialogOpening" => true,
            "Network.requestWillBeSent" => {
                let url = event["params"]["request"]["url"].as_str().unwrap_or_default();
                url != self.url && !url.starts_with("data:") && !url.starts_with("blob:")
            }
            _ => false,
        };
        self.events.iter().filter(is_complaint).map(Value::to_string).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_child(&self.child);
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        let _ = self.child.wait();
    }
}
