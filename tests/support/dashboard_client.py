"""An HTTP client that sends the same requests as the dashboard's scripts, without a browser."""

import json
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import requests

from app.auth.authentication import AUTHOR_COOKIE
from app.auth.preferences import UNIT_COOKIE
from app.resources import EXAMPLES

PNEUMONIA_MODEL_PATH, PNEUMONIA_DATA_PATH = EXAMPLES["pneumonia"].files.values()
#: The tokens of the servers that the tests have started, by port.
TOKENS_BY_PORT = {}
_REVIEWER_NUMBERS = count(1)


def build_user_cookies(author, unit):
    """Return the cookies of a user with the name `author` and the preferred `unit`, omitting empty values."""
    return {name: quote(value) for name, value in ((AUTHOR_COOKIE, author), (UNIT_COOKIE, unit)) if value}


def get_token(url):
    """Return the token in `url`, or else that of the test server at `url`, or None."""
    parts = urlsplit(url)
    return parse_qs(parts.query).get("token", [TOKENS_BY_PORT.get(parts.port)])[0]


def extract_text(content):
    """Return all the text in the serialized components `content`."""
    if isinstance(content, list):
        return " ".join(filter(None, map(extract_text, content)))
    if isinstance(content, dict):
        return extract_text(content.get("props", {}).get("children"))
    return "" if content is None else str(content)


def iterate_elements(content):
    """Yield the props and component type of every element in `content`."""
    if isinstance(content, list):
        for child in content:
            yield from iterate_elements(child)
    elif isinstance(content, dict) and "props" in content:
        yield content["props"] | {"component": content["type"]}
        yield from iterate_elements(content["props"].get("children"))


class DashboardClient:
    """A client whose user has already given the name `author` and chosen graphs in `unit`; "" omits either.

    By default each client is a different user, who types values on the model's score scale.
    """

    def __init__(self, url, session=None, author=None, unit="score"):
        self.url, self.http = url.partition("?")[0], session or requests.Session()
        if token := get_token(url):
            self.http.headers["Authorization"] = f"Bearer {token}"
        self.http.trust_env = False
        self.author = f"Reviewer {next(_REVIEWER_NUMBERS)}" if author is None else author
        for name, value in build_user_cookies(self.author, unit).items():
            if not any(cookie.name == name for cookie in self.http.cookies):
                self.http.cookies.set(name, value, domain=urlsplit(url).hostname)
        self.view, self.panels, self.effects, self._last_command_number = None, {}, {}, 0

    def upload_files(self, *paths, to="reviews"):
        files = [("file", (Path(path).name, Path(path).read_bytes())) for path in paths]
        return self.http.post(self.url + to, files=files)

    def open_files(self, *paths, to="reviews"):
        response = self.upload_files(*paths, to=to)
        assert response.ok, response.text
        return self.open_page(response.json()["location"])

    def invoke_callback(self, component_id, prop, value):
        if not hasattr(self, "_callbacks"):
            self._callbacks = self.http.get(self.url + "_dash-dependencies").json()
        callback_input = {"id": component_id, "property": prop}
        output = next(item["output"] for item in self._callbacks if item["inputs"] == [callback_input])
        targets = [
            dict(zip(callback_input, part.split("."), strict=True)) for part in output.strip(".").split("...")
        ]
        body = {
            "output": output,
            "outputs": targets if len(targets) > 1 else targets[0],
            "inputs": [callback_input | {"value": value}],
            "changedPropIds": [f"{component_id}.{prop}"],
        }
        response = self.http.post(self.url + "_dash-update-component", json=body)
        response.raise_for_status()
        payload = response.json()
        reply = next(item["value"] for item in payload["response"].values() if "value" in item)
        for element, props in payload.get("sideUpdate", {}).items():
            self.panels.setdefault(element, {}).update(props)
        return reply

    def open_page(self, search):
        self.view, self.panels = self.invoke_callback("address", "search", search)["view"], {}
        self._panel_keys, self._slow_panel_keys = {}, {}
        return self.send_command("refresh")

    def build_commands(self, *commands):
        """Number the (name, arguments) pairs in `commands` and tag them with the displayed revision."""
        first_number, self._last_command_number = (
            self._last_command_number + 1,
            self._last_command_number + len(commands),
        )
        return [
            {"number": number, "seen": self.view["revision"], "type": name, "arguments": arguments}
            for number, (name, arguments) in enumerate(commands, first_number)
        ]

    def run_commands(self, commands, is_repeat=False):
        request = {"serial": 0, "view": self.view, "shown": self._panel_keys, "commands": commands}
        reply = self.invoke_callback("commands", "value", request | {"is_repeat": is_repeat})
        self.view, self._panel_keys, self.effects = reply["view"], reply["shown"], reply["effects"]
        follow_up = next((name for name in ("refresh", "fill") if name in self.effects), None)
        return self.send_command(follow_up) if follow_up else self

    def send_command(self, command, /, **arguments):
        return self.run_commands(self.build_commands((command, arguments)))

    def set_field(self, name, value):
        return self.send_command("field", name=name, value=value)

    def render_slow_panels(self):
        """Request the slow panels and store their content in `panels`."""
        request = {"serial": 0, "view": self.view, "shown": self._slow_panel_keys}
        self._slow_panel_keys = self.invoke_callback("slow-request", "value", request)["shown"]
        return self

    def build_shift_commands(self, reason, term="age", amount="0.125"):
        return self.build_commands(
            ("open_term", {"term": [term]}),
            ("use_tool", {"tool": "shift", "value": amount}),
            ("field", {"name": "reason", "value": reason}),
            ("apply", {}),
        )

    def apply_shift(self, reason="Because", **options):
        """Apply a Shift edit and return whether the server acknowledged it."""
        return self.run_commands(self.build_shift_commands(reason, **options)).notice.startswith("Applied")

    @property
    def notice(self):
        return (self.view["notice"] or {}).get("text", "")

    def read_text(self, element_id):
        return extract_text(self.panels.get(element_id, {}).get("children"))

    def find_what_if_field(self, feature=None):
        """Return the name of the displayed case's what-if field for `feature`, or for the offset if it is None."""
        elements = iterate_elements(self.render_slow_panels().panels["what-if"]["children"])
        suffix = ".offset" if feature is None else f".feature.{feature}"
        return next(name for element in elements if (name := element.get("data-field", "")).endswith(suffix))

    def download_export(self, **query):
        response = self.http.get(f"{self.url}reviews/{self.view['review']}/export", params=query)
        response.raise_for_status()
        return response

    def fetch_reasons(self):
        """Return the reasons of the edits in the exported file, oldest first."""
        return [
            entry["reason"]
            for entry in reversed(json.loads(self.download_export().content).get("edits") or [])
        ]
