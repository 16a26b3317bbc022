"""A local HTTP server that speaks each engine's protocol, and fails on request."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.chat.fake_protocols import PROTOCOLS, Calls
from tests.support import PATIENCE_S

KEY = "sk-test-0123456789"
KEYS = {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}

# Steps of a reply, beside its pieces of text and its `Calls`.
HOLD = object()  # waits for `release`
DROP = object()  # cuts the connection
END = object()  # ends the response properly, without saying that the reply is finished
ERROR = object()  # reports an error within the stream
THINK = object()  # a piece of reasoning


class FakeEngine(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps = ["Spot is ", "5,321.40."]
        self.replies = []  # or the steps of the next replies, one each
        self.tools = False  # whether a local engine says that its model takes them
        self.tools_refusal = None  # or a status and a message, for a request that has tools
        self.refusal = None  # or a status and a message
        self.refusals = []  # or those of the next requests, one each
        self.retry_after = {"Retry-After-Ms": "1"}
        self.hangs = set()  # paths that send nothing until `release`
        self.loading = 0  # how many more requests llama.cpp turns away
        self.ending, self.reasons = "done", False
        self.tags = [{"name": "tiny"}]
        self.running = None  # the model that a server runs, whichever it is asked for
        self.undecodable = None  # or an image's base64, and the status that it gets, or DROP
        self.window, self.vision, self.loaded, self.owner = 32768, True, True, "someone"
        self.asked, self.headers, self.paths = [], [], []
        self.logins = set()  # the Authorization header of every request
        self.templated = []  # what llama.cpp was given to count
        self.release = threading.Event()

    def system(self, index=-1):
        body = self.asked[index]
        if "instructions" in body:
            return body["instructions"]
        if "system" in body:
            return "".join(block["text"] for block in body["system"])
        return body["messages"][0]["content"]

    def turns(self, index=-1):
        """The roles and texts of a request, whatever its protocol, without the questions' times."""
        return [(role, re.sub(r"^\[Asked .*\n+", "", text)) for role, text in self.sent(index)]

    def sent(self, index=-1):
        return [
            (turn["role"], text if isinstance(text := turn["content"], str) else text[-1]["text"])
            for turn in self.asked[index]["messages"]
            if turn["role"] != "system"
        ]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def _arrived(self):
        engine, path = self.server, self.path.partition("?")[0]
        engine.paths.append(path)
        engine.logins.add(self.headers["Authorization"])
        if path in engine.hangs:
            engine.release.wait(3 * PATIENCE_S)
        return path

    def do_GET(self):
        engine, path = self.server, self._arrived()
        if engine.loading:
            engine.loading -= 1
            error = {"message": "Loading model", "type": "unavailable_error", "code": 503}
            return self._json({"error": error}, 503)
        loaded = [{"id": "tiny", "config": {"context_length": engine.window}}] * engine.loaded
        pages = {
            "/v1/models": {"data": [{"id": "tiny", "owned_by": engine.owner}]},
            "/api/tags": {"models": engine.tags},
            "/api/ps": {"models": [{"name": "tiny", "context_length": 8192}] * engine.loaded},
            "/props": {
                "model_alias": engine.running,
                "chat_template": "<think>" * engine.reasons,
                "default_generation_settings": {"n_ctx": engine.window},
                "modalities": {"vision": engine.vision},
            },
            "/api/v1/models": {
                "models": [
                    {"key": "embedder", "type": "embedding", "loaded_instances": []},
                    {
                        "key": "tiny",
                        "type": "llm",
                        "loaded_instances": loaded,
                        "max_context_length": 32768,
                        "capabilities": {
                            "vision": engine.vision,
                            "reasoning": engine.reasons,
                            "trained_for_tool_use": engine.tools,
                        },
                    },
                ]
            },
        }
        page = pages.get(path)
        self._json(page or {"error": "Not found"}, 200 if page else 404)

    def do_POST(self):
        engine = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        match self._arrived():
            case "/apply-template":
                engine.templated.append(body)
                tools = json.dumps(body["tools"]) if engine.tools and "tools" in body else ""
                self._json({"prompt": tools + "".join(it["content"] for it in body["messages"])})
            case "/tokenize":
                self._json({"tokens": [0] * (len(body["content"]) // 4)})
            case "/api/show":
                facts = {"general.architecture": "llama", "llama.context_length": engine.window}
                can = ["completion"] + ["vision"] * engine.vision + ["thinking"] * engine.reasons
                can += ["tools"] * engine.tools
                can = ["embedding"] if "embed" in body["model"] else can
                self._json({"model_info": facts, "capabilities": can})
            case "/api/generate":
                self._json({"done": True, "done_reason": "load"})
            case "/api/v1/models/load":
                engine.loaded, engine.window = True, body["context_length"]
                self._json({"status": "loaded"})
            case path:
                engine.asked.append(body)
                engine.headers.append(self.headers)
                refusal = engine.refusals.pop(0) if engine.refusals else engine.refusal
                if refusal := refusal or ("tools" in body and engine.tools_refusal):
                    status, message = refusal
                    self._json({"error": {"message": message}}, status)
                elif engine.undecodable and engine.undecodable[0] in str(body):
                    self.close_connection = True
                    if (status := engine.undecodable[1]) is not DROP:
                        self._json({"error": {"message": "unknown format"}}, status)
                elif path == "/v1/messages" and re.search(r"'data': '[^']{5242881}", str(body)):
                    self._json({"error": {"message": "image exceeds 5 MB maximum"}}, 400)
                elif int(self.headers["Content-Length"]) > 32_000_000:
                    self._json({"error": {"type": "request_too_large"}}, 413)
                elif str(body).count("'type': 'image'") > 20:
                    self._json({"error": {"message": "too large for many-image requests"}}, 400)
                else:
                    steps = engine.replies.pop(0) if engine.replies else engine.steps
                    self._stream(PROTOCOLS[path](engine.running), steps)

    def _json(self, value, status=200):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for header in self.server.retry_after.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, protocol, steps):
        def send(text):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(text.encode()), text.encode()))

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.close_connection = True
        send(protocol.opening())
        for step in steps:
            if step is DROP:
                return
            if step is END:
                break
            if step is HOLD:
                self.server.release.wait(3 * PATIENCE_S)
            elif step is ERROR:
                send(protocol.error())
            elif step is THINK:
                send(protocol.thought())
            elif isinstance(step, Calls):
                send(protocol.calls(step.calls))
            else:
                send(protocol.text(step))
        else:
            send(protocol.ending(self.server.ending))
        send("")
