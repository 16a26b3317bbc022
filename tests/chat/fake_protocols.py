"""One streamed reply in each engine's protocol."""

import json


class Calls:
    """Tool calls that are made at once. Each is a name, and its arguments as JSON text."""

    def __init__(self, *calls):
        self.calls = calls


def _fragments(text):
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def _event(name, /, **fields):
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n"


class _Protocol:
    has_called = False

    def __init__(self, model):
        self.model = model


class Anthropic(_Protocol):
    index, kind = -1, None

    def opening(self):
        usage = {"input_tokens": 100, "cache_read_input_tokens": 600, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
        return _event("message_start", message=message | {"model": self.model})

    def _start(self, **block):
        stop = self._stop()
        self.index, self.kind = self.index + 1, block["type"]
        return stop + _event("content_block_start", index=self.index, content_block=block)

    def _stop(self):
        return _event("content_block_stop", index=self.index) if self.kind else ""

    def _delta(self, **delta):
        return _event("content_block_delta", index=self.index, delta=delta)

    def text(self, text):
        start = "" if self.kind == "text" else self._start(type="text", text="")
        return start + self._delta(type="text_delta", text=text)

    def thought(self):
        return (
            self._start(type="thinking", thinking="", signature="")
            + self._delta(type="thinking_delta", thinking="Hm")
            + self._delta(type="signature_delta", signature="sealed")
        )

    def calls(self, calls):
        self.has_called, sent = True, ""
        for number, (name, arguments) in enumerate(calls):
            sent += self._start(type="tool_use", id=f"call{number}", name=name, input={})
            for fragment in _fragments(arguments):
                sent += self._delta(type="input_json_delta", partial_json=fragment)
        return sent

    def error(self):
        return _event("error", error={"type": "overloaded_error", "message": "Overloaded"})

    def ending(self, how):
        reason = {
            "done": "tool_use" if self.has_called else "end_turn",
            "length": "max_tokens",
            "refusal": "refusal",
            "window": "model_context_window_exceeded",
        }[how]
        ended = _event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 9})
        return self._stop() + ended + _event("message_stop")


class ChatCompletions(_Protocol):
    def _chunk(self, **fields):
        return f"data: {json.dumps(fields | {'model': self.model})}\n\n"

    def _delta(self, **delta):
        return self._chunk(choices=[{"delta": delta}])

    def opening(self):
        return self._delta(role="assistant")

    def text(self, text):
        return self._delta(content=text)

    def thought(self):
        return self._delta(reasoning_content="Hm")

    def calls(self, calls):
        """With their fragments interleaved."""
        self.has_called, pieces = True, []
        for index, (name, arguments) in enumerate(calls):
            head = {"id": f"call{index}", "type": "function", "function": {"name": name}}
            rest = ({"function": {"arguments": it}} for it in _fragments(arguments))
            pieces += enumerate({"index": index, **piece} for piece in (head, *rest))
        pieces.sort(key=lambda pair: pair[0])
        return "".join(self._delta(tool_calls=[piece]) for _, piece in pieces)

    def error(self):
        return self._chunk(error={"message": "Overloaded"})

    def ending(self, how):
        done = "tool_calls" if self.has_called else "stop"
        reason = {"done": done, "length": "length", "refusal": "content_filter"}[how]
        cached = {"cached_tokens": 600}
        usage = {"prompt_tokens": 700, "completion_tokens": 9, "prompt_tokens_details": cached}
        return (
            self._chunk(choices=[{"delta": {}, "finish_reason": reason}])
            + self._chunk(choices=[], usage=usage)
            + "data: [DONE]\n\n"
        )


class Responses(_Protocol):
    message = None

    def opening(self):
        return _event("response.created", response={"model": self.model, "status": "in_progress"})

    def _added(self, **item):
        return self._message_done() + _event("response.output_item.added", item=item)

    def _message_done(self):
        text, self.message = self.message, None
        if text is None:
            return ""
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": "msg", "role": "assistant", "content": content}
        return _event("response.output_item.done", item=item | {"phase": "commentary"})

    def text(self, text):
        start = self._added(type="message", content=[]) if self.message is None else ""
        self.message = (self.message or "") + text
        return start + _event("response.output_text.delta", delta=text)

    def thought(self):
        item = {"type": "reasoning", "id": "rs", "summary": []}
        whole = item | {"encrypted_content": "sealed"}
        return self._added(**item) + _event("response.output_item.done", item=whole)

    def calls(self, calls):
        sent = ""
        for number, (name, arguments) in enumerate(calls):
            item = {"type": "function_call", "call_id": f"call{number}", "name": name}
            sent += self._added(**item, arguments="")
            for fragment in _fragments(arguments):
                sent += _event("response.function_call_arguments.delta", delta=fragment)
            sent += _event("response.output_item.done", item=item | {"arguments": arguments})
        return sent

    def error(self):
        error = {"code": "server_error", "message": "Overloaded"}
        return _event("response.failed", response={"status": "failed", "error": error})

    def ending(self, how):
        cached = {"cached_tokens": 600}
        usage = {"input_tokens": 700, "output_tokens": 9, "input_tokens_details": cached}
        response = {"status": "completed", "usage": usage}
        if how != "done":
            reason = {"length": "max_output_tokens", "refusal": "content_filter"}[how]
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return self._message_done() + _event(f"response.{response['status']}", response=response)


class Ollama(_Protocol):
    def _line(self, **fields):
        return json.dumps(fields, ensure_ascii=False) + "\n"

    def opening(self):
        return self.text("")

    def text(self, text):
        return self._line(message={"content": text})

    def thought(self):
        return self._line(message={"content": "", "thinking": "Hm"})

    def calls(self, calls):
        made = (
            {"id": f"call{number}", "function": {"name": name, "arguments": json.loads(text)}}
            for number, (name, text) in enumerate(calls)
        )
        return "".join(self._line(message={"content": "", "tool_calls": [it]}) for it in made)

    def error(self):
        return self._line(error="Overloaded")

    def ending(self, how):
        reason = {"done": "stop", "length": "length"}.get(how)
        return self._line(done=True, done_reason=reason, prompt_eval_count=700)


PROTOCOLS = {
    "/v1/messages": Anthropic,
    "/v1/chat/completions": ChatCompletions,
    "/v1/responses": Responses,
    "/api/chat": Ollama,
}
